"""Moved."""

from signoff.model.ids import *  # noqa: F403
