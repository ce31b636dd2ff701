"""How the value types of the standard library and pydantic are taken apart and rebuilt.

The table is keyed by name, so that knowing of a type does not import it. Names and payloads are stored: never
change one, only add.
"""

import builtins
from collections.abc import Callable
from importlib import import_module
from io import BytesIO
from typing import Any, NamedTuple

_FACTORIES = ("list", "dict", "set", "int", "float", "str", "tuple", "bool")


class Recipe(NamedTuple):
    module: str
    split: Callable[[Any], Any]
    build: Callable[[Any, Any], Any]
    """Takes the class and the payload."""


def _call(cls: Any, payload: Any) -> Any:
    return cls(payload)


def _spread(cls: Any, payload: Any) -> Any:
    return cls(*payload)


def _folded(cls: Any, payload: Any) -> Any:
    return cls(*payload[:-1], fold=payload[-1])


def _clock(value: Any) -> list[Any]:
    return [value.hour, value.minute, value.second, value.microsecond, value.tzinfo, value.fold]


def _split_defaultdict(value: Any) -> list[Any]:
    factory = value.default_factory
    name = next((name for name in _FACTORIES if getattr(builtins, name) is factory), None)
    if factory is not None and name is None:
        raise TypeError("its default_factory is not a built-in type")
    return [name, dict(value)]


def _build_defaultdict(cls: Any, payload: Any) -> Any:
    return cls(getattr(builtins, payload[0]) if payload[0] in _FACTORIES else None, payload[1])


def _split_zone(value: Any) -> str:
    if value.key is None:
        raise TypeError("it was read from a file and has no key")
    return str(value.key)


def _split_array(value: Any) -> bytes:
    """In numpy's own file format."""
    if value.dtype.hasobject:
        raise TypeError("it holds Python objects, not numbers or text")
    import_module("numpy").save(file := BytesIO(), value, allow_pickle=False)
    return file.getvalue()


def _build_array(cls: Any, payload: bytes) -> Any:
    array = import_module("numpy").load(BytesIO(payload), allow_pickle=False)
    return array if type(array) is cls else array[()]


def _named(module: str, names: str, split: Callable[[Any], Any], build: Any = _call) -> dict[str, Recipe]:
    return dict.fromkeys(names.split(), Recipe(module, split, build))


RECIPES: dict[str, Recipe] = {
    **_named("builtins", "tuple set frozenset", list),
    **_named("builtins", "int", hex, lambda cls, text: cls(text, 16)),
    **_named("builtins", "bytearray memoryview", bytes),
    **_named("builtins", "complex", lambda v: [v.real, v.imag], _spread),
    **_named("builtins", "range slice", lambda v: [v.start, v.stop, v.step], _spread),
    **_named("collections", "OrderedDict Counter UserDict", dict),
    **_named("collections", "deque", lambda v: [list(v), v.maxlen], _spread),
    **_named("collections", "ChainMap", lambda v: v.maps, _spread),
    **_named("collections", "defaultdict", _split_defaultdict, _build_defaultdict),
    **_named("array", "array", lambda v: [v.typecode, v.tolist()], _spread),
    **_named("types", "SimpleNamespace", vars, lambda cls, fields: cls(**fields)),
    **_named("datetime", "datetime", lambda v: [v.year, v.month, v.day, *_clock(v)], _folded),
    **_named("datetime", "time", _clock, _folded),
    **_named("datetime", "date", lambda v: [v.year, v.month, v.day], _spread),
    **_named("datetime", "timedelta", lambda v: [v.days, v.seconds, v.microseconds], _spread),
    **_named("datetime", "timezone", lambda v: list(v.__getinitargs__()), _spread),
    **_named("zoneinfo", "ZoneInfo", _split_zone),
    **_named("decimal", "Decimal", str),
    **_named("fractions", "Fraction", lambda v: [v.numerator, v.denominator], _spread),
    **_named("uuid", "UUID", str),
    **_named("pathlib", "PosixPath WindowsPath PurePosixPath PureWindowsPath", str),
    **_named("ipaddress", "IPv4Address IPv6Address IPv4Network IPv6Network IPv4Interface IPv6Interface", str),
    **_named("re", "Pattern", lambda v: [v.pattern, v.flags], lambda _, p: import_module("re").compile(*p)),
    **_named("pydantic", "SecretStr SecretBytes", lambda v: v.get_secret_value()),
    **_named("pydantic", "AnyUrl AnyHttpUrl HttpUrl FileUrl FtpUrl WebsocketUrl PostgresDsn RedisDsn", str),
    **_named("numpy", "ndarray generic", _split_array, _build_array),
    **_named("signoff.model.yes_no", "YesOrNo", bool),
    **_named("signoff.model.yes_no", "TypedNo", str.__str__),
    **_named("pydantic_core", "Url", str),
    **_named("pydantic_core", "TzInfo", lambda v: v.utcoffset(None).total_seconds()),
}


def standard_class(name: str) -> Any:
    """The class of a name in `RECIPES`. The module comes from the table, never from stored data."""
    return getattr(import_module(RECIPES[name].module), name)


def standard_name(cls: type) -> str | None:
    """The name in `RECIPES` under which a class is stored, if it has one."""
    package = cls.__module__.partition(".")[0]
    if package == "numpy" and issubclass(cls, standard_class("generic")):
        return "generic"
    recipe = RECIPES.get(name := cls.__name__)
    return name if recipe and package == recipe.module.partition(".")[0] and standard_class(name) is cls else None
