"""What models have replied to one piece of code, so that after a pause it gets the same replies again."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

from signoff.engine.records import RepliesRecord


def _digest(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=12).digest()


class _Reply(NamedTuple):
    method: str
    stage: str
    prompt: bytes
    pattern: bytes
    raced: bool
    body: bytes | None


@dataclass(eq=False)
class ModelCall:
    """One call of a model. Its prompt is read only if the code pauses, or has paused before."""

    method: str
    stage: str
    """Which of its questions and calls the code had passed."""
    read_prompt: Callable[[], str]
    thread: int
    raced: bool = False
    """It ran beside a call on another thread, so their order means nothing."""
    body: bytes | None = None
    """The encoded reply."""

    @cached_property
    def digests(self) -> tuple[bytes, bytes]:
        """Of the prompt, and of the prompt without its numbers, which is the same at another time of day."""
        prompt = self.read_prompt()
        return _digest(prompt), _digest(re.sub(r"\d+", "0", prompt))


class Replies:
    """The model calls of one attempt at a node or call."""

    def __init__(
        self, recorded: RepliesRecord | None, input: Callable[[], bytes], keeps: Callable[[bytes], bool] | None
    ) -> None:
        """On a retry, `keeps` says which replies stand. The others may be why it failed, and are asked for afresh."""
        self._input = input
        self._unused = [_Reply(*reply) for reply in recorded.replies] if recorded else []
        if keeps is not None:
            self._unused = [r if r.body and keeps(r.body) else r._replace(body=None) for r in self._unused]
        self._same_input = recorded is not None and recorded.input == input()
        self._calls: list[ModelCall] = []
        self._lock = threading.Lock()
        self.has_fresh = False
        """A model has been called, and may have said something that nobody has seen."""

    def begin(self, call: ModelCall) -> None:
        """Note a call, and fill in its `body` if a reply from before the pause is for it."""
        with self._lock:
            if reply := self._match(call):
                self._unused.remove(reply)
                call.body, call.raced = reply.body, reply.raced
            self.has_fresh |= call.body is None
            for other in self._calls:
                if other.stage == call.stage and other.thread != call.thread and not reply:
                    other.raced = call.raced = True
            self._calls.append(call)

    def _match(self, call: ModelCall) -> _Reply | None:
        """The reply to the same prompt. Failing that, while the node's input is the same, the next in order."""
        if not (unused := [reply for reply in self._unused if reply.method == call.method]):
            return None
        prompt, pattern = call.digests
        if same := next((reply for reply in unused if reply.prompt == prompt), None):
            return same
        due = [reply for reply in unused if reply.stage == call.stage] if self._same_input else []
        due = [reply for reply in due if reply.pattern == pattern] or due
        return due[0] if due and (len(due) == 1 or not due[0].raced) else None

    def record(self) -> RepliesRecord:
        """The replies so far. Those from before that no call has come for yet are kept while the input is the same."""
        with self._lock:
            made = [_Reply(c.method, c.stage, *c.digests, c.raced, c.body) for c in self._calls if c.body is not None]
            waiting = self._unused if self._same_input and not self.has_fresh else []
            return RepliesRecord(self._input(), [list(reply) for reply in (*made, *waiting)])
