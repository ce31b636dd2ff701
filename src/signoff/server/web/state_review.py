"""The form at a breakpoint: read what waits there, edit it, and continue or stop."""

from collections.abc import Mapping
from functools import partial

from anyio import from_thread

from signoff.inbox.inbox import Inbox
from signoff.model.language import Phrase
from signoff.model.people import Actor
from signoff.model.questions import Question
from signoff.server.principals import Principal
from signoff.server.problems import Problem
from signoff.server.services import Services
from signoff.server.web.decision_forms import Editor, revision_in
from signoff.server.web.fields import typed_into
from signoff.server.web.markup import fits_json
from signoff.server.web.schemas import Schema
from signoff.server.web.values import changes, digest
from signoff.threads.breakpoints import Breakpoints

_OBSTACLES = {
    "no_code": Phrase("The state cannot be edited here, because this server does not have the graph's code."),
    "after_approval": Phrase("The state cannot be edited, because this run has asked for an approval."),
    "nothing": Phrase("This state has nothing that can be edited here."),
}


class BreakpointForm:
    """An edit is saved only from a page that showed it, before and after."""

    def __init__(self, services: Services, who: Principal, question: Question, posted: Mapping[str, str]) -> None:
        self.question, self._posted = question, posted
        self._breakpoints = Breakpoints(services.saver, services.graphs)
        self.review = review = self._breakpoints.review(question.id, actor=who.actor)
        editable = {name: part for name, part in review.editable.items() if fits_json(part)} if review else {}
        self.item = Editor("p0", editable, Schema.of(None), posted) if editable else None
        self.items = [self.item] if self.item else []
        self.unsent = [] if self.item else typed_into("p0.args", posted)
        self.obstacle = _OBSTACLES[review.obstacle] if review and review.obstacle else None
        self.adds_row = posted.get("preview") == "row"
        self.is_stale = bool(posted) and revision_in(posted) != question.revision

    @property
    def shown(self) -> str:
        return digest(self.item.args if self.item and self.item.changes else None)

    @property
    def refused(self) -> bool:
        return self.item is not None and self.item.mistyped

    def mark_misfit(self) -> None:
        """A state has no schema to miss."""

    def send(self, inbox: Inbox, actor: Actor) -> bool:
        id, item, verb, revision = self.question.id, self.item, self._posted.get("verb"), revision_in(self._posted)
        if verb == "stop":
            inbox.stop(id, actor=actor)
            return True
        if verb != "continue" or self.refused:
            return False
        if not (item.changes if item else "p0.args.starts" in self._posted):
            inbox.approve(id, actor=actor, revision=revision)
            return True
        if item and self._posted.get("shown") != self.shown:
            return False
        # Fields that were sent for what can no longer be edited get the service's refusal.
        edit = {key: part for key, part in item.args.items() if changes(item.before.get(key), part)} if item else {}
        went_on = from_thread.run(
            partial(self._breakpoints.edit_and_continue, id, edit, actor=actor, revision=revision)
        )
        if not went_on and inbox.get(id).status == "pending":
            raise Problem(409, "EditLeadsElsewhere", "The edit was saved, and changes which nodes come next.")
        return True
