"""Applications as users write them, for gunicorn and uvicorn to load. Each payment is a line in ./ledger."""

import asyncio
import os
import time
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.responses import StreamingResponse

from signoff import Worker, approve, once
from signoff.checkpoint.base import open_saver
from signoff.types import Command
from tests.engine.hosts.support import one_node, paying, thread


def charge(name):
    with open("ledger", "a") as ledger:
        ledger.write(f"{name}\n")
    time.sleep(0.02)
    return name


async def acharge(name):
    await asyncio.sleep(0.02)
    with open("ledger", "a") as ledger:
        ledger.write(f"{name}\n")
    return name


def wsgi():
    graph = paying(open_saver(os.environ["SIGNOFF_DB"]), charge)
    graph.invoke({}, thread("before the fork"))

    def app(environ, start_response):
        _, verb, name = environ["PATH_INFO"].split("/")
        result = graph.invoke({"value": name} if verb == "ask" else Command(resume=True), thread(name))
        start_response("200 OK", [("x-pid", str(os.getpid()))])
        return [str(result.get("paid", "asked")).encode()]

    return app


def asgi():
    async def pay(state):
        return {"paid": bool(approve("pay")) and await once("charge", acharge, state["value"])}

    saver = open_saver(os.environ["SIGNOFF_DB"])
    graphs = {"sync": paying(saver, charge), "async": one_node(saver, pay).copy({"name": "async"})}

    @asynccontextmanager
    async def lifespan(_):
        working = asyncio.create_task(Worker(*graphs.values()).arun())
        yield
        working.cancel()
        await asyncio.wait([working])

    app = FastAPI(lifespan=lifespan)

    @app.post("/ask/{kind}/{name}")
    async def ask(kind: str, name: str):
        await graphs[kind].ainvoke({"value": name}, thread(name))

    @app.post("/resume/{kind}/{name}/{mode}")
    async def resume(kind: str, name: str, mode: str):
        chunks = graphs[kind].astream(Command(resume=True), thread(name), stream_mode=mode)
        return StreamingResponse(f"{chunk}\n" async for chunk in chunks)

    return app
