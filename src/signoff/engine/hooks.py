"""Where support for another library plugs into runs. The engine calls `hooks.plugged`, which does nothing itself."""

from typing import Any

from signoff.engine.frames import Frame, Run
from signoff.engine.state import Values, Writes
from signoff.model.questions import StoredQuestion


class Hooks:
    def before_stored_run(self) -> None:
        """A run with a checkpointer is about to begin."""

    def describe(self, frame: Frame, question: StoredQuestion, value: Any) -> None:
        """Add to a new question what the library knows of it."""

    def standing_answer(self, frame: Frame, recalled: StoredQuestion | None, value: Any) -> StoredQuestion | None:
        """A decided question of the frame that covers all that `value` asks about."""
        return None

    def outlives(self, frame: Frame, question: StoredQuestion, value: Any) -> bool:
        """Whether a decision stands though its code now asks something else in its place."""
        return False

    def answer_for(self, frame: Frame, question: StoredQuestion, value: Any, answer: Any) -> Any:
        """A question's answer as the code needs it, which now asks with `value`."""
        return answer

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
