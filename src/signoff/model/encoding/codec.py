"""Values to bytes and back, exactly.

MessagePack carries None, bool, int, float, str, bytes, list and dict. Any other value is stored as the list
`[tag, payload]`, where the tag is an extension whose code is a kind (0 for the standard types) and whose data is the
class's name.
"""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

from msgpack import ExtType, Packer, packb, unpackb

from signoff.constants import MAX_QUESTION_BYTES, MAX_QUESTION_DEPTH, MAX_STEP_BYTES, MAX_VALUE_BYTES
from signoff.errors import InvalidAnswer, UnstorableValue
from signoff.model.encoding import classes
from signoff.model.encoding.classes import KINDS, Classes
from signoff.model.encoding.stdtypes import RECIPES, standard_class, standard_name
from signoff.model.secrets import MASK, SECRET_TYPES

T = TypeVar("T")

_STANDARD = 0
_LONG_LISTS = (0xDC, 0xDD)
"""The first byte of a list of 16 items or more."""
_OPEN_NOTHING = bytes({*range(256)} - {*range(0x80, 0xA0), *range(0xDC, 0xE0)})
"""The bytes with which no list or dict begins."""
_UNORDERED = ("set", "frozenset")
_NATIVE = (type(None), bool, int, float, str, bytes)
_ANY_CLASSES = Classes()
_SECRET_TAG = re.compile("|".join(map(re.escape, SECRET_TYPES)).encode())
_unpack: Callable[..., Any] = partial(unpackb, strict_map_key=False, unicode_errors="surrogatepass")


def register_type(cls: type[T], encode: Callable[[T], Any], decode: Callable[[Any], T]) -> None:
    """Let instances of `cls` be stored as `encode(value)`. Register it in every process that loads them."""
    classes.register(cls, encode, decode)
    _splitter.cache_clear()


@lru_cache(maxsize=1024)
def _splitter(cls: type) -> tuple[ExtType, Callable[[Any], Any]]:
    if name := standard_name(cls):
        # A set's order differs between processes, and equal values must give equal bytes.
        split = partial(sorted, key=_pack_carefully) if name in _UNORDERED else RECIPES[name].split
        return ExtType(_STANDARD, name.encode()), split
    for code, kind in KINDS.items():
        if kind.covers(cls):
            return ExtType(code, classes.remember(cls).encode()), kind.split
    raise TypeError("signoff does not know the type")


def _tagged(value: Any) -> list[Any]:
    cls: type = type(value)
    tag, split = _splitter(cls)
    return [tag, split(value)]


def _guarded(value: Any) -> Any:
    """Tag the buffers that MessagePack would take for bytes without asking."""
    if type(value) is list:
        return list(map(_guarded, value))
    if type(value) is dict:
        return dict(zip(value, map(_guarded, value.values()), strict=True))
    return _tagged(value) if type(value) in (bytearray, memoryview) else value


def _pack_carefully(value: Any) -> bytes:
    packed: bytes = packb(
        _guarded(value), strict_types=True, default=lambda v: _guarded(_tagged(v)), unicode_errors="surrogatepass"
    )
    return packed


_LARGE = 1 << 24
_idle_packers: list[Any] = []
"""A packer serves one call at a time: even in its C code, the garbage collector may let another call begin."""


def pack(value: Any) -> bytes:
    """Encode one of signoff's own records, in which bytes are only ever bytes."""
    try:
        packer = _idle_packers.pop()
    except IndexError:
        packer = Packer(strict_types=True, default=_tagged)
    try:
        packed: bytes = packer.pack(value)
    except UnicodeEncodeError:
        return _pack_carefully(value)
    if len(packed) <= _LARGE:  # A packer keeps its largest buffer.
        _idle_packers.append(packer)
    return packed


def holds_bytes(packed: bytes) -> bool:
    if not (0xC4 in packed or 0xC5 in packed or 0xC6 in packed):
        return False
    try:
        _unpack(packed, max_bin_len=0, use_list=False, object_pairs_hook=len)
    except ValueError:
        return True
    return b"\xc4\x00" in packed


_RUN = 48


def _holds_long_list(value: Any) -> bool:
    if type(value) is dict:
        return any(type(item) is list and len(item) > _RUN for item in value.values())
    return type(value) is list and len(value) > _RUN


def _pack_in_runs(value: Any, where: str) -> bytes:
    """Encode a few items at a time, so that a list far past the limit is refused before it fills the memory."""
    packer = Packer(buf_size=16)
    if type(value) is dict:
        parts = [packer.pack_map_header(len(value))]
        for key, item in value.items():
            parts += pack(key), _pack_in_runs(item, where) if type(item) is list else pack([[item]])[2:]
        return b"".join(parts)
    parts, size, step = [packer.pack_array_header(len(value))], 0, max(_RUN, len(value) >> 8)
    for start in range(0, len(value), step):
        run = value[start : start + step]
        parts.append(pack([run])[1 + len(packer.pack_array_header(len(run))) :])
        check_size(size := size + len(parts[-1]), where)
    return b"".join(parts)


def check_size(size: int, where: str) -> None:
    if size > MAX_VALUE_BYTES:
        raise _too_large(where, size, MAX_VALUE_BYTES)


def dumps(value: Any, where: str = "a value", name: str | None = None) -> bytes:
    """Encode a user's value. `where` and `name` say what it is, in a refusal."""
    if type(value) is int and value.bit_length() < 64:
        return pack(value)
    try:
        # The list around it uses up the one level of nesting that MessagePack writes but cannot read.
        packed = _pack_in_runs(value, _named(where, name)) if _holds_long_list(value) else pack([value])[1:]
        if type(value) is not str and holds_bytes(packed):
            packed = _pack_carefully(value)
    except UnstorableValue:
        raise
    except TypeError as error:
        path, culprit = _culprit(value)
        raise UnstorableValue(
            f"Cannot store {_named(where, name)}{path and f' at {path}'}: it is a {type(culprit).__module__}."
            f"{type(culprit).__qualname__}, and {error}. It was not stored; what came before is kept. Use plain data, "
            "a dataclass or a pydantic model, pass live objects as `context`, or call signoff.register_type()."
        ) from None
    except (ValueError, RecursionError) as error:
        raise UnstorableValue(
            f"Cannot store {_named(where, name)}: it contains itself or is nested too deeply ({error}). "
            "It was not stored; what came before is kept. Flatten it."
        ) from None
    if len(packed) > MAX_VALUE_BYTES:
        check_size(len(packed), _named(where, name))
    return packed


def _named(where: str, name: str | None) -> str:
    return where if name is None else f"{where} {name!r}"


def _too_large(where: str, size: int, limit: int) -> UnstorableValue:
    return UnstorableValue(
        f"Cannot store {where}: it takes {size:,} bytes or more and the limit is {limit:,}. It was not stored; "
        "what came before is kept. Keep the data elsewhere and pass a reference to it."
    )


def check_row(size: int, what: str) -> None:
    if size > MAX_STEP_BYTES:
        raise UnstorableValue(
            f"Cannot store {what}: it takes more than the {MAX_STEP_BYTES:,} bytes that one step may. It was not "
            "stored; what came before is kept. Keep large data elsewhere, and pass or send a reference to it."
        )


def dumps_brief(value: Any, where: str) -> bytes:
    """Encode a question or an answer, within the tighter limits of what a person reads."""
    packed = dumps(value, where)
    if len(packed) > MAX_QUESTION_BYTES:
        raise _too_large(where, len(packed), MAX_QUESTION_BYTES)
    may_be_deep = len(packed.translate(None, _OPEN_NOTHING)) > MAX_QUESTION_DEPTH
    if may_be_deep and _unpack(packed, **_DEPTH_HOOKS).__class__ is _TooDeep:
        raise UnstorableValue(
            f"Cannot store {where}: it is nested more than {MAX_QUESTION_DEPTH} levels deep. It was not stored; "
            "what came before is kept. Flatten it."
        )
    return packed


def dumps_answer(value: Any) -> bytes:
    try:
        return dumps_brief(value, "the answer")
    except UnstorableValue as error:
        raise InvalidAnswer(f"{error} The question is still open.") from None


class _Depth(int):
    """How deep a decoded container is."""


class _TooDeep(_Depth):
    pass


def _deeper(items: Any) -> _Depth:
    depth = 1 + max((item for item in items if isinstance(item, _Depth)), default=0)
    return _TooDeep(depth) if depth > MAX_QUESTION_DEPTH else _Depth(depth)


_DEPTH_HOOKS = {"list_hook": _deeper, "object_pairs_hook": lambda pairs: _deeper(value for _, value in pairs)}


def _culprit(value: Any) -> tuple[str, Any]:
    """The first part of `value` that cannot be stored, and the path to it."""
    todo, seen = [("", value)], {}
    while todo:
        path, item = todo.pop()
        if type(item) in _NATIVE or id(item) in seen:
            continue
        seen[id(item)] = item
        if type(item) is dict:
            parts = [(f"{path}[{key!r}]", part) for key, held in item.items() for part in (key, held)]
        elif type(item) in (list, tuple, set, frozenset):
            parts = [(f"{path}[{index}]", part) for index, part in enumerate(item)]
        else:
            try:
                tag, payload = _tagged(item)
            except TypeError:
                return path, item
            fields = payload if tag.code == _STANDARD else KINDS[tag.code].plain(payload)
            named = type(fields) is dict and tag.code != _STANDARD
            parts = [(f"{path}.{name}", part) for name, part in fields.items()] if named else [(path, fields)]
        todo += reversed(parts)
    return "", value


class _Tag(NamedTuple):
    build: Callable[[Any], Any]


def _untagged(items: list[Any]) -> Any:
    return items[0].build(items[1]) if items and type(items[0]) is _Tag else items


@lru_cache(maxsize=256)
def _standard_tag(name: bytes) -> _Tag:
    if name.decode() not in RECIPES:
        raise classes.gone(name.decode(), "this version of signoff does not know")
    return _Tag(partial(RECIPES[name.decode()].build, standard_class(name.decode())))


def _exact_tag(known: Classes, code: int, data: bytes) -> _Tag:
    if code == _STANDARD:
        return _standard_tag(data)
    name = data.decode()
    cls, kind = known.find(name), KINDS.get(code)
    if standard_name(cls) == "generic":
        return _Tag(lambda payload: cls(payload[0]))  # Schema 4 has numpy's floats and strings as subclasses.
    if kind is None or not kind.covers(cls):
        raise classes.gone(name, "is not registered, or not the kind of class that it was")

    def build(payload: Any) -> Any:
        try:
            return kind.build(cls, payload)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise classes.gone(name, f"no longer fits the stored data ({error!r})") from error

    return _Tag(build)


def loads(packed: bytes, known: Classes = _ANY_CLASSES) -> Any:
    """Decode a value. Raises `GraphChanged` if one of its classes cannot be found."""
    try:
        return unpackb(packed, max_ext_len=0, strict_map_key=False)  # Without tags, lists need no look.
    except ValueError:
        tag = lru_cache(None)(partial(_exact_tag, known))
    if packed[0] in _LONG_LISTS and (items := _flat_instances(packed, tag)) is not None:
        return items
    return _unpack(packed, ext_hook=tag, list_hook=_untagged)


def _flat_instances(packed: bytes, tag: Any) -> list[Any] | None:
    """A list of instances that hold only plain data, as a chat is, needs no look at the lists inside them."""
    try:
        items = _unpack(packed, ext_hook=tag)
    except TypeError:  # A key has a tag.
        return None
    tags = tag.cache_info()
    if tags.hits + tags.misses != len(items) or not all(type(i) is list and i and type(i[0]) is _Tag for i in items):
        return None
    return [item[0].build(item[1]) for item in items]


def _hashable(value: Any) -> Any:
    try:
        hash(value)
    except TypeError:
        return repr(value)
    return value


def _plain_tag(code: int, data: bytes) -> _Tag:
    if code != _STANDARD:
        return _Tag(KINDS[code].plain)
    if data.decode() in SECRET_TYPES:
        return _Tag(lambda _: MASK)
    if data == b"YesOrNo":
        return _Tag(bool)
    build = _standard_tag(data).build
    if RECIPES[data.decode()].module == "numpy":
        return _Tag(lambda payload: build(payload).tolist())
    if data.decode() in _UNORDERED:
        return _Tag(lambda items: build(items) if all(_hashable(item) is item for item in items) else items)
    return _Tag(build)


def loads_plain(packed: bytes) -> Any:
    """Decode a value for showing: the application's instances become dicts, enums their values, and secrets a mask."""
    try:
        return unpackb(packed, max_ext_len=0, strict_map_key=False)
    except ValueError:
        return _unpack(
            packed,
            ext_hook=_plain_tag,
            list_hook=_untagged,
            object_pairs_hook=lambda pairs: {_hashable(key): value for key, value in pairs},
        )


unpack = loads_plain
"""Decode one of signoff's own records. That needs no class, not even for a name that was given as a subclass of str."""


def masked(packed: bytes) -> bytes:
    """An encoded value that is only ever shown, without its secrets."""
    return dumps(loads_plain(packed)) if _SECRET_TAG.search(packed) else packed


def _outline_tag(code: int, data: bytes) -> _Tag:
    name = data.decode().rpartition(":")[2]
    return _Tag(lambda payload: (name, payload if code == _STANDARD else KINDS[code].plain(payload)))


class _Fields(dict[Any, Any]):
    """A mapping that prints the same whatever the order of its keys."""

    def __repr__(self) -> str:
        return "{" + ",".join(sorted(f"{key}:{value!a}" for key, value in self.items())) + "}"


def _outline_list(items: list[Any]) -> Any:
    value = _untagged(items)
    return (value[0], _Fields(value[1])) if type(value) is tuple and type(value[1]) is dict else value


def fingerprint(packed: bytes) -> bytes:
    """A digest that is equal for values of equal types and contents, whatever the order of their dicts' keys."""
    outline = _unpack(
        packed,
        ext_hook=_outline_tag,
        list_hook=_outline_list,
        object_pairs_hook=lambda pairs: _Fields((ascii(key), value) for key, value in pairs),
    )
    return sha256(ascii(outline).encode()).digest()


_MADE_UP_ID = re.compile(rb"(?<=\xa2id\xd9\x27lc_)[0-9a-f-]{36}")


def without_made_up_ids(packed: bytes) -> bytes:
    """An encoded value with a blank for the random id that LangChain gives every new message, for comparing."""
    return _MADE_UP_ID.sub(b"0" * 36, packed)


def same(one: bytes, other: bytes) -> bool:
    return one == other or fingerprint(without_made_up_ids(one)) == fingerprint(without_made_up_ids(other))
