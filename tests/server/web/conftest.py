"""A real Chromium, which reaches nothing but the loopback address."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import need

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    need(program, "Chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=OFFLINE) as opened:
        yield opened


@pytest.fixture
def tab(browser, site):
    """`tab(name, path)` signs in by keyboard, in a browser of its own. No page may have a script or CSP error."""
    faults = []

    def sign_in(name, path="/", **options):
        page = browser.new_context(base_url=site.url, **{"locale": "en-US", **options}).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto(path)
        page.locator("#key").fill(site.keys[name])
        page.keyboard.press("Enter")
        page.wait_for_url(site.url + path)
        return page

    yield sign_in
    for context in browser.contexts:
        context.close()
    assert faults == []
