"""Finding whether a document fits a schema, and where it does not."""

import json
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

import jsonschema_rs
from jsonschema_rs import ValidationError, ValidationErrorKind

from signoff.model.schemas.keywords import Format, Pattern, linear_matcher, with_unicode_classes
from signoff.model.schemas.outlines import CONVERTED, Converted, outline
from signoff.model.schemas.rewriting import Schema, rewrite, without

_DRAFTS = ("draft-04/schema", "draft-06/schema", "draft-07/schema", "draft/2019-09/schema", "draft/2020-12/schema")
_NO_FORM = "it fits none of the allowed forms"


class UnusableSchema(ValueError):
    """Nothing can be checked against the schema. The message continues a sentence that names it."""


class MissingReference(UnusableSchema):
    """A `$ref` leads to nothing in the schema itself."""


class Fault(NamedTuple):
    place: str
    """As in `lines.0.amount`; empty for the whole document."""
    cause: str


def require_checkable(schema: Schema) -> None:
    """Raise `UnusableSchema` for a schema that is invalid, or has a pattern that cannot run in linear time."""

    def check_patterns(part: Schema) -> Schema:
        by_key = part.get("patternProperties")
        for pattern in [part.get("pattern"), *(by_key if isinstance(by_key, dict) else ())]:
            if isinstance(pattern, str) and not linear_matcher(pattern):
                raise UnusableSchema(
                    f"has the pattern {pattern!r}, which is invalid or cannot be checked in linear time. Write it "
                    "without look-around and back-references, or check it in a validator of a pydantic model"
                )
        return part

    rewrite(schema, check_patterns)
    _validator(json.dumps(schema, default=_as_number), typed=False, explaining=False)


def first_fault(schema: Schema, document: Any, typed: bool) -> Fault | None:
    text = json.dumps(schema, default=_as_number)
    validator = _validator(text, typed, explaining=False)
    try:
        if validator.is_valid(document):
            return None
        _validator(text, typed, explaining=True).validate(document)
    except ValidationError as error:
        return Fault(".".join(map(str, error.instance_path)), _cause(error))
    except UnusableSchema:  # A `$ref` points into a union, which has moved. Only the explanation is lost.
        pass
    except ValueError as error:  # Nested too deeply, or text that is not Unicode.
        return Fault("", str(error))
    return Fault("", _NO_FORM)


def _as_number(value: Any) -> Any:
    """A bound may be a Decimal. Other objects, as in a `default`, are only descriptions."""
    return float(value) if hasattr(value, "__float__") else str(value)


def _never_fetch(uri: str) -> NoReturn:
    raise LookupError(uri)


@lru_cache(maxsize=128)
def _validator(text: str, typed: bool, explaining: bool) -> jsonschema_rs.Validator:
    schema = json.loads(text)
    schema = rewrite(outline(schema) if typed else schema, _normalized)
    if explaining:
        schema = _explaining(schema)
    try:
        return jsonschema_rs.validator_for(
            schema,
            retriever=_never_fetch,
            pattern_options=jsonschema_rs.RegexOptions(),
            keywords={"pattern": Pattern, "format": Format, CONVERTED: Converted},
        )
    except ValidationError as error:
        if isinstance(error.kind, ValidationErrorKind.Referencing):
            raise MissingReference(f"refers to what it lacks, which signoff never fetches: {error.message}") from None
        raise UnusableSchema(f"is not a valid JSON Schema: {error.message}") from None


def _normalized(part: Schema) -> Schema:
    if "$schema" in part:
        draft = str(part["$schema"]).removesuffix("#").partition("://json-schema.org/")[2]
        part = part if draft in _DRAFTS else without(part, "$schema")
    if isinstance(by_key := part.get("patternProperties"), dict):
        part["patternProperties"] = {with_unicode_classes(pattern): value for pattern, value in by_key.items()}
    return part


def _explaining(root: Schema) -> Any:
    """The same schema, in which a union that fails reports on one branch only.

    jsonschema-rs reports on every branch, which takes exponential time and memory in a recursive union.
    """

    def one_branch(part: Schema) -> Schema:
        for keyword in ("anyOf", "oneOf"):
            if keyword in part:
                branches = part.pop(keyword)
                report: Any = False
                for branch in reversed(branches):
                    report = {"if": _look_of(branch, root), "then": {"allOf": [branch, False]}, "else": report}
                part["allOf"] = [*part.get("allOf", ()), {"if": {keyword: branches}, "else": report}]
        return part

    return rewrite(root, one_branch)


def _look_of(branch: Any, root: Schema) -> Any:
    """What tells at a glance that a value was meant for this branch: its type, and its constant properties."""
    if isinstance(branch, dict) and "$ref" in branch:
        group, _, name = branch["$ref"].removeprefix("#/").partition("/")
        branch = root.get(group, {}).get(name, {})
    if not isinstance(branch, dict):
        return branch
    properties = branch.get("properties", {}).items()
    tags = {name: {"const": part["const"]} for name, part in properties if isinstance(part, dict) and "const" in part}
    return {"properties": tags} | ({"type": branch["type"]} if "type" in branch else {})


def _cause(error: ValidationError) -> str:
    match error.kind:
        case ValidationErrorKind.Type(types):
            return f"{error.instance!r:.100} is not of type {', '.join(map(repr, types))}"
        case ValidationErrorKind.Required(name):
            return f"{name!r} is a required property"
        case ValidationErrorKind.Enum(options):
            return f"{error.instance!r:.100} is not one of {options!r}"
        case ValidationErrorKind.FalseSchema():
            return f"{error.instance!r:.100} fits none of the allowed forms"
    return error.message
