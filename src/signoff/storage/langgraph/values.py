"""Decoding LangGraph's values. It never unpickles, and never imports a module or calls a function that they name.

They are MessagePack. An instance is an extension that holds `[module, name, payload]`.
"""

import re
from collections.abc import Callable
from datetime import datetime
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

from msgpack import unpackb

from signoff.model.control import UNSET, Command, Interrupt, Overwrite, Send
from signoff.model.encoding import codec
from signoff.model.encoding.classes import KINDS, Classes
from signoff.model.encoding.stdtypes import standard_class

_ARGUMENT, _ARGUMENTS, _FIELDS, _METHOD, _OLD_MODEL, _MODEL, _ARRAY, _SNAPSHOT = range(8)
"""The extensions' codes."""
_DATACLASS, _NAMED_TUPLE = KINDS[4], KINDS[5]


class Unreadable(Exception):
    """Says what in a thread cannot be taken over."""


class Blob(NamedTuple):
    """A value as LangGraph stored it."""

    type: str
    data: bytes

    @property
    def msgpack(self) -> bytes:
        if self.type == "msgpack":
            return self.data
        if self.type == "pickle":
            raise Unreadable("a value is a pickle, which signoff never loads")
        raise Unreadable(f"a value is {'encrypted' if '+' in self.type else 'in an unknown format'} ({self.type!r})")


def _hashable(value: Any) -> Any:
    """A tuple is stored as a list."""
    return tuple(map(_hashable, value)) if type(value) is list else value


def _standard(module: str, names: str, build: Callable[[Any, Any], Any]) -> dict[tuple[str, str], Callable[[Any], Any]]:
    def builder(name: str) -> Callable[[Any], Any]:
        return lambda payload: build(standard_class(name), payload)

    return {(module, name): builder(name) for name in names.split()}


def _call(cls: Any, payload: Any) -> Any:
    return cls(payload)


def _spread(cls: Any, payload: Any) -> Any:
    return cls(*payload)


def _send(payload: list[Any]) -> Send:
    if any(payload[2:]):
        raise Unreadable("a Send has a timeout, which signoff lacks")
    return Send(*payload[:2])


def _command(fields: dict[str, Any]) -> Command[Any]:
    resume = UNSET if fields.get("resume") is None else fields["resume"]
    return Command(graph=fields.get("graph"), update=fields.get("update"), resume=resume, goto=fields.get("goto") or ())


def _item(cls: Any, fields: dict[str, Any]) -> Any:
    created, updated = (datetime.fromisoformat(fields[name]) for name in ("created_at", "updated_at"))
    namespace = tuple(fields["namespace"])
    return cls(namespace=namespace, key=fields["key"], value=fields["value"], created_at=created, updated_at=updated)


_KNOWN: dict[tuple[str, str], Callable[[Any], Any]] = {
    **_standard("builtins", "set frozenset", lambda cls, items: cls(map(_hashable, items))),
    **_standard("collections", "deque", _call),
    **_standard("datetime", "date timedelta timezone", _spread),
    **_standard("datetime", "time", lambda cls, fields: cls(**fields)),
    **_standard("decimal", "Decimal", _call),
    **_standard("ipaddress", "IPv4Address IPv6Address IPv4Network IPv6Network IPv4Interface IPv6Interface", _call),
    **_standard("pathlib", "PosixPath WindowsPath", _spread),
    **_standard("pathlib._local", "PosixPath WindowsPath", _spread),
    **_standard("pydantic.types", "SecretStr SecretBytes", _call),
    **_standard("uuid", "UUID", _call),
    **_standard("zoneinfo", "ZoneInfo", _call),
    ("datetime", "datetime"): datetime.fromisoformat,
    ("re", "compile"): lambda payload: re.compile(*payload),
    ("langgraph.types", "Command"): _command,
    ("langgraph.types", "Interrupt"): lambda f: Interrupt(f["value"], f["id"], f.get("response_schema")),
    ("langgraph.types", "Overwrite"): lambda fields: Overwrite(fields["value"]),
    ("langgraph.types", "Send"): _send,
    ("langgraph.types", "TimeoutPolicy"): dict,
}


def _array(dtype: str, shape: list[int], order: Any, data: bytes) -> Any:
    import numpy

    return numpy.frombuffer(data, dtype).reshape(shape, order=order)


def _model(cls: Any, fields: Any) -> Any:
    """The models inside a model are stored as dicts, which only its own validation can tell from real ones."""
    from pydantic import ValidationError

    try:
        return cls.model_validate(fields, by_name=True)
    except ValidationError:  # It was changed after it was made, or its class has become stricter.
        return cls.model_construct(fields) if cls.__pydantic_root_model__ else cls.model_construct(**fields)


class Decoder:
    """Decodes the values of one thread, whose checkpoints mostly repeat each other's."""

    def __init__(self, classes: Classes) -> None:
        self.classes = classes
        self._instance = lru_cache(4096)(self._build)
        self._encoded: dict[Blob, bytes] = {}

    def load(self, blob: Blob) -> Any:
        """Instances are shared between the values that hold them, so they must not be changed."""
        if blob.type == "null":
            return None
        if blob.type in ("bytes", "bytearray"):
            return bytes(blob.data) if blob.type == "bytes" else bytearray(blob.data)
        return self._unpack(blob.msgpack)

    def encode(self, blob: Blob) -> bytes:
        """The same value as signoff stores it."""
        if blob not in self._encoded:
            self._encoded[blob] = codec.dumps(self.load(blob))
        return self._encoded[blob]

    def _unpack(self, data: bytes) -> Any:
        return unpackb(
            data,
            strict_map_key=False,
            ext_hook=self._instance,
            object_pairs_hook=lambda pairs: {_hashable(key): value for key, value in pairs},
        )

    def _build(self, code: int, data: bytes) -> Any:
        if code > _SNAPSHOT:
            raise Unreadable(f"a value is of an unknown kind ({code})")
        content = self._unpack(data)
        if code == _SNAPSHOT:
            return content
        if code == _ARRAY:
            return _array(*content)
        module, name, payload = content[:3]
        if build := _KNOWN.get((module, name)):
            return build(payload)
        if (module, name) == ("langgraph.store.base", "Item"):
            return _item(self.classes.find("signoff.store.base:Item"), payload)
        cls = self.classes.find(f"{module}:{name}")
        if code == _ARGUMENT and issubclass(cls, Enum):
            return next((member for member in cls if member.value == _hashable(payload)), None) or cls(payload)
        if code == _MODEL and KINDS[3].covers(cls):
            return _model(cls, payload)
        for kind in (_DATACLASS, _NAMED_TUPLE) if code == _FIELDS else ():
            if kind.covers(cls):
                return kind.build(cls, payload)
        raise Unreadable(f"a value is of class {module}.{name}, which signoff cannot rebuild")
