"""Which control holds a value, the text that it starts with, and the value that its text stands for."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from signoff.model.hidden import has_hidden
from signoff.model.language import Phrase
from signoff.model.values import as_json, same_json
from signoff.server.web import amounts, dates, parsing
from signoff.server.web.markup import json_text
from signoff.server.web.schemas import Schema
from signoff.server.web.values import MISSING, figure

_AMOUNTS: dict[str, Callable[[str, amounts.Units], Any]] = {
    "integer": amounts.integer,
    "number": amounts.number,
    "decimal": amounts.decimal,
}
_READERS: dict[str, Callable[[str, Any], Any]] = {
    "line": parsing.prose,
    "text": parsing.prose,
    "date": lambda text, _: dates.day(text),
    "time": dates.clock,
    "date-time": dates.moment,
    "lines": lambda text, _: parsing.lines(text),
    "json": lambda text, _: parsing.json_value(text),
}
_DATE_INPUTS = {"date": "date", "time": "time", "date-time": "datetime-local"}
_ONE_LINE = ("email", "uri", "uuid", "password")
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array"}
_DIGITS = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)


class Control(NamedTuple):
    """`kind` is "choice", "choices", or the name of a reader. A choice's text is the number of its option."""

    kind: str
    options: tuple[Any, ...] = ()

    def text(self, shown: Any, key: str, nullable: bool) -> str:
        """The text for a JSON value, of the field named `key`."""
        if shown is MISSING or (shown is None and (self.kind != "json" or nullable)):
            return ""
        if self.kind in ("choice", "choices"):
            chosen = shown if self.kind == "choices" and isinstance(shown, list) else [shown]
            return " ".join(str(n) for n, option in enumerate(self.options) if _is_among(option, chosen))
        if self.kind == "lines" and isinstance(shown, list):
            return "\n".join(map(str, shown))
        if self.kind == "json":
            return json_text(shown)
        if self.kind in _AMOUNTS:
            return amounts.unambiguous(parsing.as_sent(figure(shown, key)))
        return dates.for_input(str(shown)) if self.kind in _DATE_INPUTS else parsing.as_sent(figure(shown, key))

    def read(self, text: str, shown: Any, units: amounts.Units) -> Any:
        """The value of a text that takes the place of the JSON value `shown`."""
        if self.kind in _AMOUNTS:
            return _AMOUNTS[self.kind](text, units)
        if self.kind in _READERS:
            return _READERS[self.kind](text, shown)
        if self.kind == "choices":
            chosen = [option for n, option in enumerate(self.options) if str(n) in text.split()]
            kept = [item for item in shown if _is_among(item, chosen)] if isinstance(shown, list) else []
            return kept + [option for option in chosen if not _is_among(option, kept)]
        if text not in map(str, range(len(self.options))):
            raise parsing.Mistyped(Phrase("Choose one."))
        return self.options[int(text)]

    def attributes(self, text: str, schema: Schema) -> dict[str, str]:
        """For an `<input>`: a date picker unless that would lose the text, and a phone's keyboard."""
        if self.kind in _DATE_INPUTS and (not text or (dates.kind_of(text) == self.kind and not dates.zone_of(text))):
            return {"type": _DATE_INPUTS[self.kind], **({"step": "1"} if text.count(":") > 1 else {})}
        lowest = schema.rules.get("minimum", schema.rules.get("exclusiveMinimum"))
        # A phone's number pad has no minus.
        if self.kind in _AMOUNTS and not text.startswith("-") and not (is_number(lowest) and lowest < 0):
            return {"inputmode": "numeric" if self.kind == "integer" else "decimal"}
        mode = {"email": "email", "uri": "url"}.get(str(schema.rules.get("format")))
        return {"inputmode": mode} if mode else {}


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_among(value: Any, others: Any) -> bool:
    return any(same_json(as_json(value), as_json(other)) for other in others)


def _is_line(value: Any) -> bool:
    return isinstance(value, str) and "\n" not in value and not has_hidden(value)


def control_for(schema: Schema, shown: Any) -> Control:
    """The control for a JSON value. JSON serves wherever no other can hold the value."""
    absent, types = shown is MISSING or shown is None, schema.types
    if types == {"any"} and not absent:
        types = {_TYPES.get(type(shown), "any")}
    if options := schema.options or ([True, False] if types == {"boolean"} else []):
        return Control("choice", (*options,) if absent or _is_among(shown, options) else (*options, shown))
    if types and types <= {"integer", "number"} and (absent or is_number(shown)):
        return Control("integer" if types == {"integer"} else "number")
    if types == {"string", "number"} and (absent or _DIGITS.fullmatch(str(shown))):
        return Control("decimal")
    if isinstance(shown, str) or (types == {"string"} and absent):
        return Control(_text_kind(str(schema.rules.get("format", "")), "" if absent else shown))
    if types == {"array"} and (absent or isinstance(shown, list)):
        return _list_control(schema.part(schema.rules.get("items")), [] if absent else shown)
    return Control("json")


def _text_kind(format: str, shown: str) -> str:
    """Free text gets a text area however short it is, since an input would flatten a paste."""
    if format in _DATE_INPUTS and not shown:
        return format
    if (kind := dates.kind_of(shown)) and format in ("", kind):
        return kind
    return "line" if format in _ONE_LINE and _is_line(shown) else "text"


def _list_control(schema: Schema, items: list[Any]) -> Control:
    if schema.options and all(_is_among(item, schema.options) for item in items):
        return Control("choices", tuple(schema.options))
    are_texts = schema.types == {"string"} or (schema.types == {"any"} and bool(items))
    return Control("lines" if are_texts and all(_is_line(i) and i and i == i.strip() for i in items) else "json")
