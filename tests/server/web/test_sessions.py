"""Reaching a question through sign-in, and keeping what was typed when a session ends."""

import pytest
from fastapi import FastAPI
from fastapi.responses import RedirectResponse

from signoff.checkpoint.memory import InMemorySaver
from signoff.server import Principal, create_app
from tests.server.running import Site, listening, refund_graph, survey_graph
from tests.server.web.pages import opened, visit
from tests.server.web.test_entrance import signed_in


def by_cookie(request):
    return Principal("mia", ["finance"]) if "shop" in request.cookies else None


@pytest.fixture
def quick(memory, serve):
    return serve(refund_graph(memory), survey_graph(memory))


def test_a_stranger_goes_through_the_hosts_sign_in_and_an_ended_session_keeps_the_typing(memory):
    inbox = create_app(refund_graph(memory), authenticate=by_cookie, sign_in_url="/login")
    shop = FastAPI(lifespan=inbox.router.lifespan_context)
    shop.get("/login")(lambda next: RedirectResponse(next, 303, {"set-cookie": "shop=1; Path=/"}))
    shop.mount("/approvals", inbox)
    with listening(shop) as url, Site(inbox, f"{url}/approvals") as site:
        question = site.ask()
        page = opened(site, None, question)
        assert page.reply.url.path == f"/approvals/questions/{question.id}"
        page.client.cookies.clear()
        page = page.press("Approve", {"Comment": "Fine"})
        visit(page.client, url + next(link for link in page.links if link.startswith("/login")))
        page = page.press("Continue")
        assert (page["Comment"], site.inbox.get(question.id).status) == ("Fine", "pending")
        assert "Approved by mia Fine" in page.press("Approve").text


def test_a_sign_in_on_another_host_gets_the_whole_address_in_its_own_parameter(memory, serve):
    site = serve(db=memory, authenticate=by_cookie, sign_in_url="https://id.test/?app=1&rd={next}")
    back = site.url.replace(":", "%3A").replace("/", "%2F")
    assert site.client().get("/decided").headers["location"] == f"https://id.test/?app=1&rd={back}%2Fdecided"
    with pytest.raises(ValueError, match="goes with authenticate"):
        create_app(db=memory, sign_in_url="/login")


def test_typing_outlives_the_session_and_a_wrong_key(quick):
    question = quick.ask()
    page = signed_in(quick, "ana", f"/questions/{question.id}")
    page.client.cookies.clear()
    page = page.press("Approve", {"Amount": "80", "Comment": "两行\r\n意见"}).press("Sign in", {"Your key": "wrong"})
    page = page.press("Sign in", {"Your key": quick.keys["ana"]})
    assert (page["Amount"], page["Comment"], quick.inbox.get(question.id).votes) == ("80", "两行\r\n意见", ())
    assert quick.keys["ana"] not in page.reply.text
    page.press("Approve with changes")
    assert quick.finished(question)["result"]["args"]["amount"] == 80


def test_neither_a_password_nor_another_sites_form_is_carried_through_sign_in(quick):
    question = quick.ask("survey", terms={"response_schema": {"type": "string", "format": "password"}})
    page = signed_in(quick, "ana", f"/questions/{question.id}")
    foreign = {"data": {"draft": "", "csrf": "x", "answer": "planted"}, "headers": {"sec-fetch-site": "cross-site"}}
    assert "Send answer" not in page.client.post(page.reply.url, **foreign).text
    page.client.cookies.clear()
    assert "planted" not in page.client.post(page.reply.url, **foreign).text
    assert "hunter2" not in page.press("Send answer", {"Your answer": "hunter2"}).reply.text


def test_a_double_click_signs_in_and_the_link_is_still_good_for_one_page_only(quick):
    link = quick.link()
    page, other = visit(quick.client(), link), visit(quick.client(), link)
    page.press("Sign in")
    page.client.cookies.clear()  # A browser drops the reply to the first click.
    assert "Waiting for you" in page.press("Sign in").text
    assert "Waiting for you" in visit(page.client, link).press("Sign in").text
    assert other.press("Sign in").status == 401


def test_two_inboxes_on_one_host_keep_their_own_sessions(quick, serve):
    with InMemorySaver() as saver:
        sites, browser = [quick, serve(db=saver, worker=False)], quick.client()
        for site in sites:
            browser.post(f"{site.url}/sign-in", data={"key": site.keys["ana"]})
        assert [browser.get(f"{site.url}/api/me").status_code for site in sites] == [200, 200]


def test_a_link_with_a_colon_or_an_at_sign_survives_sign_in(quick):
    quick.ask(thread_id="mail:li@example.com")
    assert "Cancel the run" in signed_in(quick, "operator", "/thread?id=mail:li@example.com").text
    assert signed_in(quick, "ana", "/?thread=mail:li@example.com").fields["thread"] == "mail:li@example.com"
