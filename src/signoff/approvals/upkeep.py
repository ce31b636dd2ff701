"""Pruning a database, and copying it to another."""

from collections.abc import Iterator

from signoff.approvals.access import Access
from signoff.storage.upkeep import copying, pruning


class Upkeep(Access):
    def count_ended(self, before: float) -> int:
        return pruning.count(self._db, before)

    def prune(self, before: float, *, keep_audit: bool, dry_run: bool) -> Iterator[list[str]]:
        """Remove the threads that ended before a time, yielding the ids of each batch."""
        return pruning.prune(self._db, before, keep_audit=keep_audit, dry_run=dry_run)

    def copy_to(self, target: "Upkeep") -> Iterator[tuple[str, int, int]]:
        """Copy every table, yielding its name, the rows done and their total after each batch."""
        return copying.copy(self._db, target._db)
