from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium

PATIENCE_MS = 45_000
DESKTOP = {"viewport": {"width": 1280, "height": 800}, "color_scheme": "dark"}


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as running:
        yield running


@pytest.fixture
def new_page(browser):
    """A test fails if a page of its throws, breaks its policy, or asks another site."""
    faults = []

    def heard(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    def asked(request):
        if not request.url.removeprefix("blob:").startswith(("http://127.0.0.1:", "data:")):
            faults.append(request.url)

    def make(**options):
        page = contexts.enter_context(browser.new_context(**DESKTOP | options)).new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", heard)
        page.on("request", asked)
        page.on("dialog", lambda dialog: dialog.accept())
        return page

    with ExitStack() as contexts:
        yield make
    assert not faults


@pytest.fixture
def site(serve):
    return serve(demo=True, delivery_allow="127.0.0.1")


@pytest.fixture
def visit(site, new_page):
    """`visit("alerts")` is that view, signed in."""

    def open_view(view, user=site, **options):
        page, code = new_page(**options), user.http.post("/v1/auth/codes").json()["code"]
        session = user.http.post("/v1/auth/session", json={"code": code}).text
        page.goto(f"{user.url}/health")
        page.evaluate("session => localStorage.setItem('tapeline.session', session)", session)
        page.goto(f"{user.url}/#/{view}")
        return page

    return open_view
