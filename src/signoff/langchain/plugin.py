"""The engine's hooks, filled in for LangChain. Each part is loaded only when something would listen to it."""

import os
import sys
from collections.abc import Sequence

from signoff.engine.frames import Frame, Watcher
from signoff.engine.hooks import Hooks
from signoff.engine.observe.outlet import Reader
from signoff.engine.run.settings import Settings
from signoff.engine.tasks.parts import Environment
from signoff.langchain import config, foreign, messages, patches, reviews
from signoff.langchain.events import Message, MessagePart, ToolProgress
from signoff.model.modules import loaded

_TRACING_VARIABLES = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2")


def _is_listening() -> bool:
    """Whether LangChain has listeners that are in no config: LangSmith, or a handler set by a `with` block."""
    if any(os.environ.get(name, "").lower() == "true" for name in _TRACING_VARIABLES):
        return True
    context = loaded("langchain_core.tracers.context")
    return bool(context and (context.tracing_v2_callback_var.get() or context.run_collector_var.get()))


class LangChain(Hooks):
    before_stored_run = staticmethod(patches.apply)
    config_around = staticmethod(config.config_around)
    config_of = staticmethod(config.config_of)
    enter = staticmethod(config.enter)
    merged_callbacks = staticmethod(config.merged_callbacks)
    subject_of = staticmethod(reviews.subject_of)
    recall = staticmethod(reviews.recall)
    answer_for = staticmethod(reviews.answer_for)
    context_of = staticmethod(reviews.context_of)
    after_decided_step = staticmethod(messages.after_decided_step)
    closing_writes = staticmethod(messages.closing_writes)
    check_value = staticmethod(foreign.refuse_value)
    before_question = staticmethod(foreign.refuse_pause_through)

    def watchers(self, settings: Settings, readers: Sequence[Reader], env: Environment) -> list[Watcher]:
        found: list[Watcher] = []
        for reader in readers:
            if MessagePart in reader.kinds:
                from signoff.langchain.message_parts import MessageParts

                found.append(parts := MessageParts(settings, reader))
                env.add_handler(parts)
            elif Message in reader.kinds:
                from signoff.langchain.tokens import Messages

                found.append(tokens := Messages(settings, reader))
                env.add_handler(tokens)
            if ToolProgress in reader.kinds:
                from signoff.langchain.tool_events import ToolEvents

                env.add_handler(ToolEvents(reader))
        if env.callbacks or (config.MODULE in sys.modules and _is_listening()):
            from signoff.langchain.callbacks import Callbacks

            found.append(Callbacks())
        return found

    def watch_progress(self, frame: Frame) -> None:
        from signoff.langchain.callbacks import Progress

        frame.env.add_handler(Progress(frame))
