"""A runtime for agent graphs that stop and wait for a person."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from signoff.approvals.approve import approve
    from signoff.approvals.once import at_most_once, idempotency_key, once
    from signoff.inbox.inbox import Inbox
    from signoff.integrations.hook import install
    from signoff.langchain.cache import ReplayCache
    from signoff.model.encoding.codec import register_type
    from signoff.model.people import Actor
    from signoff.model.questions import Choice, Decision, Event, Question
    from signoff.worker.worker import Worker

__all__ = [
    "Actor",
    "Choice",
    "Decision",
    "Event",
    "Inbox",
    "Question",
    "ReplayCache",
    "Worker",
    "approve",
    "at_most_once",
    "idempotency_key",
    "install",
    "once",
    "register_type",
]

# Loaded on first use, so that `import signoff.graph` stays quick.
_HOMES = {
    "approvals.approve": ["approve"],
    "inbox.inbox": ["Inbox"],
    "approvals.once": ["at_most_once", "idempotency_key", "once"],
    "langchain.cache": ["ReplayCache"],
    "integrations.hook": ["install"],
    "model.encoding.codec": ["register_type"],
    "model.people": ["Actor"],
    "model.questions": ["Choice", "Decision", "Event", "Question"],
    "worker.worker": ["Worker"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"signoff.{home}"), name)
        raise AttributeError(f"module 'signoff' has no attribute {name!r}")
