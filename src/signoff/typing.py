"""The type variables of a graph, for programs' and libraries' own generic classes."""

from typing_extensions import TypeVar

__all__ = ["ContextT", "InputT", "OutputT", "StateT"]

# The defaults count at run time: a parameter without one cannot follow a parameter that has one.
StateT = TypeVar("StateT")
ContextT = TypeVar("ContextT", default=None)
InputT = TypeVar("InputT", default=StateT)
OutputT = TypeVar("OutputT", default=StateT)
