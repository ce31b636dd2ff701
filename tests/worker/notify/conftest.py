import pytest
from apprise.plugins.dingtalk import NotifyDingTalk
from apprise.plugins.feishu import NotifyFeishu
from apprise.plugins.wecombot import NotifyWeComBot

from tests.worker.notify.support import Endpoint, Mailbox, one_node


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def endpoints():
    """Makes as many endpoints as a test needs."""
    made = []
    yield lambda: made.append(Endpoint()) or made[-1]
    for one in made:
        one.close()


@pytest.fixture
def endpoint(endpoints):
    return endpoints()


@pytest.fixture
def robot(endpoint, monkeypatch):
    for plugin, query in [(NotifyDingTalk, "token={token}"), (NotifyWeComBot, "key={key}"), (NotifyFeishu, "{token}")]:
        monkeypatch.setattr(plugin, "notify_url", f"{endpoint.url}?{query}")
    return endpoint


@pytest.fixture
def mailbox():
    box = Mailbox()
    box.server.start()
    yield box
    box.server.stop()


@pytest.fixture
def graph(saver):
    return one_node(saver)
