"""Checking an answer or an edit against a JSON Schema, in linear time. The libraries are loaded on first use."""

import json
from typing import Any

from signoff.errors import STILL_OPEN, InvalidAnswer


def check_schema(schema: dict[str, Any], document: Any, what: str, *, typed: bool = False) -> None:
    """Refuse a JSON document that does not fit. A `$ref` to another document is never fetched.

    `typed` says that the schema describes a class, which checks the document again. What pydantic would convert, or
    what only the class can judge, then passes.
    """
    from signoff.model.schemas.validation import UnusableSchema, first_fault

    try:
        text = json.dumps(document, allow_nan=False)
    except ValueError:
        # NaN compares as neither too small nor too large, so it would slip through any bound.
        raise InvalidAnswer(f"{what}: NaN and infinity are not numbers in JSON. {STILL_OPEN}") from None
    try:
        fault = first_fault(schema, json.loads(text), typed)
    except UnusableSchema as error:
        raise InvalidAnswer(
            f"The question's schema {error}. {STILL_OPEN} "
            "Cancel the thread and ask with a schema that is valid and complete in itself."
        ) from None
    if fault is not None:
        raise InvalidAnswer(f"{what}{f' at {fault.place!r}' if fault.place else ''}: {fault.cause:.300}. {STILL_OPEN}")
