"""What models and tools have replied to one piece of code, so that after a pause it gets the same replies again."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple

from signoff.engine.records import RepliesRecord
from signoff.langchain.times import without_times

TOOL = "tool"


def _digest(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=12).digest()


class Reply(NamedTuple):
    method: str
    stage: str
    prompt: bytes
    pattern: bytes
    """A digest of the prompt without its dates and times."""
    raced: bool
    body: bytes | None
    """None if the call failed or was cut short."""
    settings: bytes | None = None
    """A digest of the model with its settings and tools. Schema 5 has none."""


@dataclass(eq=False)
class Request:
    """One call of a model or tool. It is described only if the code pauses, or has paused before."""

    method: str
    stage: str
    """Which of its questions and calls the code had passed."""
    callee: Any
    describe: Callable[[], tuple[str, str]]
    """Gives its settings and its prompt."""
    thread: int
    raced: bool = False
    """It ran beside another call, so their order means nothing."""
    ended: bool = False
    body: bytes | None = None
    """The encoded reply."""
    is_committed: bool = False
    """Its reply has a record of its own."""

    @cached_property
    def _texts(self) -> tuple[str, str]:
        return self.describe()

    @cached_property
    def exact(self) -> tuple[bytes, bytes]:
        return _digest(self._texts[0]), _digest(self._texts[1])

    @cached_property
    def pattern(self) -> bytes:
        return b"" if self.method == TOOL else _digest(without_times(self._texts[1]))


class Replies:
    """The calls of one attempt at a node or call."""

    def __init__(
        self, paused: RepliesRecord | None, committed: list[RepliesRecord], input: Callable[[], bytes]
    ) -> None:
        self._input, records = input, [*committed, *([paused] if paused else [])]
        self._stored = [Reply(*reply) for record in records for reply in record.replies]
        self._unused = list(range(len(self._stored)))
        self._same_input = bool(records) and records[-1].input == input()
        self._requests: list[Request] = []
        self._lock, self._committed_before = threading.Lock(), len(committed)
        self._committed = len(committed)
        self.has_fresh = self.has_asked_model = False

    def drop_unless(self, stands: Callable[[bytes], bool]) -> None:
        """For a retry: a model's reply from before the pause may be why the code failed, and is asked for afresh."""
        for place, reply in enumerate(self._stored):
            if place >= self._committed_before and reply.method != TOOL and reply.body and not stands(reply.body):
                self._stored[place] = reply._replace(body=None)

    def begin(self, request: Request) -> None:
        """Note a call, and fill in its `body` if a stored reply is for it."""
        with self._lock:
            if (place := self._match(request)) is not None:
                self._unused.remove(place)
                request.body, request.is_committed = self._stored[place].body, place < self._committed_before
            self.has_fresh |= request.body is None
            self.has_asked_model |= request.body is None and request.method != TOOL
            for other in self._requests if request.body is None else ():
                if other.callee is not request.callee and (not other.ended or other.thread != request.thread):
                    other.raced = request.raced = True
            self._requests.append(request)

    def is_new(self, request: Request) -> bool:
        """Whether the code has now called this model or tool more often than it had when it paused."""
        with self._lock:
            made = sum(each.exact[0] == request.exact[0] for each in self._requests if each.method == request.method)
            return made > sum(each.settings == request.exact[0] for each in self._stored)

    def _match(self, request: Request) -> int | None:
        """The place of the reply to the same request or, if only one could be meant, to it at another time."""
        if not self._unused:
            return None
        settings, prompt = request.exact

        def is_alike(reply: Reply) -> bool:
            return reply.method == request.method and reply.settings in (None, settings)

        unused = {place: reply for place in self._unused if is_alike(reply := self._stored[place]) and reply.body}
        if same := [place for place, reply in unused.items() if reply.prompt == prompt]:
            return None if self._stored[same[0]].raced else same[0]
        if not (unused and self._same_input and request.pattern):
            return None
        kind = (request.stage, request.pattern)
        prompts = {each.prompt for each in self._stored if is_alike(each) and (each.stage, each.pattern) == kind}
        near = [place for place, reply in unused.items() if (reply.stage, reply.pattern) == kind]
        return near[0] if len(prompts) == len(near) == 1 else None

    def _as_reply(self, request: Request) -> Reply:
        # Two models that cannot be told apart, and that were asked the same side by side.
        twins = (each for each in self._requests if each.raced and each.callee is not request.callee)
        raced = request.raced and request.method != TOOL and any(each.exact == request.exact for each in twins)
        settings, prompt = request.exact
        return Reply(request.method, request.stage, prompt, request.pattern, raced, request.body, settings)

    def record_of(self, request: Request) -> tuple[int, RepliesRecord]:
        """A record for one reply, and its number."""
        with self._lock:
            request.is_committed, self._committed = True, self._committed + 1
            return self._committed - 1, RepliesRecord(self._input(), [[*self._as_reply(request)]])

    def record(self) -> RepliesRecord:
        """The replies so far. Those from before that no call has come for yet are kept while they may still fit."""
        with self._lock:
            made = [self._as_reply(request) for request in self._requests if not request.is_committed]
            waiting = [self._stored[place] for place in self._unused if place >= self._committed_before]
            fit = self._same_input and not self.has_fresh
            kept = [*made, *(reply for reply in waiting if reply.body and (fit or reply.method == TOOL))]
            return RepliesRecord(self._input(), [[*reply] for reply in kept])
