"""Channels, under LangGraph's module path."""

from signoff.model.channels import (
    BaseChannel,
    BinaryOperatorAggregate,
    DeltaChannel,
    EphemeralValue,
    LastValue,
    UntrackedValue,
)

__all__ = ["BaseChannel", "BinaryOperatorAggregate", "DeltaChannel", "EphemeralValue", "LastValue", "UntrackedValue"]
