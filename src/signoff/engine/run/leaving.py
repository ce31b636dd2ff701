"""How a run that has raised leaves its thread: failed, or due for a worker to carry on."""

from contextlib import suppress

from signoff.engine.drivers.effects import Abandoned, Steps, is_stop
from signoff.engine.frames import Run
from signoff.engine.observe import streams
from signoff.engine.program import NodeMissing
from signoff.engine.run.loop import StillFailed
from signoff.errors import GraphDrained, SignoffError, StorageError
from signoff.model.questions import NewEvent
from signoff.model.secrets import error_text
from signoff.storage.commit.batch import Ending
from signoff.storage.tables import threads
from signoff.storage.tables.threads import Failure


def leave_after(run: Run, error: BaseException) -> Steps[None]:
    """Release the claim, and then tell the stream's reader which tasks failed."""
    journal = run.journal
    if journal.keeps and journal.claimed and not journal.ended:
        with suppress(SignoffError):  # The first error is the one to raise. The journal tries again by itself.
            yield run.thread.commit(_ending(run, error))
    if isinstance(error, Exception) and not journal.gave_way:
        with suppress(Abandoned):
            yield from streams.deliver(run)


def _ending(run: Run, error: BaseException) -> Ending:
    journal, found = run.journal, run.thread.found.thread
    if isinstance(error, NodeMissing):
        return Ending("paused", due=found.due_at is not None)
    if isinstance(error, GraphDrained) or isinstance(journal.stop, StorageError):
        return Ending("paused", due=True)
    # A caller may end its run with a BaseException of its own. Under a worker that would come again for ever.
    is_callers = not isinstance(error, Exception) and not run.settings.options.worker
    if journal.stop is not None or is_stop(error) or is_callers:
        return Ending("paused", due=journal.owed)
    if isinstance(error, StillFailed):
        return Ending("failed", failure=threads.failure_of(found))
    node = next((node for node, _ in run.ledger.blamed), None)
    failure = Failure(error_text(error), node, run.ledger.replaceable_answers())
    failure = failure._replace(causes=[error_text(cause) for cause in _causes(error)], place=_place(error))
    detail = {"graph": run.settings.program.name, "node": node, "error": run.ledger.masked(failure.error)}
    journal.audit(None, [NewEvent("failed", None, detail)])
    return Ending("failed", failure=failure)


def _causes(error: BaseException) -> list[BaseException]:
    found: list[BaseException] = []
    while len(found) < 8:
        inside = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        if (cause := inside or error.__cause__ or (None if error.__suppress_context__ else error.__context__)) is None:
            break
        found.append(error := cause)
    return found


def _place(error: BaseException) -> str | None:
    """The innermost line of the traceback that is in neither signoff nor a library."""
    import sysconfig
    import traceback

    folders = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), __file__.rpartition("engine")[0])
    own = [
        (f.f_code, line)
        for f, line in traceback.walk_tb(error.__traceback__)
        if not f.f_code.co_filename.startswith(folders)
    ]
    return f"{own[-1][0].co_filename}:{own[-1][1]} in {own[-1][0].co_name}" if own else None
