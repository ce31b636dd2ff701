"""A runtime for agent graphs that stop and wait for a person."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from signoff.model import takeover as _takeover

if TYPE_CHECKING:
    from signoff.approvals.approve import approve
    from signoff.approvals.inbox import Inbox
    from signoff.approvals.once import at_most_once, idempotency_key, once
    from signoff.approvals.replay import ReplayCache
    from signoff.interop.hook import install
    from signoff.model.people import Actor
    from signoff.model.questions import Decision, Event, Question
    from signoff.storage.encoding.codec import register_type
    from signoff.worker.worker import Worker

__all__ = [
    "Actor",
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
    "approvals.inbox": ["Inbox"],
    "approvals.once": ["at_most_once", "idempotency_key", "once"],
    "approvals.replay": ["ReplayCache"],
    "interop.hook": ["install"],
    "storage.encoding.codec": ["register_type"],
    "model.people": ["Actor"],
    "model.questions": ["Decision", "Event", "Question"],
    "worker.worker": ["Worker"],
}


def _takeover_of(db: Any) -> _takeover.Takeover:
    from signoff.integrations.langgraph_tables.takeover import Takeover

    return Takeover(db)


_takeover.takeover_of = _takeover_of

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"signoff.{home}"), name)
        raise AttributeError(f"module 'signoff' has no attribute {name!r}")
