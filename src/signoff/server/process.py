"""Running the application as a process of its own."""

import os
import signal
import socket
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import uvicorn
from fastapi import FastAPI

from signoff.errors import SignoffError

GRACE_SECONDS = 10


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family)
    except OSError as error:
        raise SignoffError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Nothing was started. Try another --port."
        ) from None
    # Connections inherit it. Without it, a body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: FastAPI, listener: socket.socket, on_start: Callable[[], None]) -> None:
    """Serve until SIGTERM or Ctrl-C. Requests get `GRACE_SECONDS` to finish, and runs stop at a step's end.

    A second signal ends the process at once. What was running is then taken up as after a crash.
    """
    services = app.state.services

    class Server(uvicorn.Server):
        def capture_signals(self) -> Any:
            return nullcontext()  # uvicorn's handlers would go on waiting for a node that hangs.

        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            if self.started:
                on_start()

        async def on_tick(self, counter: int) -> bool:
            return await super().on_tick(counter) or bool(services.control.drain_requested)

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # Streams watch this, and uvicorn waits for them before it ends the lifespan.
            services.control.request_drain("the server is stopping")
            await super().shutdown(sockets)

    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,  # A one-time link's secret is in its URL.
        server_header=False,
        # A sign-in proxy is known by its address, which X-Forwarded-For would replace.
        proxy_headers=services.settings.proxy is None,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = Server(config)

    def on_signal(number: int, _: object) -> None:
        if server.should_exit:
            os._exit(128 + number)  # A container's first process would ignore the signal's default action.
        server.should_exit = True

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, on_signal)
    server.run([listener])
    if not (server.started and server.should_exit):
        raise SignoffError("The server stopped on an error, which its log gives. Questions and decisions are kept.")
