"""Supersteps, tasks, `interrupt()` and streams.

The logic is written once, as generators that yield requests (`effects`). `drivers` and `aio` carry the requests out.
"""
