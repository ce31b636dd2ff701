"""What waits, and what was decided."""

from signoff import Actor
from signoff.server.web.lists import PAGE_SIZE
from tests.server.web.pages import visit


def listed(page):
    return [link.removeprefix("/questions/") for link in page.links if link.startswith("/questions/")]


def test_people_see_their_own_questions_and_only_an_operator_everybodys(site):
    refund, survey = site.ask(terms={"timeout": 600}), site.ask("survey")
    assert "Refund Order: A-17 · Amount: 120 refund just now Due in 10 min" in visit(site.client("ana"), "/").text
    for path in ("/", "/decided"):
        seen = [
            set(listed(visit(site.client(name), path, everybody=everybody)))
            for name, everybody in [("ana", 0), ("outsider", 1), ("operator", 0), ("operator", 1)]
        ]
        assert seen == [{refund.id, survey.id}, {survey.id}, {survey.id}, {refund.id, survey.id}]
        site.inbox.reject(refund.id, actor=Actor("ben", ["finance"]))
        site.inbox.cancel(survey.thread_id, actor="operator")
    assert "Nothing is waiting" in visit(site.client("ana"), "/").text


def test_paging_keeps_the_filter(site):
    refunds, ana = [site.ask().id for _ in range(PAGE_SIZE + 1)], site.client("ana")
    survey = site.ask("survey", "a&b")
    first = visit(ana, "/", graph=" refund ", thread="")
    assert (listed(first), listed(visit(ana, first.links[-1]))) == (refunds[:-1], refunds[-1:])
    assert listed(visit(ana, "/", thread="a&b")) == [survey.id]
    assert [visit(ana, "/", **wrong).status for wrong in ({"graph": "\0"}, {"after": "x"})] == [422, 404]
