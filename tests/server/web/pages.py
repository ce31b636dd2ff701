"""Reading pages and sending their forms back as a browser would, and graphs that ask in other ways."""

from html.parser import HTMLParser

from axe_playwright_python.sync_playwright import Axe

from signoff.graph import END, START, StateGraph
from signoff.types import interrupt
from tests.server.running import State


class Page(HTMLParser):
    """A reply's `status`, `text` and `links`, and its main form's `fields`, `labels` and `buttons`."""

    def __init__(self, client, reply):
        super().__init__()
        self.client, self.reply, self.status = client, reply, reply.status_code
        self.fields, self.labels, self.buttons, self.links, self._words = {}, {}, {}, [], []
        self._tag, self._attributes, self._legend = None, {}, None
        self.feed(reply.text)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        if tag in ("label", "legend", "button", "textarea"):
            self._tag, self._attributes = tag, given
        if tag in ("a", "link", "script", "img", "form"):
            self.links.append(given.get("href") or given.get("src") or given["action"])
        if tag == "form":
            self._action = given["action"]
        if tag == "input" and (given.get("type") not in ("radio", "checkbox") or "checked" in given):
            self.fields[given["name"]] = given.get("value", "")
        if tag == "input" and given.get("type") == "radio":
            self.labels.setdefault(self._legend, given["name"])

    def handle_endtag(self, tag):
        self._words.append("" if tag == "bdi" else " ")
        if tag == self._tag:
            self._tag = None

    def handle_data(self, data):
        self._words.append(data)
        given = self._attributes
        if self._tag == "textarea":
            self.fields[given["name"]] = data.removeprefix("\n").replace("\n", "\r\n")
        elif self._tag == "button":
            self.buttons[data] = {given["name"]: given.get("value", "")} if "name" in given else {}
        elif self._tag == "label" and "for" in given:
            self.labels.setdefault(data.strip(), given["for"])
        elif self._tag == "legend" and data.strip() not in ("", "optional"):
            self._legend = data.strip()

    def __getitem__(self, label):
        return self.fields[self.labels[label]]

    def press(self, button, typed=None):
        """Send the form with `typed`, by label or by name, and give the page that follows. None unticks a box."""
        typed = {self.labels.get(label, label): text for label, text in (typed or {}).items()}
        data, action = self.fields | typed | self.buttons[button], self.reply.url.join(self._action)
        data = {name: text for name, text in data.items() if text is not None}
        return Page(self.client, self.client.post(action, data=data, follow_redirects=True))


def visit(client, path, **params):
    return Page(client, client.get(path, params=params or None, follow_redirects=True))


def opened(site, name, question):
    return visit(site.client(name), f"/questions/{question.id}")


def press(page, name):
    """Press a button in Chromium, and wait for the page that follows."""
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def agent_graph(saver):
    """A loop, a branch and a node that leads to itself. It pauses in "review"; the answer "fail" makes that raise."""

    def review(state):
        if (answer := interrupt("Publish the draft?")) == "fail":
            raise RuntimeError("the press is jammed")
        return {"result": answer}

    graph = StateGraph(State).add_node(review)
    for name in ("plan", "search", "draft", "publish"):
        graph.add_node(name, lambda state, name=name: {"value": name})
    graph.add_edge(START, "plan").add_edge("draft", "review").add_edge("publish", END)
    graph.add_conditional_edges("plan", lambda state: "draft", ["search", "draft", END])
    graph.add_conditional_edges("search", lambda state: "plan", ["search", "plan"])
    graph.add_conditional_edges("review", lambda state: "publish", ["publish", "plan"])
    return graph.compile(checkpointer=saver, name="agent")


def hitl(*allowed):
    """A `HITLRequest` with one action for each list of allowed decisions."""
    schema = {"type": "object", "properties": {"to": {"type": "string", "pattern": "@"}}}
    names = [f"send_{n}" for n in range(len(allowed))]
    return {
        "action_requests": [{"name": name, "args": {"to": "li@example.com"}, "description": "Mail"} for name in names],
        "review_configs": [
            {"action_name": name, "allowed_decisions": verbs, "args_schema": schema}
            for name, verbs in zip(names, allowed, strict=True)
        ],
    }


def assert_accessible(page):
    """The page fits its window, and axe finds nothing serious on it."""
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    found = Axe().run(page).response["violations"]
    assert [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")] == []
