"""Reading the parameters and annotations of users' functions, which may name what only a type checker imports."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, ForwardRef, get_type_hints

if sys.version_info >= (3, 14):
    from annotationlib import Format

    _signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    _signature = inspect.signature


def function_of(action: Any) -> Any:
    """The plain function behind a callable."""
    while isinstance(action, partial):
        action = action.func
    return inspect.unwrap(action if inspect.isroutine(action) else type(action).__call__)


def _as_written(annotation: Any) -> Any:
    return annotation.__forward_arg__ if isinstance(annotation, ForwardRef) else annotation


def signature_of(action: Callable[..., Any]) -> inspect.Signature:
    """As `inspect.signature`. An annotation that Python cannot evaluate is its text, as if it were quoted."""
    found = _signature(action)
    parameters = [each.replace(annotation=_as_written(each.annotation)) for each in found.parameters.values()]
    return found.replace(parameters=parameters, return_annotation=_as_written(found.return_annotation))


def annotations_of(action: Any, *, include_extras: bool = False) -> dict[str, Any]:
    """As `get_type_hints`. An annotation that names something out of reach stays as it is, and spoils no other."""
    function = function_of(inspect.unwrap(action))
    try:
        found = signature_of(function)
    except (TypeError, ValueError):
        return {}
    written = {name: each.annotation for name, each in found.parameters.items()} | {"return": found.return_annotation}
    hints = {name: annotation for name, annotation in written.items() if annotation is not found.empty}
    for name, annotation in hints.items():
        holder = type("Holder", (), {"__annotations__": {name: annotation}})
        with suppress(AttributeError, NameError, SyntaxError, TypeError):
            hints[name] = get_type_hints(holder, getattr(function, "__globals__", {}), {}, include_extras)[name]
    return hints
