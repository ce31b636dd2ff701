"""Putting the application together."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from fastapi import FastAPI

from signoff.approvals.inbox import Inbox
from signoff.checkpoint import users
from signoff.checkpoint.base import BaseCheckpointSaver, database_of, open_saver
from signoff.server import problems
from signoff.server.guards import Guards
from signoff.server.people import Proxy
from signoff.server.services import Authenticate, Graph, Services, Settings
from signoff.worker.worker import Sender, Worker


def create_app(
    *graphs: Graph,
    db: BaseCheckpointSaver | str | os.PathLike[str] | None = None,
    authenticate: Authenticate | None = None,
    proxy: Proxy | None = None,
    context: Any = None,
    worker: bool = True,
    concurrency: int = 4,
    notifier: Sender | None = None,
    allowed_hosts: Iterable[str] | None = None,
    cors_origins: Iterable[str] = (),
    public_metrics: bool = False,
) -> FastAPI:
    """The inbox, the API and the SDK's routes for these graphs, or for `db` alone."""
    saver = db if isinstance(db, BaseCheckpointSaver) else open_saver(db) if db else graphs[0].checkpointer
    database = database_of(saver)
    settings = Settings(authenticate, proxy, public_metrics)
    named = {graph.name: graph for graph in graphs}
    services = Services(saver, database, Inbox(saver), named, context, settings, database.write(users.csrf_secret))

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        crew = Worker(*graphs, concurrency=concurrency, context=context, notifier=notifier, db=saver)
        running = asyncio.create_task(asyncio.to_thread(crew.run if worker else crew.stop))
        try:
            yield
        finally:
            services.control.request_drain("the server is stopping")
            crew.stop()
            await running

    app = FastAPI(title="signoff", version=version("signoff"), docs_url=None, redoc_url=None, lifespan=lifespan)
    app.state.services = services
    for kind in problems.REFUSALS:
        app.add_exception_handler(kind, problems.refuse)
    for part in ("api", "sdk", "web"):
        if find_spec(name := f"signoff.server.{part}") and hasattr(module := import_module(name), "router"):
            app.include_router(module.router)
    app.add_middleware(Guards, hosts=allowed_hosts)
    return app
