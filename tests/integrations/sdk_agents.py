"""The same small agent in each SDK, and the model server that it talks to."""

import json
import os
import signal
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path
from uuid import uuid4

from signoff import Worker
from signoff.checkpoint.base import open_saver

QUIET = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "PYDANTIC_AI_NO_VERSION_CHECK": "1", "OPENAI_API_KEY": "none"}
os.environ.update(QUIET)


class ModelServer(ThreadingHTTPServer):
    """Speaks OpenAI's Responses API. A request takes the next of `script`: a text, (tool, args)s, or None to fail."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests, self.url = [], [], f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def heard(self):
        return json.dumps(self.requests[-1]["input"], ensure_ascii=False)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        if (reply := self.server.script.pop(0)) is None:
            self.send_error(400)
            return
        if isinstance(reply, str):
            text = {"type": "output_text", "text": reply, "annotations": []}
            items = [{"type": "message", "role": "assistant", "content": [text]}]
        else:
            call = {"type": "function_call"}
            items = [call | {"call_id": uuid4().hex, "name": n, "arguments": json.dumps(args)} for n, args in reply]
        output = [{"id": uuid4().hex, "status": "completed", **item} for item in items]
        whole = {"id": uuid4().hex, "object": "response", "created_at": 1, "model": "scripted", "status": "completed"}
        body = json.dumps(whole | {"output": output}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def act(what):
    """Note an effect in the current folder, and die after it if a file there says so."""
    with open("effects", "a", encoding="utf-8") as file:
        file.write(f"{what}\n")
    if (fuse := Path(f"die after {what}")).exists():
        fuse.unlink()
        os.kill(os.getpid(), signal.SIGKILL)


def effects():
    return Path("effects").read_text("utf-8").splitlines() if Path("effects").exists() else []


def look_up(order: str) -> dict:
    """Find an order."""
    act(f"look_up {order}")
    return {"order": order, "total": 500}


def pay(amount: int, currency: str = "CNY") -> str:
    """Pay a refund."""
    act(f"pay {amount!r}")
    return f"Paid {amount} {currency}."


async def notify() -> str:
    """Tell the customer."""
    act("notify")
    return "Sent."


@dataclass
class Sdk:
    name: str

    def agent(self, *tools, marked=(), **options):
        if self.name == "openai_agents":
            from agents import Agent, function_tool

            made = [function_tool(tool, needs_approval=tool in marked) if callable(tool) else tool for tool in tools]
            return Agent(**{"name": "refunds", "model": "scripted", "tools": made, **options})
        from pydantic_ai import Agent, Tool

        made = [Tool(tool, requires_approval=tool in marked) if callable(tool) else tool for tool in tools]
        return Agent("openai-responses:scripted", name="refunds", tools=made, **options)

    def graph(self, agent, saver, approval=None):
        return import_module(f"signoff.integrations.{self.name}").as_graph(agent, approval=approval, checkpointer=saver)

    def refunds(self, saver):
        return self.graph(self.agent(look_up, pay, notify), saver, {"pay": True})

    def work(self, db_url, model_url):
        os.environ["OPENAI_BASE_URL"] = model_url
        Worker(self.refunds(open_saver(db_url))).run_until_idle()
