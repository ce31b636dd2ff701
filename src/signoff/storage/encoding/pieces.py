"""Encoding a long list a few items at a time.

A step has to encode all of a list that it wrote, since a node may have changed any item in place. Done in one go, a
long conversation would be copied to fresh memory several times a step. In pieces, the unchanged part is only compared.
"""

from typing import Any

from msgpack import Packer

from signoff.constants import MAX_VALUE_BYTES
from signoff.storage.encoding import codec
from signoff.storage.encoding.deltas import Pieces

ITEMS = 48
"""No fewer than `deltas.SMALL`, so that a list in pieces is never taken for a small value."""


class _Binary(bytes):
    """A piece that holds bytes. It is encoded afresh each time, since a quick comparison takes a bytearray for them."""


def dumps_list(items: list[Any], old: object, key: str) -> Pieces | bytes:
    """Encode the list under a state key, sharing with `old` the pieces that have not changed."""
    before = old.pieces if isinstance(old, Pieces) else []
    pieces: list[bytes] = []
    try:
        for start in range(0, len(items), ITEMS):
            some, known = items[start : start + ITEMS], before[len(pieces)] if len(pieces) < len(before) else None
            if type(known) is not bytes or codec.pack(some) != known:
                known = codec.dumps(some)
                known = _Binary(known) if codec.holds_bytes(known) else known
            pieces.append(known)
    except (TypeError, ValueError):
        return codec.dumps(items, "key", key)  # It raises the error with the item's place in the whole list.
    encoded = Pieces(Packer(buf_size=16).pack_array_header(len(items)), pieces)
    return encoded if len(encoded) <= MAX_VALUE_BYTES else codec.dumps(items, "key", key)
