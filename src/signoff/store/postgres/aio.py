"""The module path that async programs import."""

from signoff.store.postgres import AsyncPostgresStore

__all__ = ["AsyncPostgresStore"]
