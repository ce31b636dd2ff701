"""A form made from a JSON Schema and a value, and the value read back from it.

A field whose text comes back as it was sent keeps its value itself, so nothing is changed by the round trip.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import jsonschema_rs

from signoff.model.hidden import has_hidden
from signoff.model.language import Phrase
from signoff.model.values import as_json, same_json
from signoff.server.web import parsing
from signoff.server.web.markup import json_text, written
from signoff.server.web.schemas import Schema
from signoff.server.web.values import MISSING, digest, label

MAX_FIELDS = 100
MAX_DEPTH = 4
_LONG_TEXT = 60

_READERS: dict[str, Callable[[str], Any]] = {
    "line": str.strip,
    "text": str.strip,
    "integer": parsing.integer,
    "number": parsing.number,
    "decimal": parsing.decimal,
    "date": parsing.day,
    "lines": parsing.lines,
    "json": parsing.json_value,
}
_BLANKS: dict[str, Callable[[], Any]] = {"line": str, "text": str, "lines": list}
_BOUNDS = {
    "minimum": Phrase("At least {n}."),
    "maximum": Phrase("At most {n}."),
    "exclusiveMinimum": Phrase("More than {n}."),
    "exclusiveMaximum": Phrase("Less than {n}."),
    "minLength": Phrase("Length: at least {n}."),
    "maxLength": Phrase("Length: at most {n}."),
}


@dataclass
class Field:
    """One control, or a group of them. `kind` is "group", "choice" or the name of a reader."""

    name: str
    label: str
    kind: str
    schema: Schema
    value: Any
    required: bool
    options: list[Any] = field(default_factory=list)
    children: dict[Any, "Field"] = field(default_factory=dict)
    start: str = ""
    """The text that the form first showed. A choice's text is the number of its option."""
    text: str = ""
    error: Phrase | None = None

    @property
    def optional(self) -> bool:
        return self.schema.nullable or (not self.required and self.value is MISSING)

    @property
    def bounds(self) -> dict[str, Phrase]:
        rules = self.schema.rules
        return {key: Phrase(say.text, n=rules[key]) for key, say in _BOUNDS.items() if _is_number(rules.get(key))}

    def controls(self) -> Iterator["Field"]:
        if self.kind != "group":
            yield self
        for child in self.children.values():
            yield from child.controls()

    def fill(self, posted: Mapping[str, str]) -> None:
        """Take what was typed. A control that was left alone follows the value, which may have changed since."""
        first_shown = posted.get(f"{self.name}.starts", "").split()
        for control in self.controls():
            text = parsing.newlines(posted.get(control.name, control.start))
            control.text = control.start if digest([control.name, text]) in first_shown else text

    @property
    def starts(self) -> str:
        """What a form sends back as `NAME.starts`, to tell the texts that it began with from those typed."""
        return " ".join(digest([control.name, control.start]) for control in self.controls())

    @property
    def touched(self) -> bool:
        return any(control.text != control.start for control in self.controls())

    @property
    def refused(self) -> bool:
        return any(control.error for control in self.controls())

    def read(self) -> Any:
        """The value that the form now holds, or `MISSING`. Each control that cannot be read gets an `error`."""
        if not self.touched and self.value is not MISSING:
            return self.value
        blank = not any(control.text.strip() for control in self.controls())
        if self.optional and (blank or (self.kind == "group" and not self.touched)):
            return MISSING if self.value is MISSING and not self.required and not self.start else self._nothing()
        if self.kind == "group":
            return {key: value for key, child in self.children.items() if (value := child.read()) is not MISSING}
        try:
            return self._checked(self._parsed(blank))
        except parsing.Mistyped as mistake:
            self.error = mistake.args[0]
            return self.value

    def _nothing(self) -> Any:
        """What an emptied field means: null if it may be, else an empty text or list, else its default."""
        return None if self.schema.nullable else _BLANKS.get(self.kind, lambda: MISSING)()

    def _parsed(self, blank: bool) -> Any:
        if self.kind == "choice":
            if self.text not in map(str, range(len(self.options))):
                raise parsing.Mistyped(Phrase("Choose one."))
            return self.options[int(self.text)]
        if blank and (self.kind not in _BLANKS or (self.value is MISSING and self.kind != "lines")):
            raise parsing.Mistyped(Phrase("Fill this in."))
        return _READERS[self.kind](self.text)

    def _checked(self, value: Any) -> Any:
        measured = Decimal(value) if self.kind == "decimal" else value
        for key, phrase in self.bounds.items():
            bound = Decimal(str(phrase.gaps["n"])) if self.kind == "decimal" else phrase.gaps["n"]
            if not jsonschema_rs.is_valid({key: bound}, measured):
                raise parsing.Mistyped(phrase)
        if self.value is MISSING:
            return value
        equal = value == self.value if self.kind == "number" else same_json(as_json(value), as_json(self.value))
        return self.value if equal else value


def form(name: str, schema: Schema, value: Any = MISSING) -> Field:
    """The form that edits `value`, or with none asks for one and offers the schema's defaults."""
    return _Builder(defaults=value is MISSING).field(name, "", schema, value, required=True, depth=0)


class _Builder:
    def __init__(self, defaults: bool) -> None:
        self._defaults, self._room = defaults, MAX_FIELDS

    def field(self, name: str, title: str, schema: Schema, value: Any, required: bool, depth: int) -> Field:
        shown = schema.rules.get("default", MISSING) if value is MISSING and self._defaults else value
        keys = _keys(schema, value, depth)
        if 0 < len(keys) <= self._room and depth < MAX_DEPTH:
            self._room -= len(keys)
            group = Field(name, title, "group", schema, value, required)
            for position, key in enumerate(keys):
                part = schema.child(key)
                held = value.get(key, MISSING) if isinstance(value, Mapping) else MISSING
                group.children[key] = self.field(
                    f"{name}.{position}", _title(key, part), part, held, schema.requires(key), depth + 1
                )
            return group
        shown = shown if shown is MISSING else as_json(shown)
        kind, options = _control(schema, shown)
        text = _text(kind, options, shown, schema.nullable)
        return Field(name, title, kind, schema, value, required, options, start=text, text=text)


def _title(key: str, schema: Schema) -> str:
    """The author's title, unless it is only the key in capitals, as pydantic's are."""
    title = str(schema.rules.get("title", key))
    return label(key) if title.lower().replace(" ", "_") == key.lower() else title


def _keys(schema: Schema, value: Any, depth: int) -> list[str]:
    """The fields of a value that suits a group of controls; none for any other."""
    if schema.types - {"object", "any"} or schema.branches or schema.options:
        return []
    if value is MISSING or value is None:
        return list(schema.properties)
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        return []
    if depth and schema.types == {"object"} and not schema.properties:
        return []  # Its keys are free, and only JSON lets people add one.
    return list({**value, **schema.properties})


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_line(value: Any) -> bool:
    return isinstance(value, str) and "\n" not in value and not has_hidden(value)


def _control(schema: Schema, shown: Any) -> tuple[str, list[Any]]:
    """The kind of control for a JSON value, and its options. JSON serves wherever no other can hold the value."""
    absent, types = shown is MISSING or shown is None, schema.types
    if types == {"any"} and not absent:
        types = {
            {bool: "boolean", int: "number", float: "number", str: "string", list: "array"}.get(type(shown), "any")
        }
    if options := schema.options or ([True, False] if types == {"boolean"} else []):
        return "choice", options if absent or any(same_json(shown, as_json(o)) for o in options) else [*options, shown]
    if types and types <= {"integer", "number"} and (absent or _is_number(shown)):
        return "integer" if types == {"integer"} else "number", []
    if types == {"string", "number"} and _spells_number(shown if not absent else "0"):
        return "decimal", []
    if types == {"string"} and (absent or (isinstance(shown, str) and not has_hidden(shown))):
        if schema.rules.get("format") == "date" and (absent or _is_line(shown)):
            return "date", []
        return "line" if absent or (_is_line(shown) and len(shown) <= _LONG_TEXT) else "text", []
    return "lines" if types == {"array"} and _suits_lines(schema, [] if absent else shown) else "json", []


def _spells_number(shown: Any) -> bool:
    try:
        return parsing.decimal(str(shown)) == str(shown)
    except parsing.Mistyped:
        return False


def _suits_lines(schema: Schema, items: Any) -> bool:
    if not isinstance(items, list) or not all(_is_line(item) and item and item == item.strip() for item in items):
        return False
    types = schema.part(schema.rules.get("items")).types
    return types == {"string"} or (types == {"any"} and bool(items))


def _text(kind: str, options: list[Any], shown: Any, nullable: bool) -> str:
    if shown is MISSING or (shown is None and (kind != "json" or nullable)):
        return ""
    if kind == "choice":
        return str(next(n for n, option in enumerate(options) if same_json(as_json(option), shown)))
    if kind == "json":
        return json_text(shown)
    return "\n".join(shown) if kind == "lines" else parsing.newlines(written(shown))
