"""`PostgresSaver` under the name that async programs import."""

from signoff.checkpoint.handle import AsyncSetup
from signoff.checkpoint.postgres import PostgresSaver

__all__ = ["AsyncPostgresSaver"]


class AsyncPostgresSaver(AsyncSetup, PostgresSaver):  # type: ignore[misc]
    """The same store, with a `setup()` to await."""
