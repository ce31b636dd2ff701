"""Threads and runs as the SDK's clients know them: with metadata, and made before any graph has run."""

from signoff.inbox.access import Access, reads, writes
from signoff.storage import decisions
from signoff.storage.tables import runs
from signoff.storage.tables.runs import Ended, Listed, RunRow, contains

__all__ = ["Ended", "Listed", "RunRow", "Runs", "contains"]


class Runs(Access):
    find_thread, search_threads = reads(runs.find), reads(runs.search)
    create_thread, label_thread = writes(runs.create), writes(runs.label)
    on_thread, begin, end = reads(runs.runs), writes(runs.begin_run), writes(runs.end_run)
    record_cancel = writes(runs.record_cancel)

    def cancel(self, thread_id: str, actor: str, fence: int, stamp: int | None = None) -> bool:
        """Cancel a thread if the run that made claim number `fence` is unfinished. Says whether it did."""
        return decisions.cancel(self._db, thread_id, actor, fence=fence, stamp=stamp)
