import json
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest


def last_line(ran):
    return ran.ok().splitlines()[-1]


def test_a_piped_confirmation_makes_the_transfer(process, each_db):
    ran = process("demo", input="确认\n", env={"LC_ALL": "C"})
    assert "向张三转账 $100 (transfer $100 to Zhang San)" in ran.ok() and "no money moves" in ran.out
    assert last_line(ran) == "transferred"


@pytest.mark.parametrize(
    ("typed", "ending"),
    [
        *((word, "transferred") for word in ["y", " YES \r\n", "\ufeff确认\n", "　Ｙ\n"]),
        *((word, "cancelled") for word in ["N\n", "no\n", " 取消 \n"]),
    ],
)
def test_the_transfer_takes_yes_and_no_as_people_type_them(cli, typed, ending):
    assert last_line(cli("demo", "transfer", input=typed)) == ending


def test_anything_else_is_asked_again(process):
    ran = process.end(process.start("demo"), b"\nmaybe\n\xff\xfe\nyes please\nn\n")
    assert ran.ok().count("Please answer") == 4 and last_line(ran) == "cancelled"


def test_the_end_of_input_leaves_the_run_for_the_same_command(cli, each_db):
    for _ in range(2):
        paused = cli("demo", input="").ok()
        assert "The run is paused" in paused and "transferred" not in paused
    [question] = cli.json("inbox")
    assert last_line(cli("demo", input="y\n")) == "transferred"
    assert cli.json("show", question["id"])["outcome"] == "approved"
    fresh = cli.json("demo", input="n\n")
    assert fresh["thread_id"] != question["thread_id"] and fresh["values"]["status"] == "cancelled"


def at_the_prompt(process):
    child, seen = process.start("demo"), b""
    while b"Approve?" not in seen:
        seen += (chunk := child.stdout.read1())
        assert chunk
    return child


def test_ctrl_c_leaves_the_run_paused_and_says_so(cli, process):
    child = at_the_prompt(process)
    child.send_signal(signal.SIGINT)
    child.wait(60)
    stopped = process.end(child)
    assert (stopped.code, stopped.err) == (130, "") and "The run is paused" in stopped.out
    cli("approve", cli.json("inbox")[0]["id"]).ok()
    assert last_line(cli("demo", input="")) == "transferred"


def test_a_decision_made_elsewhere_during_the_prompt_stands(cli, process):
    child = at_the_prompt(process)
    cli("reject", cli.json("inbox")[0]["id"], "--as", "ana").ok()
    ran = process.end(child, b"y\n")
    assert "ana already rejected" in ran.ok() and last_line(ran) == "cancelled"


def test_the_review_waits_at_its_breakpoint_and_publishes_the_edit(cli, each_db):
    for _ in range(2):
        assert "The run is paused" in cli("demo", "review", input="").ok()
    assert last_line(cli("demo", "review", input="我们搬家了\r\n")) == "published: 我们搬家了"
    assert last_line(cli("demo", "review", input="\n")).startswith("published: We are pleased")


@pytest.mark.parametrize(("typed", "ending"), [("y", "sent to li.si@example.com: Meeting moved"), ("n", "not sent")])
def test_the_email_is_sent_only_if_approved(cli, typed, ending):
    ran = cli("demo", "email", input=typed)
    assert "scripted, and no mail moves" in ran.ok() and "send_email" in ran.out and last_line(ran) == ending


def test_the_web_demo_serves_an_inbox_with_waiting_questions(cli, process):
    child = process.start("demo", "--web", "--port", 0)
    url = child.stdout.readline().decode().split()[-1]
    assert url.startswith("http://127.0.0.1:")
    assert httpx.get(f"{url}/healthz", trust_env=False, timeout=60).status_code == 200
    assert cli.json("inbox")
    child.terminate()
    assert "Traceback" not in process.end(child).err


@pytest.fixture
def model(monkeypatch):
    """OpenAI's chat route on loopback. It records `requests`, and answers with the next of `replies`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            status, reply = server.replies.pop(0)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.replies = [], []
        for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def proposal(*recipients):
    calls = [
        {
            "id": to,
            "type": "function",
            "function": {"name": "send_email", "arguments": json.dumps({"to": to, "subject": "周五", "body": "Hi"})},
        }
        for to in recipients
    ]
    message = {"role": "assistant", "content": "", "tool_calls": calls}
    return 200, {
        "id": "1",
        "model": "gpt-4o-mini",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
    }


EMAIL = ["demo", "email", "--model", "openai:gpt-4o-mini"]


def test_a_real_model_is_called_once_however_often_the_run_resumes(cli, model):
    model.replies.append(proposal("a@example.com", "b@example.com"))
    paused = cli(*EMAIL, input="y\n").ok()
    assert "The run is paused" in paused and "the model is openai:gpt-4o-mini" in paused
    assert last_line(cli(*EMAIL, input="n\n")) == "sent to a@example.com: 周五; not sent"
    [request] = model.requests
    assert (request["model"], request["tools"][0]["function"]["name"]) == ("gpt-4o-mini", "send_email")


def test_a_models_error_is_one_message_and_the_same_command_tries_again(cli, model):
    model.replies += [(401, {"error": {"message": "Incorrect API key"}}), proposal()]
    failed = cli(*EMAIL)
    assert (failed.code, failed.err.count("\n")) == (1, 1) and "Incorrect API key" in failed.err
    assert last_line(cli(*EMAIL)) == "the model proposed no e-mail"


def test_a_model_without_langchain_names_what_to_install(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain.chat_models", None)
    assert "pip install langchain" in cli(*EMAIL).refusal()


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("lottery", "transfer, review, email"),
        ("transfer --model x", "goes with the email"),
        ("email --model nobody:nothing", "Cannot use the model"),
        ("--port 1", "goes with --web"),
        ("email --web", "its own questions"),
    ],
)
def test_options_that_do_not_go_together_are_refused(cli, tmp_path, args, cause):
    assert cause in cli("demo", *args.split()).refusal()
    assert list(tmp_path.iterdir()) == []
