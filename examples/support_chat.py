"""A support chat for two shops. A refund waits for that shop's staff, and the customer is told how it went.

    python examples/support_chat.py
    http://127.0.0.1:8000/sign-in/carol    a customer of acme: ask for "a refund of 30"
    http://127.0.0.1:8000/sign-in/ana      acme's staff, in a private window: decide it. gus, of globex, cannot see it

The model is scripted. For a real one, install langchain-openai and set OPENAI_MODEL and OPENAI_API_KEY.
"""

import json
import os
import re
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from uuid import uuid4

import uvicorn
from fastapi import Body, Depends, FastAPI, HTTPException, Request
from fastapi.responses import FileResponse, RedirectResponse, StreamingResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult

from signoff import Inbox
from signoff.checkpoint.sqlite import SqliteSaver
from signoff.config import get_config
from signoff.errors import ThreadBusy, UnknownThread
from signoff.prebuilt import create_react_agent
from signoff.server import Principal, create_app


class ScriptedModel(BaseChatModel):
    """Stands in for a chat model: it asks for a refund of any amount that is named, and reports the tool's result."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        return generate_from_stream(self._stream(messages))

    def _stream(self, messages: list[BaseMessage], *args: Any, **options: Any) -> Iterator[ChatGenerationChunk]:
        heard, calls = messages[-1], []
        text = str(heard.content) if heard.type == "tool" else "How much should I refund?"
        if heard.type == "human" and (amount := re.search(r"\d+", str(heard.content))):
            text = "Let me ask a colleague about that."
            calls = [{"name": "refund", "args": json.dumps({"amount": int(amount[0])}), "id": uuid4().hex, "index": 0}]
        for word in re.findall(r"\S+\s*", text):
            yield ChatGenerationChunk(message=AIMessageChunk(word))
        yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=calls))


def chat_model() -> BaseChatModel:
    if "OPENAI_MODEL" not in os.environ:
        return ScriptedModel()
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model=os.environ["OPENAI_MODEL"])


def refund(amount: int) -> str:
    """Pay an amount back to the customer."""
    return f"We have refunded {amount} to you."


def shops_staff(args: dict[str, Any]) -> list[str]:
    """The shop comes from the signed-in customer, never from what they or the model wrote."""
    return [f"group:{get_config()['configurable']['shop']}-staff"]


saver = SqliteSaver("support.db")
approval = {"refund": {"approvers": shops_staff}}
agent = create_react_agent(chat_model(), [refund], approval=approval, checkpointer=saver, name="support")
inbox = Inbox(saver)


class User(NamedTuple):
    shop: str
    is_staff: bool = False


# This stands in for your own sign-in. It believes whatever name it is given.
USERS = {"carol": User("acme"), "ana": User("acme", True), "dave": User("globex"), "gus": User("globex", True)}


def staff_member(request: Request) -> Principal | None:
    user = USERS.get(name := request.cookies.get("user", ""))
    return Principal(name, [f"{user.shop}-staff"]) if user and user.is_staff else None


def conversation(request: Request) -> dict[str, str]:
    """Each customer has one thread."""
    if (user := USERS.get(name := request.cookies.get("user", ""))) is None:
        raise HTTPException(401, "Sign in first.")
    return {"thread_id": f"{user.shop}:{name}", "shop": user.shop}


Conversation = Annotated[dict[str, str], Depends(conversation)]
approvals = create_app(agent, authenticate=staff_member)
app = FastAPI(lifespan=approvals.router.lifespan_context)  # This runs the worker, which carries decisions out.
app.mount("/approvals", approvals)


@app.get("/sign-in/{name}")
def sign_in(name: str) -> RedirectResponse:
    if name not in USERS:
        raise HTTPException(404, f"The users are {', '.join(USERS)}.")
    response = RedirectResponse("/approvals/" if USERS[name].is_staff else "/")
    response.set_cookie("user", name, httponly=True)
    return response


@app.get("/")
def page() -> FileResponse:
    return FileResponse(Path(__file__).with_suffix(".html"))


@app.post("/chat")
async def chat(text: Annotated[str, Body(embed=True)], mine: Conversation) -> StreamingResponse:
    """The agent's reply, token by token."""
    if await inbox.apending(thread_id=mine["thread_id"]):  # New input would take the place of the open question.
        raise HTTPException(409, "A colleague is still looking at your refund.")

    async def tokens() -> AsyncIterator[str]:
        said = {"messages": [("user", text)]}
        try:
            async for message, _ in agent.astream(said, {"configurable": mine}, stream_mode="messages"):
                if isinstance(message, AIMessageChunk):
                    yield message.text
        except ThreadBusy:
            yield "I am still working on your last message. Please send that again in a moment."

    return StreamingResponse(tokens(), media_type="text/plain")


@app.get("/result")
async def result(mine: Conversation) -> dict[str, str | None]:
    """The agent's last word, once any refund has been decided and carried out. The page asks until there is one."""
    try:
        outcome = await inbox.ajoin(mine["thread_id"], timeout=25)
    except TimeoutError:
        return {"text": None}
    except UnknownThread:
        raise HTTPException(404, "Send a message first.") from None
    if outcome.status != "done":
        return {"text": "Sorry, we could not finish that. Please ask again."}
    return {"text": (await agent.aget_state({"configurable": mine})).values["messages"][-1].text}


if __name__ == "__main__":
    uvicorn.run(app)
