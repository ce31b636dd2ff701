"""What waits, and what was decided."""

from signoff import Actor
from signoff.server.web.filters import PAGE_SIZE
from tests.server.web.pages import hitl, opened, visit


def listed(page):
    return [link.removeprefix("/questions/").partition("?")[0] for link in page.links if link.startswith("/questions/")]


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


def test_a_search_by_deadline_shows_the_message_the_thread_and_counts_of_what_the_person_may_see(site):
    later = site.ask("refund", "order-1", args={"to": "张三"}, terms={"timeout": 900, "message": "Broken on arrival"})
    sooner = site.ask("refund", "order-2", args={"to": "张三丰"}, terms={"timeout": 600})
    site.ask()
    page = visit(site.client("ana"), "/", search="张三", order="deadline")
    assert listed(page) == [sooner.id, later.id]
    assert all(words in page.text for words in ("For me 2", "Broken on arrival", "order-1"))
    assert listed(visit(site.client("ana"), "/", search="BROKEN")) == [later.id]
    site.inbox.approve(later.id, actor=Actor("ben", ["finance"]), args={"to": "李四"})
    assert "Before the edit: Broken on arrival To: 李四" in visit(site.client("ana"), "/decided", search="李").text
    hidden = visit(site.client("outsider"), "/", search="张三", everybody=1)
    assert (listed(hidden), "For me 0" in hidden.text) == ([], True)


def test_a_voter_and_a_requester_keep_sight_of_a_question_and_are_offered_what_they_may_do(site):
    question = site.ask(terms={"quorum": 2, "requester": "outsider"})
    own = site.ask(terms={"requester": "ben"})
    opened(site, "ana", question).press("Approve")
    assert listed(visit(site.client("ana"), "/", role="voter")) == [question.id]
    assert listed(visit(site.client("outsider"), "/", role="requester")) == [question.id]
    assert opened(site, "outsider", question).buttons == {}
    page = opened(site, "ben", own)
    assert (list(page.buttons), "Amount" in page.labels) == (["Reject"], False)


def test_a_question_whose_answer_failed_the_run_waits_again_with_that_answer(site):
    question = site.ask("survey")
    site.inbox.answer(question.id, "fail", actor="ana")
    site.inbox.join(question.thread_id, timeout=60)
    page = visit(site.client("ben"), "/", search="COLOUR")
    assert (listed(page), "The answer failed the run" in page.text, "paint" in page.text) == (
        [question.id],
        True,
        False,
    )
    assert listed(visit(site.client("ben"), "/", search="size")) == []
    assert opened(site, "ben", question)["Your answer"] == "fail"


def test_a_decision_leads_to_the_next_of_the_same_list(site):
    first, _, last = (
        site.ask(args={"to": to}, terms={"timeout": t}) for to, t in [("li", 600), ("x", 700), ("li", 800)]
    )
    ana = site.client("ana")
    link = next(link for link in visit(ana, "/", search="li", order="deadline").links if last.id in link)
    page = visit(ana, link).press("Reject")
    assert (page.reply.url.path, "You just decided Refund" in page.text) == (f"/questions/{first.id}", True)
    page = page.press("Approve")
    assert ("Approved by ana" in page.text, f"/?search=li&order=deadline#q-{first.id}" in page.links) == (True, True)


def test_several_are_decided_at_once_each_for_the_revision_that_was_shown(site):
    plain, edited, taken, unticked = (site.ask(terms={"quorum": quorum}) for quorum in (1, 2, 1, 1))
    request = site.ask("survey", value=hitl(["approve", "reject"]))
    ana, ben = site.client("ana"), Actor("ben", ["finance"])
    page = visit(ana, next(link for link in visit(ana, "/").links if link.startswith("/several?")))
    site.inbox.approve(edited.id, actor=ben, args={"order": "A-17", "amount": 999})
    site.inbox.reject(taken.id, actor=ben)
    ticks = {f"revision.{each.id}": "0" for each in (plain, edited, taken, request)}
    page = page.press("Approve the ticked", {**ticks, "Comment": "Fine"})
    assert all(words in page.text for words in ("2 of 4 decisions were saved", "Somebody edited", "closed before"))
    outcomes = [site.inbox.get(each.id).outcome for each in (plain, edited, taken, unticked, request)]
    assert outcomes == ["approved", None, "rejected", None, "approved"]
    assert site.inbox.get(plain.id).votes[0].comment == "Fine"
