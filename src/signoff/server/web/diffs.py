"""The words in which two texts differ. In Chinese and Japanese, each character counts as a word."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby, takewhile
from typing import Any, Literal, NamedTuple

_SHORT = 40
_CONTEXT_WORDS = 20
_MAX_PAIRS = 500_000
"""Comparing costs up to one step for each pair of pieces. Past this, a passage is marked as a whole."""

_UNSPACED = "\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# A number stays whole, and so does a character with its accents, or an emoji with its parts.
_WORD = re.compile(
    rf"\r\n|(?:\d+(?:[.,:]\d+)+|[^\W{_UNSPACED}]+|.)(?:[\u0300-\u036f\ufe0f\u20e3\U0001f3fb-\U0001f3ff]|\u200d.)*",
    re.DOTALL,
)
_SENTENCE_END = re.compile(r"(?<=[\n。！？；])|(?<=[.!?] )")


class Piece(NamedTuple):
    kind: Literal["same", "removed", "added", "skipped"]
    text: str


def is_long_text(before: Any, after: Any) -> bool:
    """Whether a change is easier to check as marked words than as two copies."""
    if not (isinstance(before, str) and isinstance(after, str)):
        return False
    return max(len(before.encode(errors="replace")), len(after.encode(errors="replace"))) > _SHORT


def word_diff(before: str, after: str) -> list[Piece]:
    """Every change, with some words around it. Long stretches without a change are `skipped`."""
    found = [
        piece
        for is_same, old, new in _runs(_SENTENCE_END.split(before), _SENTENCE_END.split(after))
        for piece in ([Piece("same", old)] if is_same else _words(old, new))
    ]
    pieces = [Piece(kind, "".join(p.text for p in run)) for kind, run in groupby(found, lambda piece: piece.kind)]
    return [part for n, piece in enumerate(pieces) for part in _cut(piece, n > 0, n < len(pieces) - 1) if part.text]


def _words(before: str, after: str) -> Iterator[Piece]:
    for is_same, old, new in _runs(_WORD.findall(before), _WORD.findall(after)):
        pieces = [Piece("same", old)] if is_same else [Piece("removed", old), Piece("added", new)]
        yield from (piece for piece in pieces if piece.text)


def _shared_start(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, old, new)))


def _runs(old: list[str], new: list[str]) -> Iterator[tuple[bool, str, str]]:
    """Both texts in matching stretches: whether a stretch is the same, and how each text has it."""
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    first, last = "".join(old[:head]), "".join(old[len(old) - tail :])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if first:
        yield True, first, first
    if len(old) * len(new) > _MAX_PAIRS:
        yield False, "".join(old), "".join(new)
    else:
        # A space alone is no reason to split a rewritten passage.
        for tag, a, b, c, d in SequenceMatcher(str.isspace, old, new).get_opcodes():
            yield tag == "equal", "".join(old[a:b]), "".join(new[c:d])
    if last:
        yield True, last, last


def _cut(piece: Piece, follows_change: bool, precedes_change: bool) -> list[Piece]:
    words = _WORD.findall(piece.text) if piece.kind == "same" else []
    start, end = _CONTEXT_WORDS * follows_change, len(words) - _CONTEXT_WORDS * precedes_change
    if end - start < _CONTEXT_WORDS:
        return [piece]
    head, middle, tail = ("".join(part) for part in (words[:start], words[start:end], words[end:]))
    return [Piece("same", head), Piece("skipped", middle), Piece("same", tail)]
