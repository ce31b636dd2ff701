"""Pruning a database, erasing and migrating threads, and copying it to another."""

from collections.abc import Iterator, Mapping, Sequence

from signoff.engine.program import Program
from signoff.inbox.access import Access
from signoff.storage.upkeep import copying, deleting, migrating, pruning
from signoff.threads.renaming import plan_for


class Upkeep(Access):
    def count_ended(self, before: float) -> int:
        return pruning.count(self._db, before)

    def prune(self, before: float, *, keep_audit: bool, dry_run: bool) -> Iterator[list[str]]:
        """Remove the threads that ended before a time, yielding the ids of each batch."""
        return pruning.prune(self._db, before, keep_audit=keep_audit, dry_run=dry_run)

    def prune_trails(self, before: float, *, dry_run: bool) -> Iterator[list[str]]:
        """Likewise remove the trails that have outlived their threads."""
        return pruning.prune_trails(self._db, before, dry_run=dry_run)

    def copy_to(self, target: "Upkeep") -> Iterator[tuple[str, int, int]]:
        """Copy every table, yielding its name, the rows done and their total after each batch."""
        return copying.copy(self._db, target._db)

    def erase(self, thread_ids: Sequence[str], actor: str) -> None:
        deleting.erase(self._db, thread_ids, actor)

    def migrate(
        self, graph: Program, nodes: Mapping[str, str], old_graphs: Sequence[str], actor: str, *, dry_run: bool
    ) -> tuple[int, Iterator[tuple[str, migrating.Outcome]]]:
        """How many threads there are to look at, and an iterator that moves each and says what became of it."""
        plan = plan_for(graph, nodes, old_graphs)
        return migrating.count(self._db, plan), migrating.migrate(self._db, plan, actor, dry_run=dry_run)
