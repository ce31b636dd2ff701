"""The module path that async programs import."""

from signoff.store.sqlite import AsyncSqliteStore

__all__ = ["AsyncSqliteStore"]
