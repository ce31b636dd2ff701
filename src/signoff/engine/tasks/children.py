"""What runs beside the code that started it: a `@task`, a tool call, an async `once()` or a subgraph."""

from __future__ import annotations

from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic

from signoff.engine.drivers.effects import Steps, T, is_stop
from signoff.engine.frames import Frame
from signoff.errors import GraphInterrupt
from signoff.model.modules import loaded


class TaskFuture(Future[T], Generic[T]):
    """The result of a call that runs beside its caller. Use `result()`, or `await` it."""

    seen = False

    def __init__(self, caller: Frame) -> None:
        super().__init__()
        self._caller = caller
        self.ended: Future[None] = Future()
        """Done once the call has stopped, however it did."""
        self.ended.set_running_or_notify_cancel()

    def result(self, timeout: float | None = None) -> T:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self.seen = True
        if isinstance(error := super().exception(timeout), GraphInterrupt):
            self._caller.pause.halt()
        return error

    def add_done_callback(self, fn: Callable[[Future[T]], object]) -> None:
        """One that is added on an event loop is called there, as `asyncio.wait` expects."""
        asyncio = loaded("asyncio")
        loop = asyncio and asyncio._get_running_loop()

        def on_loop(future: Future[T]) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(fn, future)

        super().add_done_callback(on_loop if loop else fn)

    def remove_done_callback(self, fn: object) -> int:
        """For `asyncio.wait`, whose callback does nothing once it has returned."""
        return 0

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio

        return asyncio.wrap_future(self).__await__()


class Child:
    """Something that a frame has started and must outlive.

    One that has begun an outside effect is not cancelled with its run, which would have to repeat it. It is cancelled
    only if the code that waited for it gave up, as at a timeout, and then ended.
    """

    def __init__(self, caller: Frame, own: Frame | None = None) -> None:
        self.future: TaskFuture[Any] = TaskFuture(caller)
        self.ended, self._caller, self._own = self.future.ended, caller, own
        self._task: Any = None
        caller.children.add(self)

    def stop(self) -> None:
        self.future.cancel()

    def stop_if_abandoned(self) -> None:
        if self.future.cancelled() and self._task is not None:
            self._cancel_task(even_if_acting=True)

    def _cancel_task(self, even_if_acting: bool) -> None:
        def cancel() -> None:
            if even_if_acting or self._own is None or not self._own.attempt.acting:
                self._task.cancel()

        with suppress(RuntimeError):  # The loop has closed.
            self._task.get_loop().call_soon_threadsafe(cancel)

    def unseen_failure(self) -> BaseException | None:
        """An error that nobody has looked at, and that would otherwise be lost."""
        if self.future.seen or not self.future.done() or self.future.cancelled():
            return None
        error = self.future.exception()
        return error if isinstance(error, Exception) else None

    def run(self, steps: Steps[Any], cancellable: bool) -> Steps[None]:
        try:
            if not self.future.cancelled() and (cancellable or self.future.set_running_or_notify_cancel()):
                value = yield from steps
                if not cancellable or self.future.set_running_or_notify_cancel():
                    self.future.set_result(value)
        except GeneratorExit:
            raise
        except BaseException as error:
            self._caller.note_stop(error)
            if cancellable and is_stop(error) and not isinstance(error, SystemExit | KeyboardInterrupt):
                self.future.cancel()
            elif not self.future.cancelled():
                self.future.set_exception(error)
        finally:
            self.ended.set_result(None)

    def on_loop(self, steps: Steps[Any], loop: Any) -> None:
        from signoff.engine.drivers import aio

        def begin() -> None:
            self._task = aio.run_apart(aio.drive(self.run(steps, cancellable=True)))
            self.future.add_done_callback(lambda future: self._cancel_task(False) if future.cancelled() else None)

        loop.call_soon_threadsafe(begin)
