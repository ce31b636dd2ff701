"""State keys that the engine fills in for each node."""

from typing import Annotated, TypeAlias

from signoff.graph.schemas import Managed

__all__ = ["IsLastStep", "RemainingSteps"]

RemainingSteps: TypeAlias = Annotated[int, Managed(lambda remaining: remaining)]
IsLastStep: TypeAlias = Annotated[bool, Managed(lambda remaining: remaining == 1)]
