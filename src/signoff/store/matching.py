"""Choosing items: by a filter on their fields, and by the meaning of their text."""

import inspect
import json
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from signoff.model.values import as_json

_OPERATORS = {
    "$eq": operator.eq,
    "$ne": operator.ne,
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


def matches(value: Any, wanted: Any) -> bool:
    """Whether a value has the wanted fields, or passes the wanted comparisons."""
    if not isinstance(wanted, Mapping):
        return bool(value == wanted)
    for name, operand in wanted.items():
        if not str(name).startswith("$"):
            if not isinstance(value, Mapping) or not matches(value.get(name), operand):
                return False
        elif name not in _OPERATORS:
            raise ValueError(f"A filter has no operator {name!r}. There are {', '.join(_OPERATORS)}.")
        else:
            try:
                if not _OPERATORS[name](value, operand):
                    return False
            except TypeError:
                return False
    return True


def texts_at(value: Any, path: str) -> list[str]:
    """The texts at a path such as `title`, `notes[*].text` or `$`, the whole value."""
    found = [value]
    for step in () if path == "$" else path.replace("[", ".").replace("]", "").split("."):
        found = [part for item in found for part in _step(item, step)]
    return [
        v if isinstance(v, str) else json.dumps(as_json(v), sort_keys=True, ensure_ascii=False)
        for v in found
        if v is not None
    ]


def _step(item: Any, step: str) -> list[Any]:
    if isinstance(item, Mapping):
        return list(item.values()) if step == "*" else [item.get(step)]
    if isinstance(item, list | tuple) and step.lstrip("-").isdigit():
        return [item[int(step)]] if -len(item) <= int(step) < len(item) else []
    return list(item) if isinstance(item, list | tuple) and step == "*" else []


def similarity(one: Sequence[float], other: Sequence[float]) -> float:
    """The cosine of two vectors."""
    lengths = math.hypot(*one) * math.hypot(*other)
    return sum(map(operator.mul, one, other)) / lengths if lengths else 0.0


class Index:
    """How a store embeds its items."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        if unknown := config.keys() - {"embed", "dims", "fields"}:
            raise ValueError(f"A store's index takes 'embed', 'dims' and 'fields', not {min(unknown)!r}.")
        self._embed, self._dims = config.get("embed"), config.get("dims")
        if not (callable(self._embed) or hasattr(self._embed, "embed_documents")):
            raise ValueError("A store's index needs 'embed': a LangChain Embeddings, or a function of a list of texts.")
        self.fields: Sequence[str] = config.get("fields") or ["$"]

    def vectors(self, texts: list[str]) -> list[list[float]]:
        embed = getattr(self._embed, "embed_documents", self._embed)
        vectors = embed(texts) if texts else []  # type: ignore[misc]
        if inspect.iscoroutine(vectors):
            import asyncio

            vectors = asyncio.run(vectors)  # The store's async methods call this on a thread of their own.
        return list(map(self._checked, vectors))

    def query(self, text: str) -> list[float]:
        embed = getattr(self._embed, "embed_query", None)
        return self._checked(embed(text)) if embed else self.vectors([text])[0]

    def _checked(self, vector: Sequence[float]) -> list[float]:
        if self._dims is not None and len(vector) != self._dims:
            raise ValueError(f"The index has dims={self._dims}, but 'embed' gave {len(vector)}. Nothing was stored.")
        return list(map(float, vector))
