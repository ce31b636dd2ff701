"""Copying a JSON Schema with a change to each schema inside it."""

from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]

_BY_NAME = {"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
_DIRECT = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}


def rewrite(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """Apply `change` from the inside out. Data, such as a `default` or a property's name, is left alone."""
    if isinstance(schema, list):
        return [rewrite(item, change) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _DIRECT:
            copy[keyword] = rewrite(value, change)
        elif keyword in _BY_NAME and isinstance(value, dict):
            copy[keyword] = {name: rewrite(part, change) for name, part in value.items()}
    return change(copy)


def without(schema: Schema, *keywords: str) -> Schema:
    return {keyword: value for keyword, value in schema.items() if keyword not in keywords}
