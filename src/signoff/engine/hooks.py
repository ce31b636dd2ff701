"""Where support for another library plugs into runs. The engine calls `hooks.plugged`, which does nothing itself."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from signoff.model.control import UNSET
from signoff.model.questions import Context, StoredQuestion, Subject
from signoff.model.terms import Terms

# The modules that define these call hooks.
Frame: TypeAlias = Any
Run: TypeAlias = Any
Values = dict[str, Any]
Writes = list[tuple[str, Any]]


class Hooks:
    def config_around(self) -> Any:
        """The config of the library's code that is running, if any is."""

    def config_of(self, frame: Frame) -> dict[str, Any]:
        """The config that a frame's code is given."""
        return dict(frame.run.settings.config)

    def enter(self, frame: Frame) -> None:
        """Is called in the context of a frame's code, before that."""

    def merged_callbacks(self, one: Any, other: Any) -> Any:
        return other

    def watchers(self, settings: Any, readers: Sequence[Any], env: Any) -> list[Any]:
        """Who else hears of a run, innermost first."""
        return []

    def watch_progress(self, frame: Frame) -> None:
        """Have what the library does inside some code count against its idle timeout."""

    def check_value(self, value: Any, source: str) -> None:
        """Refuse an input or an update that is another engine's."""

    def before_question(self, frame: Frame) -> None:
        """Refuse a pause that could not be resumed."""

    def before_stored_run(self) -> None:
        """A run with a checkpointer is about to begin."""

    def take_over(self, db: Any, program: Any, thread_id: str, *places: dict[str, Any]) -> None:
        """Bring a thread over if only LangGraph has it. A place that names a checkpoint by its old id gets the new."""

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
