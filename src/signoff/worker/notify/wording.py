"""A notice as a title and a few lines for a person. Whatever users wrote stays plain text on its own line."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import islice
from typing import Any

from signoff.worker.notify.news import ASKING, WITHDRAWING

LANGUAGES = ("en", "zh")
_WORDS = {
    "asked": ("Waiting for a decision", "等待处理"),
    "reopened": ("Open again", "重新等待处理"),
    "reminded": ("Still waiting", "仍在等待"),
    "escalated": ("Escalated", "已升级"),
    "approved": ("Approved", "已批准"),
    "rejected": ("Rejected", "已拒绝"),
    "answered": ("Answered", "已回答"),
    "expired": ("Expired", "已过期"),
    "lapsed": ("Approved at its deadline", "到期自动批准"),
    "cancelled": ("Withdrawn", "已撤回"),
    "superseded": ("Withdrawn", "已撤回"),
    "withdrawn": ("This question no longer needs a decision.", "该问题已无需处理。"),
    "changed": ("Changed", "有变化"),
    "private": ("Only operators may read this question.", "该问题仅限管理员查看。"),
    "response": ("Reply", "回复"),
    "failed": ("Run failed", "运行失败"),
    "closed": ("This question has since been closed.", "该问题现已关闭。"),
    "by": ("By", "处理人"),
    "comment": ("Comment", "备注"),
    "answer": ("Answer", "回答"),
    "reason": ("Reason", "原因"),
    "error": ("Error", "错误"),
    "message": ("Message", "说明"),
    "question": ("Question", "问题"),
    "approvers": ("Approvers", "审批人"),
    "requester": ("Requester", "申请人"),
    "deadline": ("Deadline", "截止时间"),
    "graph": ("Graph", "流程"),
    "thread": ("Thread", "线程"),
    "id": ("Id", "编号"),
    ": ": (": ", "："),
}
_MAX_FIELDS, _MAX_NAME, _MAX_TEXT = 8, 60, 200
_MAX_BODY_BYTES = 1500
"""Several chat services cut a message at 2,000 characters or bytes, and the link comes last."""
_MARKUP = re.compile(r"[<>@*`~|]|\](?=\()|(?<![^\W_])_|_(?![^\W_])")


def _line(value: Any, limit: int) -> str:
    """One short line, without control characters or marks that reorder text."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    shown = "".join(" " if unicodedata.category(c) in ("Cc", "Cf", "Cs") else c for c in text[: 4 * limit])
    shown = " ".join(shown.split())
    return shown if len(shown) <= limit and len(text) <= 4 * limit else shown[: limit - 1] + "…"


def without_markup(text: str) -> str:
    """Chat services find mentions, links and styles even in plain text, but not in full-width signs."""
    return _MARKUP.sub(lambda sign: chr(ord(sign[0]) + 0xFEE0), text)


def _facts(kind: str, data: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    detail, question = data["detail"] or {}, data["question"] or {}
    yield "by", data["actor"]
    for name in () if question.get("for_operators") else ("comment", "answer", "response", "reason", "error"):
        yield name, detail.get(name)
    yield "requester", question.get("requester")
    if question and kind in ASKING:
        yield "approvers", ", ".join(question["approvers"] or ()) or None
        if question["deadline"]:
            yield "deadline", f"{datetime.fromisoformat(question['deadline']):%Y-%m-%d %H:%M} UTC"
    yield "graph", data["graph"]
    yield "thread", data["thread_id"]


def _subject(question: dict[str, Any], word: Callable[[str], str]) -> Iterator[str]:
    """What is asked: an approval's message and arguments, or an interrupt's value."""
    if question.get("for_operators"):
        yield word("private")  # Nothing says who reads a chat room or a mailbox.
        return
    for change in (question.get("changes") or [])[:_MAX_FIELDS] if question["open"] else ():
        before, after = (_line(change[side], _MAX_NAME) for side in ("before", "after"))
        yield word("changed") + word(": ") + f"{_line(change['path'], _MAX_NAME)} {before} → {after}".lstrip()
    value = question["value"]
    if question["kind"] == "approval" and value is not None:
        if value.get("message"):
            yield word("message") + word(": ") + _line(value["message"], _MAX_TEXT)
        value = value["args"]
    if isinstance(value, dict):
        for name, field in islice(value.items(), _MAX_FIELDS):
            yield f"• {_line(name, _MAX_NAME)}{word(': ')}{_line(field, _MAX_TEXT)}"
        if len(value) > _MAX_FIELDS:
            yield "• …"
    elif value is not None:
        yield word("question") + word(": ") + _line(value, _MAX_TEXT)


def _clipped(lines: list[str], room: int) -> str:
    encoded = "\n".join(lines).encode()
    return encoded.decode() if len(encoded) <= room else encoded[:room].decode(errors="ignore") + "…"


def compose(notice: dict[str, Any], language: str, escape: Callable[[str], str]) -> tuple[str, str]:
    """The title and body of a notice. `escape` is applied to all but the link."""

    def word(name: str) -> str:
        return _WORDS[name][LANGUAGES.index(language)]

    kind, data = notice["type"].partition(".")[2], notice["data"]
    question = data["question"]
    lapsed = kind == "expired" and (data["detail"] or {}).get("approved")
    about = (question["action"] or question["node"]) if question else data["graph"] or data["thread_id"]
    title = word("lapsed" if lapsed else kind) + word(": ") + _line(about, _MAX_NAME)
    title = title.replace("=?", "= ?")  # In a mail's header that starts an encoded word, which could hold anything.
    facts = [word(name) + word(": ") + _line(fact, _MAX_TEXT) for name, fact in _facts(kind, data) if fact is not None]
    subject = list(_subject(question, word)) if question else []
    parts = [_clipped(list(map(escape, lines)), _MAX_BODY_BYTES // 2) for lines in (subject, facts)]
    if question:
        if kind in ASKING and not question["open"]:
            parts.insert(0, word("closed"))
        if kind in WITHDRAWING:
            parts.insert(0, word("withdrawn"))
        parts.append(question["url"] or word("id") + word(": ") + question["id"])
    return escape(title), "\n\n".join(filter(None, parts))
