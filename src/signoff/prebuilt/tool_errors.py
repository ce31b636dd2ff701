"""Which errors of a tool go back to the model, and in what words."""

from collections.abc import Callable, Sequence
from types import UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

from langchain_core.tools import ToolException
from pydantic import ValidationError
from pydantic.v1 import ValidationError as ValidationErrorV1

from signoff.graph.signatures import annotations_of, signature_of

INVALID_ARGUMENTS = (ValidationError, ValidationErrorV1)
ErrorHandling = bool | str | Callable[..., str] | type[Exception] | tuple[type[Exception], ...]


class ToolInvocationError(ToolException):
    """The model's arguments do not fit the tool's schema."""

    def __init__(
        self,
        tool_name: str,
        source: ValidationError | ValidationErrorV1,
        tool_kwargs: dict[str, Any],
        filtered_errors: Sequence[Any] | None = None,
    ) -> None:
        self.tool_name, self.source, self.tool_kwargs = tool_name, source, tool_kwargs
        self.filtered_errors = filtered_errors
        self.message = (
            f"Error invoking tool {tool_name!r} with kwargs {tool_kwargs} with error:\n "
            f"{faults_in(source.errors() if filtered_errors is None else filtered_errors)}\n "
            "Please fix the error and try again."
        )
        super().__init__(self.message)


def faults_in(errors: Sequence[Any]) -> str:
    """Pydantic's findings without its echo of the input, which may hold the state."""
    return "\n".join(": ".join(filter(None, [".".join(map(str, each["loc"])), each["msg"]])) for each in errors)


def invalid_arguments_only(error: ToolInvocationError) -> str:
    """The default: the model hears of its own mistakes, and a tool's failure fails the node."""
    return error.message


class Handling(NamedTuple):
    caught: tuple[type[Exception], ...]
    describe: Callable[[Exception], str]


def _in_general(error: Exception) -> str:
    return f"Error: {error!r}\n Please fix your mistakes."


def _annotated_errors(handler: Callable[..., str]) -> tuple[Any, ...]:
    """The classes that a handler's first parameter is annotated with."""
    first = next(iter(signature_of(handler).parameters.values()), None)
    if first is None or first.annotation is first.empty:
        return (Exception,)
    hint = annotations_of(handler).get(first.name, first.annotation)
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def handling_of(given: ErrorHandling) -> Handling:
    """Read `handle_tool_errors`."""
    if isinstance(given, bool | None):
        return Handling((Exception,) if given else (), _in_general)
    if isinstance(given, str):
        return Handling((Exception,) if given else (), lambda _: given)
    if callable(given) and not isinstance(given, type):
        handling = Handling(_annotated_errors(given), given)
    else:
        handling = Handling(given if isinstance(given, tuple) else (given,), _in_general)
    for kind in handling.caught:
        if not (isinstance(kind, type) and issubclass(kind, Exception)):
            raise ValueError(
                "handle_tool_errors takes a bool, a string, Exception classes, or a function whose parameter is "
                f"annotated with Exception classes. {kind!r:.100} is not one."
            )
    return handling
