"""Session cookies and one-time links."""

from signoff.storage.tables import users


def signed_in(site, name):
    browser = site.client()
    browser.post("/sign-in", data={"key": f" {site.keys[name]}\r\n"})
    assert browser.get("/api/me").json()["name"] == name
    return browser


def test_a_session_changes_nothing_without_its_own_csrf_token(site):
    path, browser, other = f"/api/questions/{site.ask().id}/approve", signed_in(site, "ana"), signed_in(site, "ana")
    tokens = [{}, *({"x-csrf-token": each.get("/api/me").json()["csrf_token"]} for each in (other, browser))]
    assert [browser.post(path, headers=token).status_code for token in tokens] == [403, 403, 200]


def test_removing_a_user_ends_their_sessions_even_if_the_name_comes_back(site):
    ana, ben = signed_in(site, "ana"), signed_in(site, "ben")
    site.db.write(users.remove, "ana")
    assert [browser.get("/api/me").status_code for browser in (ana, ben)] == [401, 200]
    site.add_user("ana")
    assert ana.get("/api/me").status_code == 401


def test_links_and_sessions_run_out(site):
    browser, link = signed_in(site, "ana"), site.link().partition("link=")[2]
    site.db.skew = 3601
    assert site.client().post("/sign-in", data={"link": link}).status_code == 401
    assert browser.get("/api/me").status_code == 200
    site.db.skew = 14 * 86_400 + 1
    assert browser.get("/api/me").status_code == 401


def test_another_site_cannot_sign_a_browser_in_and_scripts_cannot_read_the_cookie(site):
    form = {"key": site.keys["ana"]}
    for foreign in ({"sec-fetch-site": "cross-site"}, {"origin": "https://other.test"}):
        reply = site.client().post("/sign-in", data=form, headers=foreign)
        assert (reply.status_code, "set-cookie" in reply.headers) == (403, False)
    reply = site.client().post("/sign-in", data=form, headers={"origin": site.url, "x-forwarded-proto": "https"})
    assert {"HttpOnly", "SameSite=lax", "Secure"} <= set(reply.headers["set-cookie"].split("; "))
