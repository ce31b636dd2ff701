"""Text as it is searched: the same in any letter case or width."""

import re
from collections.abc import Iterable, Mapping
from typing import Any
from unicodedata import normalize

from signoff.model.language import TAGS, Language
from signoff.model.questions.views import View
from signoff.model.values import as_json

MAX_SEARCH_LENGTH = 500
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_DROPPED = re.compile(_UNSTORABLE.pattern + r"|(?<=\d),(?=\d{3})")


_AS_TYPED = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2010\u2013\u2014", "'''\"\"---")
"""Quotes and dashes, which phones and word processors exchange for others."""
OPENING_LENGTH = 200


def folded(text: str) -> str:
    """Without thousands separators too, since pages show them and values do not have them."""
    return _DROPPED.sub("", normalize("NFKC", text).casefold().translate(_AS_TYPED))


def _gather(values: Iterable[Any], texts: list[str]) -> list[str]:
    for value in values:
        if isinstance(value, str):
            texts.append(value)
        elif isinstance(value, int):
            texts.append(str(value) if value.bit_length() < 4096 else "")
        elif type(value) is float:
            texts += f"{value:.2f}", repr(value)
        elif isinstance(value, dict):
            _gather(value.values(), texts)
        elif value is not None:
            _gather(value if isinstance(value, list | tuple) else [as_json(value)], texts)
    return texts


def searchable(*values: Any) -> str:
    """The texts and numbers in some plain values."""
    return folded("\n".join(_gather(values, [])))


def titles_of(view: View) -> list[str]:
    """A question's title in each language."""
    if not view.next:
        return [view.title]
    return [Language(tag)("Paused before {node}", node=", ".join(view.next)) for tag in TAGS.values()]


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and "content" in value and ("role" in value or "type" in value)


def _text_of(content: Any) -> str:
    blocks = content if isinstance(content, list) else [content]
    texts = (block.get("text") if isinstance(block, dict) else block for block in blocks)
    return "\n".join(text for text in texts if isinstance(text, str))


def said_in(value: Any) -> Any:
    """A plain state, with each message reduced to its text and the calls that it asks for."""
    if _is_message(value):
        calls = [[call.get("name"), call.get("args")] for call in value.get("tool_calls") or () if type(call) is dict]
        return [_text_of(value["content"]), calls]
    if isinstance(value, dict):
        return {key: said_in(each) for key, each in value.items()}
    return [said_in(each) for each in value] if isinstance(value, list) else value


def opening_of(state: Mapping[str, Any]) -> str | None:
    """The start of the first thing that the user said, if a plain state holds a conversation."""
    messages = (each for value in state.values() if isinstance(value, list) for each in value if _is_message(each))
    texts = (_text_of(each["content"]) for each in messages if each.get("role", each.get("type")) in ("user", "human"))
    text = " ".join(_UNSTORABLE.sub("", next(filter(None, texts), "")).split())
    return text[:OPENING_LENGTH] + "\u2026" if len(text) > OPENING_LENGTH else text or None


def words_of(search: str) -> list[str]:
    """What has to be found, each anywhere. Pages put `#` before a thread's id, and it is no part of that."""
    if not isinstance(search, str) or len(search) > MAX_SEARCH_LENGTH:
        raise ValueError(f"search takes text of at most {MAX_SEARCH_LENGTH} characters.")
    return list(dict.fromkeys(word.lstrip("#") or word for word in folded(search).split()))[:16]


def as_id(search: str) -> str:
    """The thread's id that a search would be, if it is one."""
    return _UNSTORABLE.sub("", search.strip().lstrip("#"))
