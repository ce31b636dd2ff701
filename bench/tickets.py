"""LangChain's agent as it is deployed: the same program on both libraries, with their default settings.

A ticket is two calls. In the first the agent looks an order up and asks to refund it; in the second it gets a yes,
refunds and replies. Each workload returns seconds for one ticket.
"""

import asyncio
import time
from importlib import import_module
from typing import Any

from bench.probes import expect, timed
from bench.programs import Library, config, kilobyte

MODEL_SECONDS = 0.06
_ASK = {"messages": [("user", "The lamp in order 2041 came broken.")]}


class Shop:
    def __init__(self, library: str) -> None:
        if library == "signoff":
            import_module(library).install()
        self.lib = Library(library)
        self._yes = self.lib.types.Command(resume={"decisions": [{"type": "approve"}]})

    def agent(self, saver: Any, model_seconds: float = 0) -> Any:
        from langchain.agents import create_agent
        from langchain.agents.middleware import HumanInTheLoopMiddleware
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessage
        from langchain_core.outputs import ChatGeneration, ChatResult

        class Script(BaseChatModel):
            _llm_type = "script"

            def bind_tools(self, tools: Any, **_: Any) -> Any:
                return self

            def _generate(self, messages: list[Any], *_: Any, **__: Any) -> ChatResult:
                if model_seconds:
                    time.sleep(model_seconds)
                name = {None: "find_order", "find_order": "refund"}.get(messages[-1].name)
                calls = [{"name": name, "args": {"order": 2041}, "id": f"call{len(messages)}"}] if name else []
                return ChatResult(
                    generations=[ChatGeneration(message=AIMessage(f"Turn {len(messages)}", tool_calls=calls))]
                )

        def find_order(order: int) -> str:
            """Give an order's details."""
            return kilobyte(order)

        def refund(order: int) -> str:
            """Pay an order back."""
            return "paid back"

        review = HumanInTheLoopMiddleware({"refund": True})
        agent = create_agent(Script(), [find_order, refund], middleware=[review], checkpointer=saver)
        expect(type(agent).__module__.startswith(self.lib.name), f"the agent runs on {self.lib.name}")
        return agent

    @staticmethod
    def _check(paused: Any, done: Any) -> None:
        expect(paused["__interrupt__"] and done["messages"][-2].text == "paid back", "the agent asks and then refunds")

    def ticket(self, asking: Any, finishing: Any, number: int) -> None:
        self._check(asking.invoke(_ASK, config(number)), finishing.invoke(self._yes, config(number)))

    async def aticket(self, agent: Any, number: int) -> None:
        self._check(await agent.ainvoke(_ASK, config(number)), await agent.ainvoke(self._yes, config(number)))

    def in_a_row(self, agent: Any, count: int) -> float:
        self.ticket(agent, agent, count)  # Opens the connections.
        return sum(timed(self.ticket, agent, agent, number) for number in range(count)) / count


def tickets(library: str, count: int, db: str | None, model_seconds: float = 0) -> float:
    with (shop := Shop(library)).lib.saver(db) as saver:
        return shop.in_a_row(shop.agent(saver, model_seconds), count)


def with_model(library: str, count: int, db: str | None) -> float:
    return tickets(library, count, db, MODEL_SECONDS)


def pooled(library: str, count: int, db: str | None) -> float:
    """A pooler in transaction mode takes no prepared statements, and LangGraph has to be told so."""
    import psycopg

    shop = Shop(library)
    with psycopg.connect(db, autocommit=True, prepare_threshold=None, row_factory=psycopg.rows.dict_row) as connection:
        (saver := import_module(f"{library}.checkpoint.postgres").PostgresSaver(connection)).setup()
        took = shop.in_a_row(shop.agent(saver), count)
        getattr(saver, "close", lambda: None)()
        return took


def long_chat(library: str, count: int, db: str | None) -> float:
    """On one thread of 400 messages, which two copies of the agent serve in turn."""
    shop = Shop(library)
    with shop.lib.saver(db) as one, shop.lib.saver(db) as other:
        agents = shop.agent(one), shop.agent(other)
        past = [("assistant" if number % 2 else "user", kilobyte(number)[:512]) for number in range(400)]
        agents[0].update_state(config(), {"messages": past}, as_node="model")
        shop.ticket(*agents, 0)
        return sum(timed(shop.ticket, *agents, 0) for _ in range(count)) / count


def crowd(library: str, count: int, db: str | None) -> float:
    """All at once on one event loop, with ten connections."""
    from psycopg.rows import dict_row
    from psycopg_pool import AsyncConnectionPool

    shop, options = Shop(library), {"autocommit": True, "row_factory": dict_row}

    async def serve() -> float:
        async with AsyncConnectionPool(db, min_size=10, kwargs=options, open=False) as pool:
            saver = import_module(f"{library}.checkpoint.postgres.aio").AsyncPostgresSaver(pool)
            await saver.setup()
            await shop.aticket(agent := shop.agent(saver), count)
            started = time.perf_counter()
            await asyncio.gather(*(shop.aticket(agent, number) for number in range(count)))
            took = time.perf_counter() - started
            getattr(saver, "close", lambda: None)()
            return took / count

    return asyncio.run(serve())
