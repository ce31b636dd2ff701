"""PostgreSQL as it is hosted: some way off, and perhaps behind PgBouncer."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from urllib.parse import urlsplit

from bench.probes import Child, Place, postgres

ONE_WAY_SECONDS = 0.001


class _Leg(asyncio.Protocol):
    """One end of a relayed connection. What it receives goes out of the other end a little later."""

    def __init__(self, other: "_Leg | None" = None, target: int = 0) -> None:
        self.other, self._target = other, target

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport, self._loop = transport, asyncio.get_running_loop()
        if self.other is None:
            transport.pause_reading()
            self.other = _Leg(self)
            self._joining = self._loop.create_task(self._join())

    async def _join(self) -> None:
        await self._loop.create_connection(lambda: self.other, "127.0.0.1", self._target)
        self.transport.resume_reading()

    def data_received(self, data: bytes) -> None:
        self._loop.call_later(ONE_WAY_SECONDS, self.other.transport.write, data)

    def connection_lost(self, _: Exception | None) -> None:
        self._loop.call_later(2 * ONE_WAY_SECONDS, self.other.transport.close)


def relay(target: int) -> int:
    """Start relaying to a port on loopback, and return the relay's own. It lasts as long as its process."""
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(loop.create_server(lambda: _Leg(target=target), "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return server.sockets[0].getsockname()[1]


@contextmanager
def far(*, pooled: bool = False) -> Iterator[Place]:
    from tests.worker.fleet.support import at_port, pgbouncer

    with ExitStack() as stack:
        near = stack.enter_context(postgres())
        url = stack.enter_context(near())
        url = stack.enter_context(pgbouncer(url)) if pooled else url
        port = stack.enter_context(Child()).call(relay, urlsplit(url).port)
        yield lambda: nullcontext(at_port(stack.enter_context(near()), port))
