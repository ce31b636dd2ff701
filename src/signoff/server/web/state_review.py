"""The form at a breakpoint: read the state, edit it if the server allows that, and continue or stop."""

import asyncio
from collections.abc import Mapping
from typing import Any

from anyio import from_thread
from pydantic import BaseModel

from signoff import errors
from signoff.checkpoint.base import database_of
from signoff.engine.drivers import aio
from signoff.engine.history.update_state import update_state
from signoff.engine.program import subgraph_at
from signoff.engine.run.settings import Options
from signoff.engine.run.thread import Found
from signoff.inbox.inbox import Inbox
from signoff.model.control import Overwrite
from signoff.model.language import Phrase
from signoff.model.people import Actor
from signoff.model.questions import Question, rules
from signoff.model.snapshots import StateUpdate
from signoff.model.values import jsonable
from signoff.server import steering
from signoff.server.principals import Principal
from signoff.server.sdk.lookup import blaming_the_request
from signoff.server.services import Services
from signoff.server.visibility import may_read_state
from signoff.server.web.conversation import conversation_in
from signoff.server.web.decision_forms import Item, revision_in
from signoff.server.web.markup import fits_json
from signoff.server.web.proposals import Proposal
from signoff.server.web.schemas import Schema
from signoff.server.web.values import changes, digest

_TEXT = "last_message"


def _is_plain(value: Any) -> bool:
    """Whether a form gives it back as the same kind of value. An instance of a class would come back as a dict."""
    if type(value) is dict:
        return all(type(key) is str and _is_plain(item) for key, item in value.items())
    return all(map(_is_plain, value)) if type(value) is list else type(value) in (str, int, float, bool, type(None))


def _calls(message: Any) -> dict[str, Any]:
    """The tool calls of one of LangChain's messages, by their place and name."""
    return {f"{n}. {call['name']}": call for n, call in enumerate(getattr(message, "tool_calls", None) or (), 1)}


def _parts(message: Any) -> dict[str, Any]:
    """What can be edited of a conversation's last message: its text, and the arguments of its tool calls."""
    if not isinstance(message, dict | BaseModel):
        return {}
    content = message.get("content") if isinstance(message, dict) else getattr(message, "content", None)
    parts = {_TEXT: content if isinstance(content, str) else None}
    parts |= {name: call["args"] for name, call in _calls(message).items()}
    return {name: part for name, part in parts.items() if part and _is_plain(part) and fits_json(part)}


def _with_parts(message: Any, parts: Mapping[str, Any]) -> Any:
    edit = {"content": parts[_TEXT]} if _TEXT in parts else {}
    if calls := _calls(message):
        edit["tool_calls"] = [call | {"args": parts.get(name, call["args"])} for name, call in calls.items()]
    return message | edit if isinstance(message, dict) else message.model_copy(update=edit)


class BreakpointForm:
    """`state` is None for those who may not read it, and once the breakpoint has closed and the state has moved on."""

    def __init__(self, services: Services, who: Principal, question: Question, posted: Mapping[str, str]) -> None:
        self.question, self._services, self._posted = question, services, posted
        stored, self._graph = services.threads.stored_question(question.id), services.graphs.get(question.graph)
        self._config = {"configurable": {"thread_id": question.thread_id, "checkpoint_ns": stored.ns}}
        self._values: dict[str, Any] = {}
        self._chats: list[str] = []
        self.state: dict[str, Any] | None = None
        self.item: Item | None = None
        self.obstacle: Phrase | None = None
        """Why no edit is offered."""
        self.adds_row = posted.get("preview") == "row"
        self.is_stale = bool(posted) and revision_in(posted) != question.revision
        if question.status == "pending" and may_read_state(services, who, stored):
            self.state = jsonable(services.threads.state(question.thread_id, stored.ns))
            if rules.waits_for(stored, who.actor, services.threads.now()):
                self.obstacle = self._offer_edit(self.state, stored.ns)

    def _offer_edit(self, state: dict[str, Any], ns: str) -> Phrase | None:
        services, graph = self._services, self._graph
        if graph is None or subgraph_at(graph, ns) is None:
            return Phrase("The state cannot be edited here, because this server does not have the graph's code.")
        if graph.name not in services.settings.allow_steering:
            return Phrase("Editing is off for this graph. An operator can turn it on with --allow-steering.")
        if steering.edit_obstacle(services, services.threads.get(self.question.thread_id), graph, self.question.id):
            return Phrase("The state cannot be edited, because this thread has asked for an approval.")
        values, editable = graph.get_state(self._config).values, dict[str, Any]()
        self._values = values if isinstance(values, dict) else {}
        for key, value in self._values.items():
            if conversation_in(state.get(key)):
                self._chats.append(key)
                editable |= {key: parts} if (parts := _parts(value[-1])) else {}
            elif _is_plain(value) and fits_json(value):
                editable[key] = value
        if not editable:
            return Phrase("This state has nothing that can be edited here.")
        self.item = Item("p0", Proposal("", editable, None, ["approve", "edit"], Schema.of(None)), self._posted)
        return None

    @property
    def shown(self) -> str:
        return digest(self.item.args if self.item and self.item.changes else None)

    @property
    def refused(self) -> bool:
        return self.item is not None and self.item.mistyped

    def mark_misfit(self, typed: bool) -> None:
        """A state has no schema to miss."""

    def send(self, inbox: Inbox, actor: Actor) -> bool:
        """An edit is saved only from a page that showed it, before and after."""
        question, verb, revision = self.question, self._posted.get("verb"), revision_in(self._posted)
        if verb == "stop":
            inbox.stop(question.id, actor=actor)
            return True
        if verb != "continue" or self.refused:
            return False
        if self.item is None and "p0.args.starts" in self._posted:
            self._check_open(actor)
            raise errors.SignoffError("The state can no longer be edited. The run has not gone on.")
        if self.item and self.item.changes:
            if self._posted.get("shown") != self.shown:
                return False
            from_thread.run(self._save, self._update(self.item), actor)
            if inbox.get(question.id).status == "superseded":
                return True  # The edit leads to other nodes, which have a breakpoint of their own.
            revision += 1
        inbox.approve(question.id, actor=actor, revision=revision)
        return True

    def _check_open(self, actor: Actor) -> int:
        """Raise unless this person may pass the breakpoint now. Returns its revision."""
        reader = self._services.threads
        stored, now = reader.stored_question(self.question.id), reader.now()
        if stored.status != "pending" or rules.overdue(stored, now):
            raise rules.closed_error(stored)
        if not rules.waits_for(stored, actor, now):
            raise errors.NotAllowed(f"{actor.name} may not decide question {stored.id}. It is still open.")
        return stored.revision

    def _update(self, item: Item) -> dict[str, Any]:
        """The changed keys. Each takes the place of the old value, to which a reducer would add it."""
        before, after = item.proposal.args, item.args
        changed = {key: after[key] for key in before if key in after and changes(before[key], after[key])}
        for key in changed.keys() & self._chats:
            *earlier, last = self._values[key]
            changed[key] = [*earlier, _with_parts(last, changed[key])]
        program = self._graph and subgraph_at(self._graph, self._config["configurable"]["checkpoint_ns"])
        reducers = program.blueprint.layout.reducers if program else {}
        return {key: Overwrite(value) if reducers.get(key) else value for key, value in changed.items()}

    async def _save(self, update: dict[str, Any], actor: Actor) -> None:
        services, graph = self._services, self._graph
        assert graph is not None

        def admit(found: Found) -> None:
            if self._check_open(actor) != revision_in(self._posted):
                raise errors.QuestionEdited()
            steering.check_edit(services, found.thread, graph, self.question.id)

        options = Options(loop=asyncio.get_running_loop(), admit=admit, actor=actor.name)
        with blaming_the_request():
            await aio.drive(
                update_state(graph, database_of(services.saver), self._config, [[StateUpdate(update)]], options)
            )
