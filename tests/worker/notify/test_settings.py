"""Flags, environment variables and the TOML file."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import standardwebhooks

from signoff import Worker
from signoff.checkpoint.base import open_saver
from signoff.cli.notify_options import notifier_from
from signoff.worker.notify import Channel, Notifier
from tests.worker.notify.support import SECRET, ask, one_node

ROOT = Path(__file__).parents[3]


def test_no_destination_means_no_notifier():
    assert notifier_from(public_url="https://example.com", webhook_secret=SECRET) is None


def test_a_file_saved_on_windows_and_flags_work_together(memory, endpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("CHAT_TOKEN", "from-env")
    text = f"""
        public_url = " https://example.com/ "
        [[channel]]
        url = " JSON://{endpoint.address}/${{CHAT_TOKEN}} "
        to = "张伟 "
        language = "ZH"
        [[webhook]]
        url = "http://{endpoint.address}/file"
        events = ["Asked"]
    """
    (tmp_path / "notify.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    notifier = notifier_from(
        notify=[f"json://{endpoint.address}/flag"],
        webhook=[endpoint.url],
        webhook_secret=f" {SECRET}\n",
        notify_config=tmp_path / "notify.toml",
        default_public_url="http://127.0.0.1:8000",
    )
    question = ask(one_node(memory), terms={"approvers": "张伟"})
    Worker(db=memory, notifier=notifier).run_until_idle()
    calls = {call.path: call for call in endpoint.calls}
    assert sorted(calls) == ["/file", "/flag", "/from-env", "/hook"]
    assert calls["/from-env"].json["title"] == "等待处理：refund"
    event = standardwebhooks.Webhook(SECRET).verify(calls["/file"].body, calls["/file"].headers)
    assert event["data"]["question"]["url"] == f"https://example.com/questions/{question}"


def worker_command(folder, *options, **environment):
    (folder / "app.py").write_text("from tests.worker.notify.support import one_node\ngraph = one_node(None)\n")
    command = [sys.executable, "-c", "from signoff.cli import main; main()", "worker", f"{folder / 'app.py'}:graph"]
    options = ["--db", folder / "runs.db", "--until-idle", *options]
    return subprocess.run([*command, *options], cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)


def test_the_worker_command_takes_destinations_from_the_environment(tmp_path, endpoint):
    environment = {
        "SIGNOFF_NOTIFY": f"json://{endpoint.address}/one json://{endpoint.address}/two",
        "SIGNOFF_WEBHOOK": endpoint.url,
        "SIGNOFF_WEBHOOK_SECRET": SECRET,
        "SIGNOFF_PUBLIC_URL": "https://example.com",
    }
    assert worker_command(tmp_path, **environment).returncode == 0
    with open_saver(tmp_path / "runs.db") as saver:
        question = ask(one_node(saver))
    assert worker_command(tmp_path, **environment).returncode == 0
    assert sorted(call.path for call in endpoint.calls) == ["/hook", "/one", "/two"]
    assert all(f"https://example.com/questions/{question}".encode() in call.body for call in endpoint.calls)


def test_the_worker_command_refuses_a_webhook_without_a_secret_in_one_message(tmp_path):
    ran = worker_command(tmp_path, "--webhook", "http://127.0.0.1/tok3n")
    assert (ran.returncode, "needs a secret" in ran.stderr) == (1, True)
    assert "Traceback" not in ran.stderr
    assert "tok3n" not in ran.stderr


CHANNEL = '[[channel]]\nurl = "json://127.0.0.1/tok3n"\n'
WEBHOOK = '[[webhook]]\nurl = "http://127.0.0.1/tok3n"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no destination"),
        ("url = tok3n", "line 1"),
        ('[channel]\nurl = "json://127.0.0.1/tok3n"', "double brackets"),
        ("[[channels]]", "no setting 'channels'"),
        ("[[channel]]", "number 1: A destination's URL must start with a scheme"),
        ('[[channel]]\nurl = "nosuch://tok3n"', "cannot use this nosuch:// URL"),
        ('[[channel]]\nurl = "json://127.0.0.1/${NOT_SET_ANYWHERE}"', "NOT_SET_ANYWHERE is not set"),
        (CHANNEL + "event = 'asked'", "no setting 'event'"),
        (CHANNEL + CHANNEL + "events = ['decided']", "number 2: There is no event 'decided'. Choose from answered"),
        (CHANNEL + "to = []", "`to` takes one or more names"),
        (CHANNEL + "details = 'false'", "`details` is true or false"),
        (CHANNEL + "graphs = 3", "`graphs` takes one or more names"),
        (CHANNEL + "language = 'fr'", "no notices in 'fr'"),
        (CHANNEL + CHANNEL + "language = 'zh'", "own `name`"),
        ("public_url = 'example.com'\n" + CHANNEL, "The public URL must be a whole"),
        ("public_url = 'https://example.com/?tok3n'\n" + CHANNEL, "takes no password"),
        (WEBHOOK, "needs a secret"),
        (WEBHOOK + "secret = 'whsec_tok3n'", "needs a secret"),
        (WEBHOOK + "to = 'ana'", "no setting 'to'"),
        ('[[webhook]]\nurl = "ftp://127.0.0.1/tok3n"', "A webhook's URL must be"),
    ],
)
def test_bad_settings_are_refused_with_their_cause_and_without_their_secrets(tmp_path, caplog, text, cause):
    (tmp_path / "notify.toml").write_text(text)
    with pytest.raises(ValueError, match=cause) as refusal:
        notifier_from(notify_config=tmp_path / "notify.toml")
    assert "tok3n" not in str(refusal.value) + caplog.text


def test_a_missing_file_is_refused_by_name(tmp_path):
    with pytest.raises(ValueError, match=r"gone\.toml: No such file"):
        notifier_from(notify_config=tmp_path / "gone.toml")


def test_a_notifier_refuses_what_it_could_not_send_with():
    with pytest.raises(ValueError, match="at least one"):
        Notifier()
    with pytest.raises(TypeError, match=r"takes Channel\(url\)"):
        Notifier("json://127.0.0.1")
    with pytest.raises(ValueError, match="more than 0"):
        Notifier(Channel("json://127.0.0.1"), timeout=0)


def test_a_password_has_no_part_in_what_the_database_calls_a_destination():
    for url in ["json://me:{}@127.0.0.1/path", "json://127.0.0.1/path?user=me&pass={}&x=1"]:
        assert Channel(url.format("old")).key == Channel(url.format("new")).key
    assert len({Channel(f"mailto://127.0.0.1:2525?from=a@b.org&to={name}@b.org").key for name in ("ana", "ben")}) == 2


def test_a_missing_extra_names_the_install_command_and_only_once_a_destination_is_given():
    script = """
import sys
sys.modules["apprise"] = None
from signoff.checkpoint.base import open_saver
from signoff.cli.notify_options import notifier_from
print(notifier_from(), "httpx" in sys.modules)
notifier_from(notify=["json://127.0.0.1"])
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stdout == "None False\n"
    assert 'pip install ".[server]"' in ran.stderr
