"""The type variables of a graph."""

from signoff.graph.spec import ContextT, InputT, OutputT, StateT

__all__ = ["ContextT", "InputT", "OutputT", "StateT"]
