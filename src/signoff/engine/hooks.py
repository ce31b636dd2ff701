"""Where support for another library plugs into runs. The engine calls `hooks.plugged`, which does nothing itself."""

from typing import Any

from signoff.engine.frames import Frame, Run
from signoff.engine.state import Values, Writes
from signoff.model.control import UNSET
from signoff.model.questions import Context, StoredQuestion, Subject
from signoff.model.terms import Terms


class Hooks:
    def before_stored_run(self) -> None:
        """A run with a checkpointer is about to begin."""

    def subject_of(self, frame: Frame, value: Any, schema: Any, typed: bool) -> Subject | None:
        """What an `interrupt()` is about, if its value has one of the library's forms."""
        return None

    def recall(
        self, frame: Frame, key: str, asked: StoredQuestion | None, value: Any
    ) -> tuple[str, StoredQuestion | None, bool]:
        """An `interrupt()`'s key, the question that stands for it, and whether that is known to cover `value`."""
        return key, asked, False

    def answer_for(self, frame: Frame, question: StoredQuestion, value: Any, terms: Terms) -> Any:
        """A decision in the form that the library's code expects, or `UNSET`."""
        return UNSET

    def context_of(self, frame: Frame, question: StoredQuestion) -> Context | None:
        """Why an agent asks."""
        return None

    def after_decided_step(self, run: Run, values: Values, writes: Writes) -> Values:
        """The state after a step of a run that follows a decision."""
        return values

    def closing_writes(self, run: Run, values: Values, input: Any) -> Writes:
        """What leaves the state usable when the head's step is given up for `input`."""
        return []


plugged = Hooks()


def plug(hooks: Hooks) -> None:
    global plugged
    plugged = hooks
