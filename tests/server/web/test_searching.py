"""In Chromium: a search finds what is on the screen and what was said."""

import pytest
from langchain_core.messages import HumanMessage
from playwright.sync_api import expect

from signoff.graph import START, StateGraph
from signoff.types import interrupt
from tests.server.running import State, refund_graph, survey_graph
from tests.server.web.pages import assert_accessible
from tests.server.web.test_breakpoints import mail_graph
from tests.server.web.test_outcomes import assistant_graph, chat
from tests.server.web.test_several import key

SAID = "Mrs O\u2019Brien asks über 订单CG2027005"


@pytest.fixture
def site(memory, serve):
    untitled = StateGraph(State).add_node("check_stock", lambda state: interrupt([1])).add_edge(START, "check_stock")
    graphs = (make(memory) for make in (refund_graph, survey_graph, assistant_graph, mail_graph))
    return serve(*graphs, untitled.compile(memory, name="stock"))


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    key(page, "Enter")
    return page.locator(".rows > li")


@pytest.mark.parametrize(("name", "path"), [("ana", "/"), ("operator", "/all-threads")])
def test_ids_names_and_order_numbers_are_found_as_people_type_them(site, tab, name, path):
    site.ask("refund", "order-1042", args={"note": SAID})
    site.ask()
    page = tab(name, path)
    for words in ("#order-1042", "O\u2019Brien", "o'brien", "订单CG2027005", "ÜBER"):
        expect(search(page, words)).to_contain_text(["order-1042"])
        assert page.locator(".rows > li").count() == 1


@pytest.mark.parametrize("locale", ["en-US", "zh-CN"])
def test_each_row_is_found_by_its_title_as_it_is_shown(site, tab, locale):
    for graph in ("refund", "stock", "mail"):
        site.ask(graph, guarded=False)
    page = tab("ana", locale=locale)
    titles = page.locator(".rows strong").all_inner_texts()
    assert len(titles) == 3
    for title in titles:
        expect(search(page, title).locator("strong")).to_have_text([title])


def test_a_thread_is_found_by_its_conversation_or_its_error_and_its_row_says_how_it_began(site, tab):
    site.ask("assistant", "talk", messages=[HumanMessage(SAID), HumanMessage("The lid is chipped too."), *chat()])
    site.inbox.answer(site.ask("survey", "broken").id, "fail", actor="ana")
    site.inbox.join("broken", timeout=60)
    page = tab("operator", "/all-threads", viewport={"width": 340, "height": 800})
    expect(search(page, "paint ran out").locator("strong")).to_have_text(["broken"])
    expect(search(page, "CHIPPED lid").locator(".opening")).to_have_text([SAID])
    assert_accessible(page)
