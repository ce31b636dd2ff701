"""The schema of a class as an outline: it refuses what is plainly wrong, and leaves the rest to the class."""

import re
from typing import Any

import jsonschema_rs
from pydantic import AliasChoices, AliasPath
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaValidator, ValidationError, core_schema

from signoff.model.schemas.keywords import linear_matcher
from signoff.model.schemas.rewriting import Schema, rewrite, without

CONVERTED = "x-signoff-converted"
"""The keyword of a value that is checked after pydantic's conversion."""
_LEFT_TO_CLASS = "x-signoff-left-to-class"
"""Marks a part whose class takes more than the schema says: "value" for any value, "names" for other keys."""

_TYPES: dict[str, core_schema.CoreSchema] = {
    "boolean": core_schema.bool_schema(),
    "integer": core_schema.int_schema(),
    "number": core_schema.float_schema(allow_inf_nan=False),
}
_FORMATS: dict[str, core_schema.CoreSchema] = {
    "date": core_schema.date_schema(),
    "date-time": core_schema.datetime_schema(),
    "duration": core_schema.timedelta_schema(),
    "time": core_schema.time_schema(),
    "uuid": core_schema.uuid_schema(),
}
_LIMITS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "enum", "const")


class MarkingGenerator(GenerateJsonSchema):
    """pydantic's schema, with a mark wherever the class may change a value before it checks it."""

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Schema:
        return _marked(super().function_before_schema(schema))

    def function_wrap_schema(self, schema: core_schema.WrapValidatorFunctionSchema) -> Schema:
        return _marked(super().function_wrap_schema(schema))

    def enum_schema(self, schema: core_schema.EnumSchema) -> Schema:
        return _marked(super().enum_schema(schema), schema.get("missing") is not None)

    def str_schema(self, schema: core_schema.StringSchema) -> Schema:
        made, config = super().str_schema(schema), self._config.config_dict
        tidied = any(
            schema.get(key) or config.get(f"str_{key}") for key in ("strip_whitespace", "to_lower", "to_upper")
        )
        takes_numbers = schema.get("coerce_numbers_to_str") or config.get("coerce_numbers_to_str")
        may_have_flags = isinstance(schema.get("pattern"), re.Pattern)
        return _marked(made, bool(takes_numbers or may_have_flags or (tidied and made.keys() != {"type"})))

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        made, cls = super().model_schema(schema), schema["cls"]
        by_name = cls.model_config.get("validate_by_name") or cls.model_config.get("populate_by_name")
        aliases = [field.validation_alias for field in cls.model_fields.values() if field.validation_alias]
        if self.by_alias and any(by_name or isinstance(alias, AliasChoices | AliasPath) for alias in aliases):
            made.setdefault(_LEFT_TO_CLASS, "names")
        return made


def _marked(schema: Schema, applies: bool = True) -> Schema:
    return {**schema, _LEFT_TO_CLASS: "value"} if applies else schema


def outline(schema: Schema) -> Schema:
    loosened: Schema = rewrite(schema, _loosened)
    return loosened


def _loosened(part: Schema) -> Schema:
    if part.get(_LEFT_TO_CLASS) == "value":
        return {"$defs": part.get("$defs", {})}
    if part.get(_LEFT_TO_CLASS) == "names":
        part = without(part, "required", "additionalProperties")
    if "oneOf" in part:  # With conversions, a value may fit several.
        part["anyOf"] = part.pop("oneOf")
    if part.get("uniqueItems"):  # A set drops what is repeated.
        part = without(part, "uniqueItems", "maxItems")
    if not all(map(linear_matcher, part.get("patternProperties", ()))):
        part = without(part, "patternProperties", "additionalProperties")
    if "pattern" in part and not linear_matcher(part["pattern"]):
        del part["pattern"]
    if str(part.get("type")) in _TYPES or (part.get("type") == "string" and part.get("format") in _FORMATS):
        return {CONVERTED: part}
    return part


class Converted:
    """A number, boolean, date or the like, in any spelling that pydantic takes."""

    def __init__(self, parent_schema: Schema, value: Any, schema_path: list[str | int]) -> None:
        is_text = value["type"] == "string"
        core: Any = _FORMATS[value["format"]] if is_text else _TYPES[value["type"]]
        if step := value.get("multipleOf"):
            core = {**core, "multiple_of": step} if core["type"] == "float" or type(step) is int else core
        self._converter = SchemaValidator(core)
        limits = {} if is_text else {keyword: value[keyword] for keyword in _LIMITS if keyword in value}
        self._limits = jsonschema_rs.validator_for(limits) if limits else None

    def validate(self, instance: Any) -> None:
        try:
            converted = self._converter.validate_python(instance)
        except ValidationError as error:
            raise ValueError(f"{instance!r:.100} is refused. {error.errors()[0]['msg']}") from None
        if self._limits is not None and (fault := next(self._limits.iter_errors(converted), None)):
            raise ValueError(fault.message)
