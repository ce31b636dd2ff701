"""Finding where a subgraph's call got to before, and what has become of its input since."""

from hashlib import blake2b
from itertools import count
from typing import Any, NamedTuple

from signoff.constants import START
from signoff.engine.drivers.effects import Steps, io
from signoff.engine.frames import Frame
from signoff.engine.program import Program
from signoff.engine.questions import asking
from signoff.engine.records import CallRecord
from signoff.engine.run.position import Place
from signoff.errors import StorageError
from signoff.model import ids, keys
from signoff.model.control import Command, Overwrite
from signoff.model.encoding import codec
from signoff.model.questions import StoredQuestion
from signoff.model.values import Change, as_json, leaves
from signoff.storage.tables import checkpoints
from signoff.storage.tables.checkpoints import Checkpoint

_NONE = codec.dumps(None)


class Start(NamedTuple):
    """Where a call of a subgraph begins."""

    place: Place
    head: Checkpoint | None = None
    resumes: bool = False
    """The head is this call's own, from before a pause or a failure."""
    update: Command[Any] | None = None


def _digest(encoded: bytes) -> bytes:
    return blake2b(encoded, digest_size=12).digest()


def _went_by(question: StoredQuestion, found: list[Change]) -> bool:
    """Whether a question's answer rests on input that has changed. A mere "Continue?" shows none of it."""
    if question.is_approval or not question.subject.is_interrupt or question.status != "answered":
        return question.approved
    if not isinstance(shown := codec.loads_plain(question.value), str) or any(map(str.isdigit, shown)):
        return True
    return any(leaf in shown for change in found for leaf in leaves(change.before) - leaves(change.after))


class SubgraphCall:
    def __init__(self, program: Program, caller: Frame, input: Any) -> None:
        blueprint, outer = program.blueprint, caller.run.position.place
        self._caller, self._thread, self._layout = caller, caller.run.thread, blueprint.layout
        self._stateful = program.checkpointer is True
        owner, parents = caller.next_key(keys.SUBGRAPH), {**outer.parents, outer.ns: caller.site.head.seq}
        self._place = Place(outer.saves and program.checkpointer is not False, self._ns_of(owner), owner, parents)
        self._given: dict[str, Any] = {}
        if (
            self._place.saves
            and blueprint.entry == START
            and not blueprint.input.single
            and not isinstance(input, Command)
        ):
            writes = blueprint.layout.writes(input, "the graph's input")
            self._given = {key: value for key, value in blueprint.layout.tracked(writes) if key in blueprint.input.keys}
        encoded = {key: codec.dumps(value, "key", key) for key, value in self._given.items()}
        self._input = {key: _digest(blob) for key, blob in encoded.items()}
        self._contents = {key: _digest(codec.without_made_up_ids(blob)) for key, blob in encoded.items()}

    def _ns_of(self, owner: str) -> str:
        ns = self._caller.ns + (f"|{nth}" if (nth := keys.nth(owner)) else "")
        return ids.without_tasks(ns) if self._stateful else ns

    def locate(self) -> Steps[Start]:
        place = self._place._replace(input=self._input, contents=self._contents)
        if not place.saves or not (self._stateful or self._caller.may_have_run()):
            return Start(place)
        try:
            return (yield from self._stored_start(place))
        except StorageError as error:
            self._caller.pause.stop_with(error)
            raise

    def _stored_start(self, place: Place) -> Steps[Start]:
        db = self._thread.journal.db
        if (head := (yield io(db, self._own_head))) is None:
            return Start(place, (yield io(db, self._last_call)) if self._stateful else None)
        place = place._replace(ns=head.ns, owner=head.owner)
        if head.tasks and self._after_an_edit(head):
            return Start(place, head, True, self._edit(head))
        if self._voids_answers(head):
            before = self._thread.read(checkpoints.before_call, self._thread.id, head.ns, head.owner)
            return Start(place, (yield before) if self._stateful else None)
        # Until somebody has answered, input that differs by itself is ignored.
        return Start(place._replace(input=head.meta.get("input"), contents=head.meta.get("contents")), head, True)

    def _head_of(self, owner: str) -> Checkpoint | None:
        thread, ns = self._thread, self._ns_of(owner)
        if unsaved := [point for point in thread.journal.unsaved_in(ns) if point.owner == owner]:
            return unsaved[-1]
        return thread.journal.read(checkpoints.latest_of, thread.id, ns, owner, thread.ledger.round)

    def _own_head(self) -> Checkpoint | None:
        head = self._head_of(self._place.owner)
        if head is None or self._had_input(head) or self._after_an_edit(head):
            return head
        # Calls that run side by side may come in another order than before. Each takes up the one that had its input.
        others = (self._head_of(keys.sibling(head.owner, nth)) for nth in count())
        return next(other for other in others if other is None or self._had_input(other)) or head

    def _last_call(self) -> Checkpoint | None:
        """Where a subgraph that keeps its state was left."""
        thread, ns, skips = self._thread, self._place.ns, self._caller.run.top.position.skips
        unsaved = thread.journal.unsaved_in(ns)
        return unsaved[-1] if unsaved else thread.journal.read(checkpoints.latest, thread.id, ns, skips)

    def _had_input(self, head: Checkpoint) -> bool:
        return bool(head.meta.get("input", {}) == self._input or head.meta.get("contents") == self._contents)

    def _after_an_edit(self, head: Checkpoint) -> bool:
        return bool(head.meta.get("parents") != self._place.parents)

    def _edit(self, head: Checkpoint) -> Command[Any] | None:
        """What an edit of the graphs around a waiting subgraph has changed in its input, as an update of its state."""
        before, update = head.meta.get("input", {}), {}
        for key, value in self._given.items():
            if before.get(key) != self._input[key]:
                if self._layout.reducers[key] is None:
                    update[key] = value
                elif key in head.blobs and _digest(bytes(head.blobs[key])) == before.get(key):
                    update[key] = Overwrite(value)  # Only while the subgraph has added nothing of its own.
        return Command(update=update) if update else None

    def _voids_answers(self, head: Checkpoint) -> bool:
        """Void the questions of a subgraph that was approved with other input, since its caller would act on this."""
        ledger, before, now = self._thread.ledger, head.meta.get("contents") or self._contents, self._contents
        found = [
            Change(key, as_json(codec.loads_plain(bytes(head.blobs.get(key, _NONE)))), as_json(self._given.get(key)))
            for key in {**before, **now}
            if before.get(key) != now.get(key)
        ]
        asked = [question for question in ledger.under(head.owner) if not question.is_withdrawn]
        if not found or not any(_went_by(question, found) for question in asked):
            return False
        if any(isinstance(record, CallRecord) for record in ledger.records_in(head.owner)):
            why = "changed in the input of a subgraph that has already made calls, which starting again would repeat"
            raise asking.unstable(self._caller, found, why)
        for question in asked:
            ledger.outdate(question, head.owner, "its subgraph is now called with other input", found)
        return True
