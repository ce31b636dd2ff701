"""Encoding a long list a few items at a time.

A step has to look at all of a list that it wrote, since a node may have changed any item in place. In pieces, the
unchanged part is only compared. Pydantic models, which are slow to encode, are compared with a `_Likeness` of them.
"""

from itertools import chain
from operator import attrgetter, is_
from typing import Any

from msgpack import Packer

from signoff.constants import MAX_VALUE_BYTES
from signoff.model.encoding import codec
from signoff.model.encoding.classes import is_plain_model
from signoff.storage.encoding.deltas import Pieces

ITEMS = 48
"""No fewer than `deltas.SMALL`, so that a list in pieces is never taken for a small value."""
_IMMUTABLE = frozenset([str, int, float, bool, type(None)])
_END = object()
_FIELDS_OF = attrgetter("__dict__")


class _Binary(bytes):
    """A piece that holds bytes. It is encoded afresh each time, since a quick comparison takes a bytearray for them."""


class _Likeness:
    """Tells whether some models would encode as they did. It goes by identity, because 1 == True."""

    __slots__ = ("_dicts", "_empty", "_fields", "_given", "_given_count", "_nested", "_packed", "_views")

    def __init__(self, models: list[Any]) -> None:
        self._dicts: list[Any] = [model.__dict__ for model in models]
        # The views follow their dicts. They end with a mark, so that neither they nor the copy can be the longer.
        self._views = [*(fields.values() for fields in self._dicts), [_END]]
        self._fields = [*chain.from_iterable(self._views)]
        self._given = [model.__pydantic_fields_set__ for model in models]
        self._given_count = sum(map(len, self._given))
        hidden = (part for model in models for part in (model.__pydantic_extra__, model.__pydantic_private__))
        mutable = [part for part in (*self._fields[:-1], *hidden) if type(part) not in _IMMUTABLE]
        self._empty = [part for part in mutable if type(part) in (dict, list) and not part]
        self._nested = [part for part in mutable if type(part) not in (dict, list) or part]
        self._packed = codec.pack(self._nested)

    def fits(self, items: list[Any]) -> bool:
        return (
            len(items) == len(self._dicts)
            and not any(self._empty)
            and sum(map(len, self._given)) == self._given_count
            and all(map(is_, map(_FIELDS_OF, items), self._dicts))
            and all(map(is_, chain.from_iterable(self._views), self._fields))
            and (not self._nested or codec.pack(self._nested) == self._packed)
        )


class _Models(bytes):
    """A piece of models that has stayed the same for a step, and so probably will again."""

    likeness: _Likeness


def _piece(items: list[Any], known: bytes | None) -> bytes:
    """The encoding of some items, which is `known` itself if they fill a piece and have not changed."""
    if type(known) is _Models:
        try:
            if known.likeness.fits(items):
                return known
        except AttributeError:  # An item that is no model has taken the place of one.
            pass
    if len(items) < ITEMS or type(known) is not bytes or codec.pack(items) != known:
        packed = codec.dumps(items)
        return _Binary(packed) if codec.holds_bytes(packed) else packed
    if all(map(is_plain_model, set(map(type, items)))):
        known = _Models(known)
        known.likeness = _Likeness(items)
    return known


def dumps_list(items: list[Any], old: object, key: str) -> Pieces | bytes:
    """Encode the list under a state key, sharing with `old` the pieces that have not changed."""
    before = iter(old.pieces if isinstance(old, Pieces) else ())
    pieces, size = [], 0
    for start in range(0, len(items), ITEMS):
        try:
            pieces.append(_piece(items[start : start + ITEMS], next(before, None)))
        except (TypeError, ValueError):
            return codec.dumps(items, "key", key)  # It raises the error with the item's place in the whole list.
        if (size := size + len(pieces[-1])) > MAX_VALUE_BYTES:
            codec.check_size(size, f"key {key!r}")
    return Pieces(Packer(buf_size=16).pack_array_header(len(items)), pieces)
