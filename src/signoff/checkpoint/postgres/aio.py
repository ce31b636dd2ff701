"""`PostgresSaver` under the name that async programs import."""

from signoff.checkpoint.postgres import PostgresSaver
from signoff.storage.db.handle import AsyncSetup

__all__ = ["AsyncPostgresSaver"]


class AsyncPostgresSaver(AsyncSetup, PostgresSaver):  # type: ignore[misc]
    """The same store, with a `setup()` to await."""
