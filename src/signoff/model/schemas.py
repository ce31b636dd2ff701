"""Checking an answer or an edit against a JSON Schema."""

import json
from typing import Any

from signoff.errors import STILL_OPEN, InvalidAnswer


def check_schema(schema: dict[str, Any], document: Any, what: str) -> None:
    """Refuse a JSON document that does not fit. A `$ref` to another document is never fetched."""
    from jsonschema import Draft202012Validator, FormatChecker
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        json.dumps(document, allow_nan=False)
    except ValueError:
        # NaN compares as neither too small nor too large, so it would slip through any bound.
        raise InvalidAnswer(f"{what}: NaN and infinity are not numbers in JSON. {STILL_OPEN}") from None
    validator = validator_for(schema, default=Draft202012Validator)
    formats = FormatChecker(["date", "uuid"])
    try:
        error = best_match(validator(schema, registry=Registry(), format_checker=formats).iter_errors(document))
    except Unresolvable as missing:
        raise InvalidAnswer(
            f"The question's schema refers to {missing.ref!r}, which signoff never fetches. {STILL_OPEN} "
            "Cancel the thread and ask with a schema that is complete in itself."
        ) from None
    if error is not None:
        place = ".".join(map(str, error.absolute_path))
        raise InvalidAnswer(f"{what}{f' at {place!r}' if place else ''}: {error.message:.300}. {STILL_OPEN}")
