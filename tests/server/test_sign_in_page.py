"""The consent page in Chromium, and the official clients signing in through it."""

import json
import subprocess
from contextlib import asynccontextmanager
from queue import Queue

import httpx2
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from tests.support.browser import chromium
from tests.support.node import node_command
from tests.support.oauth import App
from tests.support.receiver import Receiver
from tests.support.server import http_client

CANDLES = {"symbol": "BTCUSDT", "klines": 2}


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture
def site(serve):
    return serve(demo=True)


def allow(page, credential):
    page.get_by_label("API key or one-time code").fill(credential)
    with page.expect_navigation():
        page.get_by_role("button", name="Allow").click()


def the_app(site):
    (app,) = site.http.get("/v1/apps").json()["data"]
    return app


@pytest.mark.parametrize("path", ["/mcp", "/v1/mcp?toolsets=data"])
def test_the_python_client(site, page, path):
    opened = Queue()

    async def open_url(url):
        opened.put(url)

    auth = BrowserAuth("Python client", open_url=open_url)

    @asynccontextmanager
    async def connected():
        async with (
            http_client(httpx2.AsyncClient, auth=auth) as http,
            Client(streamable_http_client(site.url + path, http_client=http)) as client,
        ):
            yield client

    async def call():
        async with connected() as client:
            result = await client.call_tool("get_market_data", CANDLES)
        tokens = await auth.for_server(site.url + path).get_tokens()
        return json.loads(result.content[0].text), tokens.access_token

    with start_blocking_portal() as portal:
        calling = portal.start_task_soon(call)
        page.goto(opened.get(timeout=60))
        assert page.locator("#app").inner_text() == "Python client"
        page.get_by_label("Place and cancel paper orders").uncheck()
        allow(page, site.key)
        answer, first_token = calling.result(60)
        assert len(answer["data"]["klines@1h"]) == 2
        app = the_app(site)
        assert "paper:read" in app["scopes"] and "paper:write" not in app["scopes"]

        site.clock.advance(3600)
        _, second_token = portal.call(call)
        assert second_token != first_token and opened.empty()

        site.http.delete(f"/v1/apps/{app['id']}")
        calling = portal.start_task_soon(call)
        page.goto(opened.get(timeout=60))  # It has to ask the person again.
        allow(page, site.key)
        _, third_token = calling.result(60)

        assert portal.call(auth.for_server(site.url + path).delete_tokens)
        assert site.holder_of(third_token).rpc("tools/list", path=path).status_code == 401


@pytest.mark.parametrize("path", ["/mcp", "/v1/mcp"])
def test_the_typescript_client(site, page, path):
    command, pipe = node_command("sign-in.mjs", site.url + path), subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as node:

        def call():
            asked = {"name": "get_market_data", "arguments": CANDLES}
            print(json.dumps(asked), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        try:
            page.goto(json.loads(node.stdout.readline())["signInAt"])
            allow(page, site.http.post("/v1/auth/codes").json()["code"])
            first = call()
            assert len(json.loads(first["text"])["data"]["klines@1h"]) == 2
            site.clock.advance(3600)
            assert call()["token"] != first["token"]
            site.http.delete(f"/v1/apps/{the_app(site)['id']}")
            assert call()["signInAt"].startswith(f"{site.url}/authorize?")
        finally:
            node.kill()


def test_the_page_names_the_app_as_text_and_survives_a_mistake(site, page):
    name = '<img src=x onerror="document.title=1"></bdi>{name}'
    with Receiver() as back:
        app = App(site, client_name=name, redirect_uris=[back.url])
        page.goto(app.url(redirect_uri=back.url, scope="market:read alerts:write"))
        assert page.locator("#app").inner_text() == name
        assert page.locator("img").count() == 0
        assert back.url in page.locator("main").inner_text()
        assert page.get_by_role("checkbox").count() == 2
        assert page.evaluate("document.styleSheets.length") == 1  # The policy lets its style in.

        page.get_by_label("Set and cancel alerts").uncheck()
        allow(page, "tl_live_wrong")
        assert "not valid" in page.get_by_role("alert").inner_text()
        assert not page.get_by_label("Set and cancel alerts").is_checked()
        assert "tl_live_wrong" not in page.content()

        page.get_by_role("button", name="Deny").click()
        assert "error=access_denied" in back.wait_for(1)[0].path
        assert back.requests[0].body == b"" and "referer" not in back.requests[0].headers
    assert site.http.get("/v1/apps").json()["data"] == []


def test_another_site_can_neither_frame_the_page_nor_send_its_form(site, page):
    url = App(site).url()
    html = f"""<iframe src="{url}"></iframe><form method="post" action="{url}">
        <input name="credential" value="{site.key}"><input name="scope" value="market:read">
        <button name="decision" value="allow">Send</button></form>"""
    with Receiver() as other:
        other.answer = lambda _: (200, {"content-type": "text/html"}, html.encode())
        page.goto(other.url)
        assert page.frames[1].url.startswith("chrome-error:")
        page.get_by_role("button", name="Send").click()
        assert "another site" in page.get_by_role("alert").inner_text()
    assert site.http.get("/v1/apps").json()["data"] == []
