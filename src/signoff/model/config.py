"""The parts of a call's config that are stored, and the names in it that are the engine's own."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Final, NoReturn

from signoff.errors import MissingConfig
from signoff.model.secrets import without_secrets
from signoff.model.text import checked_name

FRAME_KEY: Final = "__signoff_frame"
"""Carries the running code's frame in a config, to threads that do not inherit its context."""
CONFIG_KEY_SEND: Final = "__pregel_send"
CONFIG_KEY_READ: Final = "__pregel_read"
CONFIG_KEY_RUNTIME: Final = "__pregel_runtime"
"""Under these a config lets code write to the state, read it, and find its `Runtime`."""
PLACE_KEYS: Final = ("checkpoint_id", "checkpoint_ns", "checkpoint_map", FRAME_KEY)


def thread_id_of(configurable: Mapping[str, Any]) -> str:
    if (thread_id := configurable.get("thread_id")) is None:
        raise ValueError(
            "A graph with a checkpointer needs a thread_id. Nothing ran. "
            'Pass a config such as {"configurable": {"thread_id": "order-1"}}.'
        )
    return checked_name(str(thread_id), "thread_id")


def is_plain(value: Any, depth: int = 8) -> bool:
    if type(value) in (list, tuple):
        return depth > 0 and all(is_plain(item, depth - 1) for item in value)
    if type(value) is dict:
        return depth > 0 and all(type(key) is str and is_plain(item, depth - 1) for key, item in value.items())
    return value is None or type(value) in (str, int, float, bool)


def _is_callers(key: Any) -> bool:
    """Whether an entry of a `configurable` or `metadata` is the caller's, and not the engine's own."""
    own = ("__pregel_", "langgraph_", "signoff_")
    return type(key) is str and key != "thread_id" and key not in PLACE_KEYS and not key.startswith(own)


def plain_entries(mapping: Mapping[str, Any], depth: int = 8) -> dict[str, Any]:
    """The entries of a `configurable` or `metadata` that are plain data and whose names are not private."""
    return {k: v for k, v in mapping.items() if _is_callers(k) and not k.startswith("__") and is_plain(v, depth)}


def stored_entries(mapping: Mapping[str, Any], depth: int = 8) -> dict[str, Any]:
    """Those of them that are stored, which credentials are not."""
    return dict(without_secrets(plain_entries(mapping, depth)))


def left_out(configurable: Mapping[str, Any]) -> list[list[Any]]:
    """The path to each value that `stored_entries` leaves out."""

    def paths(given: Any, stored: Any) -> Iterator[list[Any]]:
        if type(given) in (dict, list, tuple) and given != stored:
            for key, item in given.items() if type(given) is dict else enumerate(given):
                inner: Iterable[list[Any]] = (
                    paths(item, stored[key]) if type(given) is not dict or key in stored else [[]]
                )
                yield from ([key, *path] for path in inner)

    own = {key: value for key, value in configurable.items() if _is_callers(key)}
    stored = stored_entries(own)
    return [[key] for key in own if key not in stored] + [*paths({key: own[key] for key in stored}, stored)]


class Withheld:
    """Holds the place of a value that was not stored. Any use of it raises."""

    def __init__(self, path: Sequence[Any]) -> None:
        self._path = ".".join(map(str, path))

    def __repr__(self) -> str:
        return f"<{self._path} was not stored>"

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise MissingConfig(
            f"The run read {self._path!r} from `configurable`. Its caller gave that, but credentials and live objects "
            "are never stored, so this run lacks it. The step was not committed, and any decision is kept. Give it to "
            "the worker's graph with with_config(), or pass it as `context`, and retry the thread."
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    __bool__ = __str__ = __format__ = __eq__ = __hash__ = __call__ = __getitem__ = __iter__ = _refuse


class _WithGaps(dict[str, Any]):
    """A `configurable` that raises as soon as such a value is read from it. A plain copy raises when it is used."""

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        return value._refuse() if type(value) is Withheld else value

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def copy(self) -> "_WithGaps":
        return _WithGaps(self.items())


def _has(container: Any, key: Any) -> bool:
    return key in (container if type(container) is dict else range(len(container)) if type(container) is list else ())


def with_gaps(given: Any, paths: Sequence[Sequence[Any]], own: Any, depth: int = 0) -> Any:
    """A `configurable` with the graph's `own` value, or else a `Withheld`, at each of these paths that it lacks."""
    if type(given) not in (dict, list):
        return given
    result: Any = _WithGaps(given) if type(given) is dict else [*given]
    for key in dict.fromkeys(path[depth] for path in paths):
        here = [path for path in paths if path[depth] == key]
        spare = own[key] if _has(own, key) else Withheld(here[0])
        if not _has(given, key):
            if type(given) is dict:
                result[key] = spare
        elif deeper := [path for path in here if len(path) > depth + 1]:
            result[key] = with_gaps(given[key], deeper, spare, depth + 1)
    return result
