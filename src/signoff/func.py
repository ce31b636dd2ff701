"""The functional API."""

from signoff.graph.functional import entrypoint, task

__all__ = ["entrypoint", "task"]
