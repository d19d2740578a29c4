"""The page's files, and the way from the printed link to a connected app."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.command import TAPELINE, environment
from tests.support.oauth import App
from tests.support.page import MARKUP, card, press, submit
from tests.support.server import User


def test_the_files_are_open_and_under_a_strict_policy(demo):
    anyone = demo.holder_of(None).http
    page = anyone.get("/")
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert not re.search(r"unsafe|http|\*", policy)
    assert anyone.get("/", headers={"if-none-match": page.headers["etag"]}).status_code == 304
    assert anyone.get("/app/main.js").headers["content-type"].startswith("text/javascript")


@pytest.mark.parametrize("path", ["/app/nope.js", "/app/", "/app/%2e%2e/__init__.py"])
def test_nothing_else_is_served(demo, path):
    assert demo.holder_of(None).http.get(path).status_code == 404


def _serve():
    command = [*TAPELINE, "serve", "--demo", "--port", "0"]
    return subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True)


def _greeting(process):
    lines = [process.stdout.readline()]
    while lines[-1] and "mcp install" not in lines[-1]:
        lines.append(process.stdout.readline())
    return "".join(lines)


def test_from_the_printed_link_to_a_connected_app(new_page):
    with _serve() as process:
        try:
            link = re.search(r"http://\S+#code=\S+", _greeting(process))[0]
            page, url = new_page(), link.partition("/#")[0]
            page.goto(link)
            steps = card(page, "Connect your AI app")
            press(steps, "Cursor")
            expect(steps).to_contain_text(f"tapeline mcp install cursor --url {url} --demo --write")
            assert "code=" not in page.url

            expect(card(page, "API keys")).to_contain_text("first")
            press(steps, "Another")
            press(steps, "Make a key for it")
            expect(steps).to_contain_text("The key my-app is ready")
            app = User(url, re.search(r"tl_live_\w+", steps.inner_text())[0])
            assert app.rpc("tools/list").json()["result"]["tools"]
            app.disconnect()

            other = new_page()
            other.goto(link)
            expect(other.get_by_role("alert")).to_contain_text("A code works once")
            page.goto(link)
            expect(page.get_by_role("application")).to_contain_text("SIM:BTCUSDT")
        finally:
            process.terminate()
    with _serve() as process:
        greeting = _greeting(process)
        process.terminate()
    assert "keys code" in greeting and "#code=" not in greeting


def test_a_key_signs_in_and_is_not_kept_and_signing_out_ends_the_session(site, new_page):
    page = new_page()
    page.goto(site.url)
    submit(page, "Sign in", proof="tl_live_wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown, expired or revoked")
    submit(page, "Sign in", proof=f" {site.key} ")
    expect(card(page, "Connected apps and sessions")).to_contain_text("this browser")
    kept = page.evaluate("JSON.stringify(localStorage)")
    assert site.key not in kept
    session = site.holder_of(re.search(r"tl_\w+", kept)[0]).http
    assert session.get("/v1/me").status_code == 200
    press(page, "Sign out")
    expect(page.get_by_label("Code or API key")).to_be_visible()
    assert session.get("/v1/me").status_code == 401


def test_apps_and_keys_are_granted_and_revoked(site, visit):
    page = visit("connect")
    steps, apps = card(page, "Connect your AI app"), card(page, "Connected apps and sessions")
    expect(apps).to_contain_text("this browser")
    press(steps, "claude.ai")
    press(steps, "Get a code")
    code = steps.get_by_text(re.compile(r"^\w{4}(-\w{4}){3}$")).inner_text()
    app = App(site, client_name=MARKUP)
    tokens = app.sign_in(code)
    expect(steps).to_contain_text(f"{MARKUP} is connected")
    press(apps, f"Revoke {MARKUP}")
    expect(apps).not_to_contain_text("bold")
    assert not app.works(tokens)

    keys = card(page, "API keys")
    keys.get_by_text("New key").click()
    submit(keys, "Create key", name="reader", **{"paper:write": False})
    reader = site.holder_of(keys.get_by_text("tl_live_").inner_text()).http
    assert {"paper:read", "paper:write"} & {*reader.get("/v1/me").json()["scopes"]} == {
        "paper:read"
    }
    press(keys, "Revoke reader")
    expect(keys.get_by_role("table")).not_to_contain_text("reader")
    assert reader.get("/v1/me").status_code == 401

    press(keys, "Revoke test")  # The key that approved this session.
    expect(page.get_by_label("Code or API key")).to_be_visible()


def test_a_narrow_key_gets_the_chart_and_a_reason_for_the_rest(site, visit):
    page = visit("chart", site.user("bob", ["market:read"]))
    expect(page.get_by_role("application")).to_contain_text("SIM:BTCUSDT")
    page.get_by_role("link", name="Alerts").click()
    expect(card(page, "Alerts")).to_contain_text("alerts:read")
