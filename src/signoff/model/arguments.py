"""An approval's arguments: how they are shown, what an edit must fit, and how an edit becomes values again."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from signoff.model.edits import json_key, schema_like, typed_like
from signoff.model.values import as_json, same_json


class ToolInput(NamedTuple):
    """For the arguments of a tool, which are shown as its validators leave them."""

    proposed: dict[str, Any]
    """As the model wrote them."""


class Arguments(NamedTuple):
    exact: Any
    """What runs if nobody edits it."""
    shown: dict[str, Any]
    schema: Callable[[], dict[str, Any]]
    parse: Callable[[dict[str, Any]], Any]
    """Turns an edit that fits the schema into what runs. It refuses by raising."""
    tool: ToolInput | None = None
    typed: bool = False
    """Whether the schema describes a class, which `parse` checks an edit against."""


def _is_model(value: Any) -> bool:
    return hasattr(type(value), "model_json_schema")


def _fields_of(model: Any, editable: bool = True) -> Any:
    """A model as JSON, with the fields of subclasses. What it computes is left out where an edit would outdate it."""
    return as_json(model, serialize_as_any=True, round_trip=editable)


def arguments_of(args: Any, editable: bool) -> Arguments:
    if _is_model(args):
        shown = _fields_of(args, editable)
        return Arguments(args, shown, lambda: _model_schema(args), lambda edit: _edited_model(args, edit), typed=True)
    if args is not None and not (isinstance(args, Mapping) and all(isinstance(name, str) for name in args)):
        raise TypeError(
            f"approve() takes its args as a mapping of names to values, or a pydantic model, not {args!r:.100}."
        )
    plain = dict(args or {})
    return Arguments(plain, plain, lambda: schema_like(plain), lambda edit: typed_like(plain, edit))


def _model_schema(model: Any) -> dict[str, Any]:
    from signoff.model.schemas.outlines import MarkingGenerator

    schema: dict[str, Any] = model.model_json_schema(by_alias=False, schema_generator=MarkingGenerator)
    return {"additionalProperties": False, **schema}


def _edited_model(model: Any, edit: dict[str, Any]) -> Any:
    """Fields that were not touched keep their values, which JSON may have masked or left out."""
    cls, shown, own = type(model), _fields_of(model), dict(model)
    if model.model_config.get("extra") != "allow" and (unknown := edit.keys() - shown.keys() - cls.model_fields.keys()):
        raise ValueError(f"{cls.__name__} has no field {min(unknown)!r}.")
    given = {key: _edited_at(key, own.get(key), shown[key], new) if key in shown else new for key, new in edit.items()}
    given = {name: value for name, value in own.items() if name not in shown} | given
    validated = partial(cls.model_validate, strict=False, by_alias=False, by_name=True)
    edited = validated(given)
    after = dict(edited)
    moved = [name for name in own if name in given and given[name] is own[name] and after[name] != own[name]]
    if not moved:
        return edited
    # A validator that converts has now run twice on these. One that derives a field from the edit gives another value.
    twice = dict(validated(own))
    return edited.model_copy(update={name: own[name] for name in moved if after[name] == twice[name]})


def _edited_at(place: str | int, value: Any, shown: Any, edit: Any) -> Any:
    """`_edited`, with the part's place at the start of the path of each fault."""
    from pydantic_core import InitErrorDetails, PydanticCustomError, ValidationError

    try:
        return _edited(value, shown, edit)
    except ValidationError as error:
        faults = [
            InitErrorDetails(type=PydanticCustomError(e["type"], e["msg"]), loc=(place, *e["loc"]), input=e["input"])
            for e in error.errors()
        ]
        raise ValidationError.from_exception_data(error.title, faults) from None


def _edited(value: Any, shown: Any, edit: Any) -> Any:
    """One part of a model after an edit, with the parts inside it that were not touched."""
    if same_json(shown, edit):
        return value
    if type(shown) is type(edit) is dict:
        if _is_model(value):
            return _edited_model(value, edit)
        if isinstance(value, dict) and value.keys() == shown.keys():
            return {k: _edited_at(k, value[k], shown[k], new) if k in shown else new for k, new in edit.items()}
    if type(shown) is type(edit) is list and isinstance(value, list | tuple) and len(value) == len(shown):
        if len(shown) == len(edit):
            return list(map(_edited_at, range(len(edit)), value, shown, edit))
        originals = dict(zip(map(json_key, reversed(shown)), reversed(value), strict=True))
        return [originals.get(json_key(item), item) for item in edit]
    return edit
