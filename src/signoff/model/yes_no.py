"""A person's yes or no to a plain question, in forms that the node's code cannot mistake for the opposite."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, cast
from unicodedata import normalize

_NO_WORDS = """
no n nope nah never false 0 reject rejected cancel cancelled canceled deny denied decline declined refuse abort stop
disapprove dont don't do_not no_thanks no_thank_you not_approved not_now
否 不 不要 不用 不行 不是 不对 不對 不好 不可以 不同意 不批准 不通过 不通過 不确认 不確認 不允许 不允許
不了 不用了 不要了 不需要 别 別 算了 取消 拒绝 拒絕 驳回 駁回 否决 否決 停 停止 中止 终止 終止 放弃 放棄 撤销 撤銷
"""
_YES_WORDS = """
yes y true ok okay approve approved accept confirm 是 是的 好 好的 可以 确认 確認 确定 確定 同意 批准 通过 通過
"""
_MEANINGS = dict.fromkeys(_NO_WORDS.split(), False) | dict.fromkeys(_YES_WORDS.split(), True)

# Code that reads an answer under another key must not get None, and so see no refusal.
_CHOICE_KEYS = ("action", "type", "decision", "choice", "status", "answer", "approve", "confirm", "confirmed", "ok")
_REFUSAL_KEYS = ("reject", "rejected", "cancel", "cancelled", "canceled", "denied", "declined")


def meaning(text: str) -> bool | None:
    """True or False for a word that plainly means yes or no, in any case or width and with any full stop."""
    word = "_".join(normalize("NFKC", text).casefold().replace("’", "'").replace(",", " ").split()).strip("_.。!~")
    return _MEANINGS.get(word)


class YesOrNo(int, Mapping[str, bool]):
    """What Yes and No were stored as up to schema 5. None is made any more.

    It reads rightly as `if answer`, `answer["approved"]`, `answer.get("approved")` and `answer == "no"`.
    """

    def __getitem__(self, key: str) -> bool:
        if key in _REFUSAL_KEYS:
            return not self
        if key in _CHOICE_KEYS:
            return cast(bool, self)
        return {"approved": bool(self)}[key]

    def __iter__(self) -> Iterator[str]:
        return iter(["approved"])

    def __len__(self) -> int:
        return 1

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return meaning(other) is bool(self)
        return bool(other == (dict(self) if isinstance(other, dict) else int(self)))

    def __ne__(self, other: object) -> bool:
        return not self == other

    # No hash could fit all that it equals, so `answer in {"no"}` raises and does not miss a no.
    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return repr(bool(self))


class TypedNo(str):
    """A word that a person typed and that means no. It equals the word, and is false in an `if`."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return False


def typed_answer(text: str) -> str:
    """The answer that a node gets for text that a person typed or chose."""
    text = text.strip()
    return TypedNo(text) if meaning(text) is False else text


def begins_with_no(text: str) -> bool:
    """Whether a text starts like a refusal and goes on, as "No, too expensive" and "不同意，金额太高" do."""
    folded = normalize("NFKC", text).casefold().replace("’", "'")
    words = re.findall(r"[\w']+", folded)
    if not words or meaning(text) is not None or words[0].isdigit():
        return False
    if words[0].isascii():
        return any(_MEANINGS.get("_".join(words[:count])) is False for count in (1, 2)) or folded.lstrip().startswith(
            "not "
        )
    # Chinese has no spaces.
    noes = (word for word, says in _MEANINGS.items() if not says and not word.isascii())
    return bool(words[0].startswith(("no", *noes)))


def says_no(answer: Any) -> bool:
    """Whether an answer, a person's or a program's, plainly declines."""
    if isinstance(answer, str):
        return meaning(answer) is False
    if isinstance(answer, list | tuple):
        return bool(answer) and all(isinstance(each, Mapping) and says_no(each) for each in answer)
    if isinstance(answer, Mapping):
        refused = answer.get("approved") is False or answer.get("type") in ("reject", "ignore")
        return refused or says_no(answer.get("decisions"))
    return answer is False
