"""An agent on the real OpenAI client, against a scripted server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from signoff import ReplayCache
from signoff.prebuilt import create_react_agent
from signoff.types import Command, interrupt
from tests.prebuilt.kit import THREAD, alone


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        deltas = [{"role": "assistant", **delta} for delta in self.server.script.pop(0)]
        reply = {
            "id": f"reply-{len(self.server.requests)}",
            "model": "scripted",
            "created": 0,
            "object": "chat.completion",
        }
        if request.get("stream"):
            reply["object"] += ".chunk"
            choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "stop"}]
            chunks = [json.dumps({**reply, "choices": [{"index": 0, **choice}]}) for choice in choices]
            kind, body = "text/event-stream", "".join(f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"])
        else:
            message = {**deltas[0], "content": "".join(delta.get("content", "") for delta in deltas)}
            usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
            choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
            kind, body = "application/json", json.dumps({**reply, "choices": choices, "usage": usage})
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.script = [], []
        for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def says(*tokens):
    return [{"content": token} for token in tokens]


def send_email(to: str):
    """Send an e-mail."""
    return f"sent to {to}"


def test_an_agent_named_by_its_model_streams_tokens_and_sends_the_approvers_edit_back(server, memory, driver):
    function = {"name": "send_email", "arguments": '{"to": "all@example.com"}'}
    server.script += [[{"tool_calls": [{"index": 0, "id": "c1", "type": "function", "function": function}]}]]
    server.script += [says("邮件", "已", "发送")]
    app = create_react_agent("openai:scripted", [send_email], checkpointer=memory, approval={"send_email": True})
    (question,) = app.invoke({"messages": ["tell them"]}, THREAD)["__interrupt__"]
    assert question.value["args"] == {"to": "all@example.com"}
    answer = Command(resume={"approved": True, "args": {"to": "ana@example.com"}})
    chunks = driver.stream(app, answer, THREAD, stream_mode="messages")
    assert [(about["langgraph_node"], chunk.content.split("\n")[0]) for chunk, about in chunks if chunk.content] == [
        ("tools", "sent to ana@example.com"),
        *(("agent", token) for token in ("邮件", "已", "发送")),
    ]
    first, second = server.requests
    assert first["tools"][0]["function"]["name"] == "send_email"
    assert json.loads(second["messages"][1]["tool_calls"][0]["function"]["arguments"]) == {"to": "ana@example.com"}


class Mail(BaseModel):
    subject: str


@pytest.mark.filterwarnings("error::signoff.errors.QuestionChanged")
@pytest.mark.parametrize("mode", ["updates", "messages"])
def test_a_resumed_node_sends_no_second_request(server, memory, mode):
    server.script += [says("a ", "plan"), says('{"subject":', ' "Hello"}')]

    def node(state):
        model = ChatOpenAI(model="scripted", cache=ReplayCache(), max_retries=0)
        mail = model.with_structured_output(Mail).invoke([model.invoke("plan"), "write"])
        interrupt(mail)
        return {"messages": [mail.subject]}

    app = alone(node, memory)
    list(app.stream({"messages": []}, THREAD, stream_mode=mode))
    assert app.invoke(Command(resume=True), THREAD)["messages"][0].content == "Hello"
    assert len(server.requests) == 2
