"""A LangChain cache that keeps a model from being called again when its node runs again."""

import json
import re
import threading
from collections.abc import Sequence
from hashlib import sha256
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.caches import BaseCache
from langchain_core.outputs import ChatGeneration, Generation

from signoff.engine.drivers import aio, sync
from signoff.engine.drivers.effects import Steps
from signoff.engine.frames import Frame, running
from signoff.engine.records import CallRecord
from signoff.engine.tasks import calls
from signoff.model import keys
from signoff.storage.encoding import codec

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_lock = threading.Lock()
_missed: WeakKeyDictionary[Frame, dict[str, list[str]]] = WeakKeyDictionary()
"""For each frame and request, the places of the calls that have no reply yet, oldest first."""


def _without_usage(value: dict[str, Any]) -> dict[str, Any]:
    """LangChain rewrites the usage of a cached reply, which may then be part of the next prompt."""
    if value.get("type") == "constructor" and isinstance(value.get("kwargs"), dict):
        value["kwargs"].pop("usage_metadata", None)
    return value


def _request(prompt: str, llm_string: str) -> str:
    """A name for a model's settings and prompt that is the same in every process."""
    try:
        prompt = json.dumps(json.loads(prompt, object_hook=_without_usage), sort_keys=True)
    except ValueError:
        prompt = json.dumps([None, prompt])  # A completion model's prompt is plain text.
    return keys.cached_reply(sha256(json.dumps([_ADDRESS.sub("", llm_string), prompt]).encode()).hexdigest()[:32])


def _keep(prompt: str, llm_string: str, generations: Sequence[Generation]) -> Steps[None]:
    if (caller := running()) is None:
        return
    with _lock:
        # The oldest place, so that a call which failed and was tried again leaves no gap before its reply.
        waiting = _missed.get(caller, {}).get(_request(prompt, llm_string))
        scope = waiting.pop(0) if waiting else None
    if scope is not None:
        replies = [[getattr(each, "message", each.text), each.generation_info] for each in generations]
        yield from calls.keep(caller.run, scope, CallRecord(codec.dumps(replies, "the model's reply")))


class ReplayCache(BaseCache):
    """Replays a task's own earlier model calls when it runs again, after a pause, a retry or a crash.

    Use `ChatModel(cache=ReplayCache())` or `set_llm_cache(ReplayCache())`. Replies are kept in the graph's
    checkpointer until their step ends. They are never shared between threads, tasks or rounds of a loop, and the same
    prompt asked twice is two calls. Outside a graph with a checkpointer it does nothing.
    """

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        if (caller := running()) is None or not caller.run.journal.keeps:
            return None
        request = _request(prompt, llm_string)
        with _lock:
            scope = caller.next_key(request)
            if (record := caller.run.ledger.find(scope, CallRecord)) is None:
                waiting = _missed.setdefault(caller, {}).setdefault(request, [])
                if scope not in waiting:
                    waiting.append(scope)
                return None
        return [
            Generation(text=reply, generation_info=info)
            if isinstance(reply, str)
            else ChatGeneration(message=reply, generation_info=info)
            for reply, info in calls.result_of(caller, record)
        ]

    async def alookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        """A task's records are in memory, so this does not block."""
        return self.lookup(prompt, llm_string)

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        sync.drive(_keep(prompt, llm_string, return_val))

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        await aio.drive(_keep(prompt, llm_string, return_val))

    def clear(self, **kwargs: Any) -> None:
        """There is nothing to clear: a reply belongs to its thread, and goes when its step ends."""
