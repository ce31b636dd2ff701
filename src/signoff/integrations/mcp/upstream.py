"""The connection to one of the servers behind the gateway."""

import asyncio
import logging
import os
import threading
from contextlib import AsyncExitStack
from typing import Any, TextIO

from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

from signoff.errors import SignoffError
from signoff.integrations.mcp import sdk
from signoff.integrations.mcp.config import ServerConfig
from signoff.integrations.mcp.sdk import Json
from signoff.model.secrets import error_text

START_SECONDS = 60
_PING_SECONDS = 2

logger = logging.getLogger("signoff.mcp")


class ServerGone(SignoffError):
    """A server cannot be started or reached, or its connection ended before it answered."""


class Upstream:
    """A server that has gone is connected again for the next request. No request is ever sent twice."""

    def __init__(self, name: str, config: ServerConfig, env: dict[str, str]) -> None:
        self.name, self.config, self._env = name, config, env
        self.greeting: Json = {}
        self._lock, self._closing = asyncio.Lock(), asyncio.Event()
        self._session: ClientSession | None = None
        self._connection: asyncio.Task[None] | None = None

    def has(self, capability: str) -> bool:
        return self.greeting["capabilities"].get(capability) is not None

    def described(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return self.config.masked(error_text(error))

    def _log(self) -> TextIO:
        """A file for the server's standard error, which joins our log with its credentials masked."""
        read, write = os.pipe()

        def copy() -> None:
            with open(read, encoding="utf-8", errors="replace") as lines:
                for line in lines:
                    logger.info("%s: %s", self.name, self.config.masked(line).rstrip())

        threading.Thread(target=copy, daemon=True).start()
        return open(write, "w", encoding="utf-8")

    async def _transport(self, stack: AsyncExitStack) -> Any:
        config = self.config
        if config.url is None:
            command, env = os.path.expanduser(config.command or ""), config.env | self._env
            process = StdioServerParameters(command=command, args=config.args, env=env, cwd=config.folder)
            return stdio_client(process, stack.enter_context(self._log()))
        if config.type == "sse":
            return sse_client(config.url, config.headers)
        client = await stack.enter_async_context(create_mcp_http_client(config.headers))
        return streamable_http_client(config.url, http_client=client)

    async def _hold(self, opened: asyncio.Future[ClientSession], closing: asyncio.Event) -> None:
        """The SDK's connections have to be opened and closed by one task."""
        try:
            async with AsyncExitStack() as stack:
                read, write, *_ = await stack.enter_async_context(await self._transport(stack))
                session = await stack.enter_async_context(ClientSession(read, write))
                self.greeting = sdk.as_json(await asyncio.wait_for(session.initialize(), START_SECONDS))
                opened.set_result(session)
                await closing.wait()
        except Exception as error:
            if not opened.done():
                cause = f"The server {self.name!r} cannot be started or reached ({self.described(error)})."
                opened.set_exception(ServerGone(f"{cause} Check its entry in the servers file."))

    async def _is_there(self, session: ClientSession | None) -> bool:
        if session is not self._session or self._connection is None or self._connection.done():
            return False
        try:
            await asyncio.wait_for(sdk.send(session, "ping"), _PING_SECONDS)
        except Exception as error:
            # A server that is busy, or knows no ping, is still there.
            return isinstance(error, TimeoutError) or sdk.code_of(error) == sdk.METHOD_NOT_FOUND
        return True

    async def connect(self) -> None:
        """Make sure that the server is there, or raise `ServerGone`."""
        async with self._lock:
            if self._session is None or not await self._is_there(self._session):
                await self.close()
                opened: asyncio.Future[ClientSession] = asyncio.Future()
                self._closing = asyncio.Event()
                self._connection = asyncio.create_task(self._hold(opened, self._closing))
                self._session = await opened

    async def close(self) -> None:
        session, self._session = self._session, None
        self._closing.set()
        if self._connection is not None:
            if session is None:
                self._connection.cancel()
            await asyncio.wait([self._connection])

    async def send(self, method: str, params: Json | None = None) -> Json:
        """Send a request on the present connection. Over HTTP, only a ping shows that its server has died."""
        reply = asyncio.create_task(sdk.send(session := self._session, method, params))
        try:
            while not (await asyncio.wait([reply], timeout=_PING_SECONDS))[0]:
                if not await self._is_there(session) and not reply.done():
                    raise ServerGone(f"The server {self.name!r} went away before it answered.")
            return reply.result()
        finally:
            reply.cancel()

    async def request(self, method: str, params: Json | None = None) -> Json:
        await self.connect()
        return await self.send(method, params)

    async def listed(self, method: str, field: str) -> list[Json]:
        """Every page of a list. It is empty if the server has no such things."""
        if not self.has(method.partition("/")[0]):
            return []
        try:
            pages = [await self.request(method)]
        except Exception as error:
            if sdk.code_of(error) == sdk.METHOD_NOT_FOUND:
                return []
            raise ServerGone(f"The server {self.name!r} cannot list its {field} ({self.described(error)}).") from None
        while cursor := pages[-1].get("nextCursor"):
            pages.append(await self.send(method, {"cursor": cursor}))
        return [item for page in pages for item in page[field]]
