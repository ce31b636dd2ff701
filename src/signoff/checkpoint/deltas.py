"""Storing an encoded value as a change to the one before it.

A delta is either the whole value, or `[header, keep, tail]`: the value is its new header, then `keep` bytes of the
old value after that one's header, then the tail. The header, which holds a list's, dict's or string's length, is set
apart because it changes whenever the value grows.
"""

from typing import Any

Delta = bytes | list[Any]

SMALL = 48
"""A shorter value is always stored whole."""
_LONG_HEADERS = {0xC4: 2, 0xC5: 3, 0xC6: 5, 0xD9: 2, 0xDA: 3, 0xDB: 5, 0xDC: 3, 0xDD: 5, 0xDE: 3, 0xDF: 5}
_HEADER = bytes(_LONG_HEADERS.get(first, 1) for first in range(256))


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


def difference(old: bytes | None, new: bytes) -> Delta:
    if old is None or len(new) < SMALL:
        return new
    start = _HEADER[new[0]]
    keep = _shared(memoryview(old)[_HEADER[old[0]] :], new, start)
    return [new[:start], keep, new[start + keep :]] if keep >= SMALL else new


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


def as_ending(write: bytes, value: bytes) -> Delta:
    """What a task wrote to a key: `[header, length]` if the key's new value ends with it, as it mostly does."""
    if len(write) >= SMALL:
        start = _HEADER[write[0]]
        if value.endswith(memoryview(write)[start:]):
            return [write[:start], len(write) - start]
    return write


def from_ending(stored: Delta, value: bytes) -> bytes:
    return stored if isinstance(stored, bytes) else bytes(stored[0]) + value[-stored[1] :]
