"""Reading a JSON Schema for what a form needs of it. Whether a value fits is for the inbox to say."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

_MAX_HOPS = 16


class Schema(NamedTuple):
    """One part of a schema, and the document in which its `$ref`s are looked up."""

    rules: Mapping[str, Any]
    root: Mapping[str, Any]
    nullable: bool = False

    @classmethod
    def of(cls, document: Any) -> "Schema":
        root = document if isinstance(document, Mapping) else {}
        return cls(root, root).part(root)

    def part(self, given: Any) -> "Schema":
        """A part of the same document, with references followed and "or null" set apart."""
        rules, nullable = dict(given) if isinstance(given, Mapping) else {}, False
        for _ in range(_MAX_HOPS):
            if "$ref" in rules:
                # A definition's title is the name of a class, which is no label for a field.
                target = {k: v for k, v in self._target(rules.pop("$ref")).items() if k != "title"}
                rules = {**target, **rules}
                continue
            key = next((key for key in ("anyOf", "oneOf", "allOf") if _listed(rules.get(key))), None)
            branches = [branch for branch in rules[key] if branch != {"type": "null"}] if key else []
            if key is None:
                break
            nullable = nullable or len(branches) < len(rules[key])
            if len(branches) != 1 or not isinstance(branches[0], Mapping):
                rules[key] = branches
                break
            del rules[key]
            rules = {**branches[0], **rules}
        return Schema(rules, self.root, nullable or "null" in _listed(rules.get("type")))

    def _target(self, reference: Any) -> Mapping[str, Any]:
        """What a reference within the document points to. Any other says nothing, and is never fetched."""
        head, *steps = unquote(str(reference)).split("/")
        found: Any = self.root if head == "#" else None
        for step in steps:
            found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, Mapping) else None
        return found if isinstance(found, Mapping) else {}

    @property
    def branches(self) -> list["Schema"]:
        return [self.part(branch) for branch in _listed(self.rules.get("anyOf") or self.rules.get("oneOf"))]

    @property
    def types(self) -> set[str]:
        """The JSON types that it names, other than null. A branch that names none counts as "any"."""
        parts = [self] if "type" in self.rules or not self.branches else self.branches
        named = [part.rules.get("type", "object" if part.properties else "any") for part in parts]
        return {str(name) for names in named for name in _listed(names) or [names]} - {"null"}

    @property
    def properties(self) -> Mapping[str, Any]:
        found = self.rules.get("properties")
        return found if isinstance(found, Mapping) else {}

    def child(self, name: str) -> "Schema":
        return self.part(self.properties.get(name, self.rules.get("additionalProperties")))

    def requires(self, name: str) -> bool:
        return name in _listed(self.rules.get("required"))

    @property
    def options(self) -> list[Any]:
        """The only values that it allows, if it lists them."""
        listed = [
            [part.rules["const"]] if "const" in part.rules else _listed(part.rules.get("enum"))
            for part in self.branches or [self]
        ]
        return [option for options in listed for option in options] if all(listed) else []


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []
