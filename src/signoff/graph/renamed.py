"""Arguments that LangGraph has renamed and still takes under their old names."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def formerly(**new_names: str) -> Callable[[F], F]:
    """Let a function take each keyword given here in place of the one that it maps to."""

    def decorate(function: F) -> F:
        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            for old in kwargs.keys() & new_names.keys():
                if kwargs.get(new_names[old]) is not None:
                    raise TypeError(f"{old!r} is the old name of {new_names[old]!r}. Give only one of them.")
                kwargs[new_names[old]] = kwargs.pop(old)
            return function(*args, **kwargs)

        return cast(F, call)

    return decorate
