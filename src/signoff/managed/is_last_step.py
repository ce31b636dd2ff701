"""The module path that LangGraph's guides import from."""

from signoff.managed import IsLastStep, RemainingSteps

__all__ = ["IsLastStep", "RemainingSteps"]
