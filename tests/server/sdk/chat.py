"""A chat agent whose tool needs approval."""

import json
import re
import threading
from collections import defaultdict
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from signoff.prebuilt import create_react_agent


class Echo(BaseChatModel):
    """Calls `pay` when told "pay", and else repeats what it heard. "stall X" stalls it until it hears "release X"."""

    gates: Any
    _llm_type = "echo"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        return generate_from_stream(self._stream(messages))

    def _stream(self, messages, *_, **__):
        heard = messages[-1].content
        verb, _, name = heard.partition(" ")
        if heard == "pay":
            call = {"name": "pay", "args": json.dumps({"amount": 5}), "id": uuid4().hex, "index": 0}
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[call]))
            return
        if verb == "release":
            self.gates[name].set()
        for word in re.findall(r"\S+\s*", f"heard {heard}"):
            yield ChatGenerationChunk(message=AIMessageChunk(word))
            assert verb != "stall" or self.gates[name].wait(60)


def pay(amount: int) -> str:
    """Pay an amount."""
    return f"paid {amount}"


def agent(saver, approval=True):
    model = Echo(gates=defaultdict(threading.Event))
    return create_react_agent(model, [pay], approval={"pay": approval}, checkpointer=saver, name="agent")


def saying(text):
    return {"messages": [{"type": "human", "content": text}]}
