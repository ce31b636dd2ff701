"""A form made from a JSON Schema and a value. `fields` reads it back, and `controls.html` shows it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from signoff.model.edits import schema_like
from signoff.model.language import Phrase
from signoff.model.schemas.validation import UnusableSchema, first_fault
from signoff.model.values import as_json
from signoff.server.web.controls import control_for
from signoff.server.web.fields import MAX_ROWS, Field, Group, Input, Table
from signoff.server.web.schemas import Schema
from signoff.server.web.values import MISSING, label

MAX_FIELDS = 200
MAX_DEPTH = 4


def form(name: str, schema: Schema, value: Any = MISSING) -> Field:
    """The form that edits `value`, or with none asks for one and offers the schema's defaults."""
    return _Builder(defaults=value is MISSING).field(name, "", schema, value, required=True, depth=0)


class Fault(NamedTuple):
    """What is wrong with a value, for a place that does not show its form."""

    place: str
    """The labels that lead to the field, and the number of its row. Empty for the whole."""
    words: Phrase


def faults_in(schema: Any, faults: Iterable[Sequence[str]]) -> list[Fault]:
    """A refusal's paths and messages, in the words of the form for this JSON Schema."""
    return [Fault(" › ".join(_labels(Schema.of(schema), path)), _not_accepted(message)) for path, message in faults]


def _labels(schema: Schema, path: str) -> Iterator[str]:
    for key in filter(None, path.split(".")):
        if schema.branches:
            return  # A union is one field, and the rest of the path names its members' classes.
        if key.isdecimal() and "object" not in schema.types:
            schema = schema.part(schema.rules.get("items"))
            yield str(int(key) + 1)
        else:
            schema = schema.child(key)
            yield _title(key, schema)


def _not_accepted(message: str) -> Phrase:
    return Phrase("Not accepted: {reason}", reason=message.removeprefix("Value error, "))


def mark_fault(field: Field, path: str, message: str) -> None:
    """Put the words of a schema or a validator at the field that they are about."""
    field.mark(path, _not_accepted(message))


def mark_misfit(field: Field, value: Any, typed: bool) -> None:
    """After a refusal, mark the field in which `value` does not fit the form's schema, if there is one."""
    definitions = {key: part for key, part in field.schema.root.items() if key in ("$defs", "definitions")}
    try:
        fault = first_fault({**definitions, **field.schema.rules}, as_json(value), typed)
    except UnusableSchema:
        return  # The refusal itself says so.
    if fault is not None:
        mark_fault(field, fault.place, fault.cause)


class _Builder:
    def __init__(self, defaults: bool) -> None:
        self._defaults, self._room = defaults, MAX_FIELDS

    def field(self, name: str, key: str, schema: Schema, value: Any, required: bool, depth: int) -> Field:
        basics = (name, key, _title(key, schema), schema, value, required)
        keys = _keys(schema, value, depth)
        if 0 < len(keys) <= self._room and depth < MAX_DEPTH:
            self._room -= len(keys)
            group, held = Group(*basics), value if isinstance(value, Mapping) else {}
            for n, part in enumerate(keys):
                group.children[part] = self.field(
                    f"{name}.{n}", part, schema.child(part), held.get(part, MISSING), schema.requires(part), depth + 1
                )
            return group
        shown = schema.rules.get("default", MISSING) if value is MISSING and self._defaults else value
        shown = shown if shown is MISSING else as_json(shown)
        control = control_for(schema, shown)
        if control.kind == "json" and (row := self._row_schema(schema, shown, depth)):
            table = Table(*basics, lambda n: self._new_row(f"{name}.{n}", row, depth))
            for n, item in enumerate(shown if isinstance(shown, list) else []):
                table.children[str(n)] = self.field(f"{name}.{n}", "", row, item, True, depth + 1)
            table.grow()
            return table
        text = control.text(shown, key, schema.nullable)
        return Input(*basics, control, text, text)

    def _new_row(self, name: str, schema: Schema, depth: int) -> Field:
        return _Builder(self._defaults).field(name, "", schema, MISSING, False, depth + 1)

    def _row_schema(self, schema: Schema, shown: Any, depth: int) -> Schema | None:
        """What a list's items are like, if they suit a table: texts, numbers, or objects with the same fields."""
        items = [] if shown is MISSING or shown is None else shown
        if not isinstance(items, list) or schema.types - {"array", "any"} or depth + 1 >= MAX_DEPTH:
            return None
        row = schema.part(schema.rules.get("items"))
        if items and not row.properties and row.types <= {"any", "object"}:
            row = Schema.of(schema_like(items[0]))
        if row.nullable or len(items) >= MAX_ROWS or (len(items) + 1) * len(row.properties or "1") > self._room:
            return None
        if row.properties:
            is_even = all(isinstance(item, dict) and item.keys() <= row.properties.keys() for item in items)
            return row if is_even and _keys(row, MISSING, depth + 1) else None
        return None if any(control_for(row, item).kind == "json" for item in [MISSING, *items]) else row


def _title(key: str, schema: Schema) -> str:
    """The author's title, unless it is only the key in capitals, as pydantic's are."""
    title = str(schema.rules.get("title", key)) if key else ""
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
