"""Who is asked when the fate of a `once()` call is in doubt: the approvers of the approval that it follows."""

from collections.abc import Sequence

from signoff.engine.drivers.effects import Steps, io
from signoff.engine.frames import Frame
from signoff.engine.questions import asking
from signoff.engine.run.opening import decided_since_input
from signoff.model import keys
from signoff.model.people import Policy
from signoff.model.questions import StoredQuestion


def _approvals(asked: Sequence[StoredQuestion]) -> list[StoredQuestion]:
    """A plain question or a breakpoint counts as one if it names who may answer."""
    named = (each for each in asked if each.is_approval or each.policy.approvers is not None)
    return [each for each in named if each.approved or (not each.is_approval and each.status == "answered")]


def policy_for(frame: Frame) -> Steps[Policy]:
    """The policy of a question about a call. One that names nobody leaves the question to operators."""
    ledger, journal = frame.run.ledger, frame.run.journal
    nearest = (_approvals(ledger.under(scope)) for scope in keys.scopes_around(frame.scope))
    found = next(filter(None, nearest), None) or _approvals([q for q in ledger.under("") if q.kind == "breakpoint"])
    found = found or _approvals((yield io(journal.db, decided_since_input, frame.run.thread)))
    if not found:
        return Policy(approvers=asking.terms_in(frame.run).policy.approvers)
    # Branches that were approved side by side may be different customers', and the call could follow any of them.
    step = keys.step_of(found[-1].key)
    lasts = {keys.parent(each.key): each for each in found if keys.step_of(each.key) == step}.values()
    audiences = {each.policy.approvers_after((each.closed_at or 0) - each.asked_at) for each in lasts}
    return Policy(approvers=audiences.pop() if len(audiences) == 1 else None, requester=found[-1].policy.requester)
