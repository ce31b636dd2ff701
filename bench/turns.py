"""Measuring two things in turns, so that both see the same machine, and telling whether that machine was quiet."""

from collections.abc import Callable
from statistics import median, quantiles
from typing import NamedTuple

MAX_SPREAD = 0.3
MIN_TURNS = 5
"""With fewer, the quartiles say nothing about noise."""


class Turns(NamedTuple):
    """What two things cost in each turn. A ratio is the second's cost divided by the first's in the same turn."""

    first: list[float]
    second: list[float]

    @property
    def ratios(self) -> list[float]:
        return [second / first for first, second in zip(self.first, self.second, strict=True)]

    @property
    def ratio(self) -> float:
        return median(self.ratios)

    @property
    def spread(self) -> float:
        """The ratios' interquartile range as a share of their median. A stray turn does not move it."""
        if len(self.ratios) == 1:
            return 0
        low, middle, high = quantiles(self.ratios, method="inclusive")
        return (high - low) / middle


def take_turns(first: Callable[[], float], second: Callable[[], float], count: int) -> Turns:
    """Who starts changes each turn, so that a machine that drifts favours neither."""
    turns = Turns([], [])
    sides = [(first, turns.first), (second, turns.second)]
    for _ in range(count):
        for measure, costs in sides:
            costs.append(measure())
        sides.reverse()
    return turns
