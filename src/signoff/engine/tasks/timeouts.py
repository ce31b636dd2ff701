"""Time limits on async work."""

import asyncio
import time
from typing import Any

from signoff.engine import hooks
from signoff.engine.frames import Frame
from signoff.engine.program import Work
from signoff.errors import NodeTimeoutError


class Timer:
    """The limits of one attempt."""

    def __init__(self, frame: Frame, work: Work) -> None:
        assert work.timeout is not None
        self._work, self._policy = work, work.timeout
        self._since = {"run": 0.0, "idle": 0.0}
        frame.env.watch_progress(self._beat)
        if self._policy.idle_timeout is not None and self._policy.refresh_on == "auto" and frame.attempt.number == 1:
            hooks.plugged.watch_progress(frame)

    def _beat(self, heartbeat: bool) -> None:
        if heartbeat or self._policy.refresh_on == "auto":
            self._since["idle"] = time.monotonic()

    async def run(self, *args: Any, **kwargs: Any) -> Any:
        assert self._work.afn is not None
        self._since = dict.fromkeys(self._since, time.monotonic())
        task = asyncio.ensure_future(self._work.afn(*args, **kwargs))
        try:
            while not task.done():
                ends, kind = min((self._since[kind] + limit, kind) for kind, limit in self._policy.limits().items())
                if ends <= time.monotonic():
                    raise NodeTimeoutError(self._work.name, time.monotonic() - self._since["run"], kind)
                await asyncio.wait([task], timeout=ends - time.monotonic())
        finally:
            if task.cancel():
                await asyncio.wait([task])
        return task.result()
