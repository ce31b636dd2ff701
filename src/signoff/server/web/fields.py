"""The fields of a form: what was typed into them, the value that they hold, and what is wrong with it.

A field whose text comes back as it was sent keeps its value itself, so nothing is changed by the round trip.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, ClassVar

import jsonschema_rs

from signoff.model.hidden import has_hidden
from signoff.model.language import Phrase
from signoff.model.values import as_json, same_json
from signoff.server.web import dates, parsing
from signoff.server.web.amounts import Units
from signoff.server.web.controls import Control, is_number
from signoff.server.web.schemas import Schema
from signoff.server.web.values import MISSING, digest

MAX_ROWS = 100
_BLANKS: dict[str, Callable[[], Any]] = {"line": str, "text": str, "lines": list, "choices": list}
_BOUNDS = {
    "minimum": Phrase("At least {n}."),
    "maximum": Phrase("At most {n}."),
    "exclusiveMinimum": Phrase("More than {n}."),
    "exclusiveMaximum": Phrase("Less than {n}."),
    "minLength": Phrase("Length: at least {n}."),
    "maxLength": Phrase("Length: at most {n}."),
}
_CURRENCY_KEY = re.compile(r"(.*_)?(currency|ccy)(_?code)?|币种|货币", re.IGNORECASE)
_UNIT_KEY = re.compile(r"(.*_)?units?|单位", re.IGNORECASE)


@dataclass
class Field:
    """A part of a form: an `Input`, a `Group` or a `Table`. `name` is the form's, and `key` is the value's."""

    shape: ClassVar[str]
    name: str
    key: str
    label: str
    schema: Schema
    value: Any
    required: bool
    children: dict[str, "Field"] = field(default_factory=dict, kw_only=True)
    error: Phrase | None = field(default=None, kw_only=True)

    @property
    def optional(self) -> bool:
        return self.schema.nullable or (not self.required and self.value is MISSING)

    def fields(self) -> Iterator["Field"]:
        yield self
        for child in self.children.values():
            yield from child.fields()

    @property
    def starts(self) -> str:
        """What a form sends back as `NAME.starts`, to tell the texts that it began with from those typed."""
        return " ".join(digest([each.name, each.start]) for each in self.fields() if isinstance(each, Input))

    @property
    def touched(self) -> bool:
        return any(child.touched for child in self.children.values())

    @property
    def refused(self) -> bool:
        return any(each.error for each in self.fields())

    def fill(self, posted: Mapping[str, str], starts: Sequence[str] | None = None) -> None:
        """Take what was typed. An input that was left alone follows the value, which may have changed since."""
        starts = posted.get(f"{self.name}.starts", "").split() if starts is None else starts
        self._fill(posted, starts)

    def _fill(self, posted: Mapping[str, str], starts: Sequence[str]) -> None:
        for child in self.children.values():
            child.fill(posted, starts)

    def hold(self, value: Any) -> None:
        """Show a JSON value as if it had been typed."""
        raise NotImplementedError

    def read(self, units: Units) -> Any:
        """The value that it now holds, or `MISSING`. Each input that cannot be read gets an `error`."""
        raise NotImplementedError

    def mark(self, path: str, error: Phrase) -> None:
        """Put `error` at the field nearest to a path such as `lines.0.amount`."""
        for key, child in self._parts().items():
            if f"{path}.".startswith(f"{key}."):
                child.mark(path[len(key) + 1 :], error)
                return
        self.error = self.error or error

    def _parts(self) -> Mapping[str, "Field"]:
        return self.children

    def _unset(self) -> Any:
        return MISSING if self.value is MISSING and not self.required else None


def typed_into(name: str, posted: Mapping[str, str]) -> list[str]:
    """The texts that were changed in a form which can no longer be built, as its value is gone."""
    starts, inputs = posted.get(f"{name}.starts", "").split(), re.compile(rf"{re.escape(name)}(\.\d+)*")
    texts = {key: parsing.newlines(text) for key, text in posted.items() if inputs.fullmatch(key)}
    return [text for key, text in texts.items() if text.strip() and digest([key, text]) not in starts]


@dataclass
class Input(Field):
    shape = "input"
    control: Control
    start: str
    """The text that the form first showed."""
    text: str

    @property
    def kind(self) -> str:
        return self.control.kind

    @property
    def touched(self) -> bool:
        return self.text != self.start

    @property
    def bounds(self) -> dict[str, Phrase]:
        rules = self.schema.rules
        return {key: Phrase(say.text, n=rules[key]) for key, say in _BOUNDS.items() if is_number(rules.get(key))}

    @property
    def zone(self) -> str:
        return dates.zone_of(self._shown).replace("Z", "+00:00") if self.kind in ("time", "date-time") else ""

    @property
    def hides_characters(self) -> bool:
        return self.kind == "text" and has_hidden(self.text)

    @property
    def _shown(self) -> Any:
        return self.schema.rules.get("default") if self.value is MISSING else as_json(self.value)

    def _fill(self, posted: Mapping[str, str], starts: Sequence[str]) -> None:
        text = parsing.newlines(posted.get(self.name, self.start))
        if self.kind == "choices" and self.name in posted:
            text = " ".join(str(n) for n in range(len(self.control.options)) if f"{self.name}.{n}" in posted)
        self.text = self.start if digest([self.name, text]) in starts else text

    def hold(self, value: Any) -> None:
        if self.schema.rules.get("format") != "password":
            self.text = self.control.text(value, self.key, self.schema.nullable)

    def read(self, units: Units) -> Any:
        if not self.touched and self.value is not MISSING:
            return self.value
        blank = not self.text.strip()
        if self.optional and blank:
            if self._unset() is MISSING and not self.start:
                return MISSING
            return None if self.schema.nullable else _BLANKS.get(self.kind, lambda: MISSING)()
        try:
            may_be_blank = _BLANKS.get(self.kind) is list or (self.kind in _BLANKS and self.value is not MISSING)
            if blank and not may_be_blank and self.kind != "choice":
                raise parsing.Mistyped(Phrase("Fill this in."))
            words = re.sub("(?<=[a-z])(?=[A-Z])", " ", self.key)
            own = f"{words} {self.label} {self.schema.rules.get('description', '')} {units.own}"
            return self._checked(self.control.read(self.text, self._shown, units._replace(own=own)))
        except parsing.Mistyped as mistake:
            self.error = mistake.args[0]
            return self.value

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


@dataclass
class Group(Field):
    """The fields of an object."""

    shape = "group"

    def hold(self, value: Any) -> None:
        for key, child in self.children.items():
            if isinstance(value, Mapping) and key in value:
                child.hold(value[key])

    def read(self, units: Units) -> Any:
        if not self.touched and (self.value is not MISSING or self.optional):
            return self._unset() if self.value is MISSING else self.value
        if self.optional and not any(each.text.strip() for each in self.fields() if isinstance(each, Input)):
            return self._unset() if self.schema.nullable else MISSING
        units = units._replace(own=self._said(_UNIT_KEY), currency=self._said(_CURRENCY_KEY) or units.currency)
        return {key: value for key, child in self.children.items() if (value := child.read(units)) is not MISSING}

    def _said(self, keys: re.Pattern[str]) -> str:
        """The texts that the inputs with such keys now hold."""
        inputs = (child for key, child in self.children.items() if isinstance(child, Input) and keys.fullmatch(key))
        return " ".join(value for child in inputs if isinstance(value := child.read(Units()), str))


@dataclass
class Table(Field):
    """A list, with a row for each item and an empty one for a new item."""

    shape = "table"
    new_row: Callable[[int], Field]
    removed: set[str] = field(default_factory=set)

    @property
    def touched(self) -> bool:
        return bool(self.removed) or super().touched

    @property
    def columns(self) -> dict[str, Field]:
        return self.children["0"].children

    def grow(self, rows: int = 0) -> None:
        """Have at least this many rows, of which the last is empty."""
        while len(self.children) < MAX_ROWS:
            last = self.children.get(str(len(self.children) - 1))
            if len(self.children) >= rows and last is not None and last.value is MISSING and not last.touched:
                return
            self.children[str(len(self.children))] = self.new_row(len(self.children))

    def _fill(self, posted: Mapping[str, str], starts: Sequence[str]) -> None:
        self.grow(sum(f"{self.name}.{n}.row" in posted for n in range(MAX_ROWS)))
        super()._fill(posted, starts)
        self.removed = {key for key, row in self.children.items() if f"{row.name}.remove" in posted}
        self.grow()

    def hold(self, value: Any) -> None:
        items = value if isinstance(value, list) else []
        self.grow(len(items))
        for row, item in zip(self.children.values(), items, strict=False):
            row.hold(item)
        self.removed = {key for key, row in list(self.children.items())[len(items) :] if row.value is not MISSING}
        self.grow()

    def _parts(self) -> Mapping[str, Field]:
        kept = (row for key, row in self.children.items() if key not in self.removed)
        return {str(n): row for n, row in enumerate(row for row in kept if row.touched or row.value is not MISSING)}

    def read(self, units: Units) -> Any:
        if not self.touched and (self.value is not MISSING or self.optional):
            return self._unset() if self.value is MISSING else self.value
        return [item for row in self._parts().values() if (item := row.read(units)) is not MISSING]
