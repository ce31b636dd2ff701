"""Naming the application's classes, finding them again, and rebuilding instances without their constructors."""

import dataclasses
import sys
from collections.abc import Callable, Iterable
from enum import Enum, Flag
from typing import Any, NamedTuple, TypeVar, get_args, get_type_hints
from weakref import WeakValueDictionary

from signoff.errors import GraphChanged
from signoff.model.modules import loaded, module_name

T = TypeVar("T")

_unreachable: WeakValueDictionary[str, type] = WeakValueDictionary()
"""Classes that this process stored and that no module holds, such as those defined in a function."""


class Kind(NamedTuple):
    """A family of classes whose instances can be stored."""

    covers: Callable[[Any], bool]
    split: Callable[[Any], Any]
    build: Callable[[Any, Any], Any]
    plain: Callable[[Any], Any]
    """The payload as ordinary data, for a reader without the class."""


def name_of(cls: type) -> str:
    return f"{module_name(cls.__module__)}:{cls.__qualname__}"


def remember(cls: type) -> str:
    """Name a class that is being stored, and keep it findable in this process."""
    name = name_of(cls)
    if _imported(name) is not cls:
        _unreachable[name] = cls
    return name


def _imported(name: str) -> Any:
    module, _, qualname = name.partition(":")
    if module.startswith("langchain_core.messages."):
        from langchain_core import messages

        return getattr(messages, qualname) if qualname in messages.__all__ else None
    found: Any = sys.modules.get("__main__" if module == module_name("__main__") else module)
    for part in qualname.split("."):
        # vars(), because getattr could run a module's __getattr__ and so import on the data's word.
        found = getattr(found, "__dict__", {}).get(part)
    return found


class Classes:
    """Finds a stored class: first among a graph's schema types, then among what is already imported."""

    def __init__(self, schemas: Iterable[Any] = ()) -> None:
        self._schemas = list(schemas)
        self._known: dict[str, type] | None = None

    def find(self, name: str) -> type:
        if self._known is None:
            self._known = {name_of(cls): cls for cls in _classes_in(self._schemas)}
        qualname = name.partition(":")[2]
        found = self._known.get(name) or _imported(name) or _unreachable.get(name)
        if found is None:
            namesakes = [cls for cls in self._known.values() if cls.__qualname__ == qualname]
            found = namesakes[0] if len(namesakes) == 1 else None
        if not isinstance(found, type):
            raise gone(name, "is not imported here")
        return found


def gone(name: str, how: str) -> GraphChanged:
    return GraphChanged(
        f"A stored value is of class {name.replace(':', '.')}, which {how}. Nothing was changed. "
        "Import or restore the class, or name it in the state's schema, and try again."
    )


def _classes_in(hints: list[Any]) -> set[type]:
    found: set[type] = set()
    todo = list(hints)
    while todo:
        hint = todo.pop()
        todo += get_args(hint)
        if isinstance(hint, type) and hint not in found:
            found.add(hint)
            if _is_model(hint):
                todo += [field.annotation for field in hint.__pydantic_fields__.values()]  # type: ignore[attr-defined]
            elif hint.__module__ != "builtins":
                try:
                    todo += get_type_hints(hint).values()
                except (NameError, TypeError):
                    continue  # Names known only to a type checker lead to no class that could have been stored.
    return found


def _is_model(cls: Any) -> bool:
    return issubclass(cls, getattr(loaded("pydantic.main"), "BaseModel", ()))


def is_plain_model(cls: type) -> bool:
    """Whether instances are stored as a pydantic model's fields."""
    return _is_model(cls) and cls not in _registered


def _split_model(model: Any) -> list[Any]:
    return [model.__dict__, sorted(model.__pydantic_fields_set__), model.__pydantic_extra__, model.__pydantic_private__]


def _build_model(cls: Any, payload: list[Any]) -> Any:
    fields, given, extra, private = payload
    known = cls.__pydantic_fields__.keys()
    for name in () if known <= fields.keys() else known - fields.keys():
        if (field := cls.__pydantic_fields__[name]).is_required():
            raise KeyError(name)
        fields[name] = field.get_default(call_default_factory=True, validated_data=fields)
    model, put = object.__new__(cls), object.__setattr__
    put(model, "__dict__", fields)
    put(model, "__pydantic_fields_set__", set(given))
    if not cls.__pydantic_root_model__:
        put(model, "__pydantic_extra__", extra)
        put(model, "__pydantic_private__", private)
    return model


def _split_dataclass(value: Any) -> dict[str, Any]:
    fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if hasattr(value, f.name)}
    return {**fields, **{k: v for k, v in getattr(value, "__dict__", {}).items() if k != "__orig_class__"}}


def _build_dataclass(cls: Any, fields: dict[str, Any]) -> Any:
    value = object.__new__(cls)
    for field in dataclasses.fields(cls):
        if field.name not in fields and field.default is not dataclasses.MISSING:
            fields[field.name] = field.default
        elif field.name not in fields and field.default_factory is not dataclasses.MISSING:
            fields[field.name] = field.default_factory()
        elif field.name not in fields and field.init:
            raise KeyError(field.name)
    for name, item in fields.items():
        if isinstance(getattr(cls, name, None), property):
            raise TypeError(f"{name} is now a property")
        object.__setattr__(value, name, item)
    return value


def _build_enum(cls: Any, payload: list[Any]) -> Any:
    name, value = payload
    made_up = name not in cls.__members__ and "_missing_" in vars(cls)
    return cls(value) if issubclass(cls, Flag) or made_up else cls.__members__[name]


def _build_named_tuple(cls: Any, fields: dict[str, Any]) -> Any:
    return tuple.__new__(cls, [{**cls._field_defaults, **fields}[name] for name in cls._fields])


def _can_make(base: Any, cls: Any) -> bool:
    """Whether an instance can be made without its constructor, which it cannot if that is an extension's own."""
    try:
        return type(base.__new__(cls)) is cls
    except TypeError:
        return False


def _attributes(value: Any) -> dict[str, Any] | None:
    """What an instance holds besides its value, in its `__dict__` or in slots."""
    state = object.__getstate__(value)
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state  # type: ignore[return-value]


def _scalar(base: Any, exact: Callable[[Any], Any]) -> Kind:
    def build(cls: Any, payload: list[Any]) -> Any:
        value = base.__new__(cls, payload[0])
        for name, item in (payload[1] or {}).items():
            object.__setattr__(value, name, item)
        return value

    return Kind(
        lambda cls: issubclass(cls, base) and cls is not base and _can_make(base, cls),
        lambda value: [exact(value), _attributes(value) or getattr(value, "__dict__", None)],
        build,
        lambda payload: payload[0],
    )


def _split_named_tuple(value: Any) -> dict[str, Any]:
    if _attributes(value):
        raise TypeError("it has attributes besides its fields")
    return dict(zip(value._fields, value, strict=True))


def _same(payload: Any) -> Any:
    return payload


class _Custom(NamedTuple):
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


_registered: dict[type, _Custom] = {}

KINDS: dict[int, Kind] = {
    1: Kind(
        _registered.__contains__,
        lambda value: _registered[type(value)].encode(value),
        lambda cls, payload: _registered[cls].decode(payload),
        _same,
    ),
    2: Kind(lambda cls: issubclass(cls, Enum), lambda v: [v.name, v.value], _build_enum, lambda p: p[1]),
    3: Kind(_is_model, _split_model, _build_model, lambda p: {**p[0], **(p[2] or {})}),
    4: Kind(
        lambda cls: dataclasses.is_dataclass(cls) and _can_make(object, cls),
        _split_dataclass,
        _build_dataclass,
        _same,
    ),
    5: Kind(
        lambda cls: issubclass(cls, tuple) and hasattr(cls, "_field_defaults") and _can_make(tuple, cls),
        _split_named_tuple,
        _build_named_tuple,
        _same,
    ),
    6: _scalar(str, str.__str__),
    7: _scalar(int, int.__int__),
    8: _scalar(float, float.__float__),
}
"""By stored code. The first kind that covers a class stores it."""


def register(cls: type[T], encode: Callable[[T], Any], decode: Callable[[Any], T]) -> None:
    _registered[cls] = _Custom(encode, decode)
    remember(cls)
