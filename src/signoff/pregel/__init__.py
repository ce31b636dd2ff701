"""LangGraph's name for any compiled graph, for annotations and `isinstance`. Its low-level builder is not provided."""

from signoff.graph.compiled import CompiledStateGraph as Pregel

__all__ = ["Pregel"]
