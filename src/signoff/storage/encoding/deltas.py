"""Storing an encoded value as a change to the one before it.

A delta is either the whole value, or `[header, keep, tail]`: the value is its new header, then `keep` bytes of the
old value after that one's header, then the tail. The header, which holds a list's, dict's or string's length, is set
apart because it changes whenever the value grows.
"""

from itertools import takewhile
from operator import is_
from typing import Any

Delta = bytes | list[Any]

SMALL = 48
"""A shorter value is always stored whole."""
_LONG_HEADERS = {0xC4: 2, 0xC5: 3, 0xC6: 5, 0xD9: 2, 0xDA: 3, 0xDB: 5, 0xDC: 3, 0xDD: 5, 0xDE: 3, 0xDF: 5}
_HEADER = bytes(_LONG_HEADERS.get(first, 1) for first in range(256))


class Pieces:
    """An encoded list, held as encoded runs of its items. `bytes()` of it is the list's own encoding."""

    __slots__ = ("_size", "header", "pieces")

    def __init__(self, header: bytes, pieces: list[bytes]) -> None:
        self.header, self.pieces = header, pieces
        self._size = len(header) + _items_size(pieces)

    def __len__(self) -> int:
        return self._size

    def __bytes__(self) -> bytes:
        return self.after(0)

    def after(self, skipped: int) -> bytes:
        """The header, and the items of all but the first pieces."""
        return b"".join([self.header, *(memoryview(piece)[_HEADER[piece[0]] :] for piece in self.pieces[skipped:])])


def _items_size(pieces: list[bytes]) -> int:
    """All pieces but the last have as many items, and so headers of the same size."""
    if not pieces:
        return 0
    return sum(map(len, pieces)) - _HEADER[pieces[0][0]] * (len(pieces) - 1) - _HEADER[pieces[-1][0]]


def _shared(old: memoryview, new: bytes, start: int) -> int:
    """How many bytes of `old` stand in `new` from `start` on."""
    if new.startswith(old, start):
        return len(old)
    low, high = 0, len(old)
    while high - low > 1:
        middle = (low + high) // 2
        if new.startswith(old[low:middle], start + low):
            low = middle
        else:
            high = middle
    return low


def difference(old: bytes | Pieces | None, new: bytes | Pieces) -> Delta:
    skipped = 0
    if isinstance(old, Pieces) and isinstance(new, Pieces):
        same = sum(takewhile(bool, map(is_, old.pieces, new.pieces)))
        skipped, old, new = _items_size(new.pieces[:same]), old.after(same), new.after(same)
    new = bytes(new)
    if old is None:
        return new
    old, start = bytes(old), _HEADER[new[0]]
    keep = _shared(memoryview(old)[_HEADER[old[0]] :], new, start)
    return [new[:start], skipped + keep, new[start + keep :]] if skipped or keep >= SMALL else new


def rebuild(deltas: list[Delta]) -> bytes:
    """The value after these deltas, given newest first and ending with a whole value."""
    whole = deltas[-1]
    assert isinstance(whole, bytes)
    if len(deltas) == 1:
        return whole
    header, body = b"", bytearray(memoryview(whole)[_HEADER[whole[0]] :])
    for delta in reversed(deltas[:-1]):
        assert isinstance(delta, list)
        header, keep, tail = delta
        body[keep:] = tail
    return header + body


def as_ending(write: bytes | Pieces, value: bytes | Pieces) -> Delta:
    """What a task wrote to a key: `[header, length]` if the key's new value ends with it, as it mostly does."""
    if isinstance(write, Pieces):  # Only the value itself is held so.
        return [write.header, len(write) - len(write.header)]
    if isinstance(value, Pieces):
        first = len(value.pieces) - 1
        while first and _items_size(value.pieces[first:]) < len(write):
            first = max(0, 2 * first - len(value.pieces))
        value = value.after(first)
    start = _HEADER[write[0]]
    if start < len(write) and value.endswith(memoryview(write)[start:]):
        return [write[:start], len(write) - start]
    return write


def from_ending(stored: Delta, value: bytes) -> bytes:
    return stored if isinstance(stored, bytes) else bytes(stored[0]) + value[-stored[1] :]
