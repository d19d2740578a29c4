"""The MCP App in Chromium, hosted by the official AppBridge."""

import json
import subprocess
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tapeline.charts.theme import THEMES
from tests.support.node import node_command
from tests.support.page import MARKUP, ohlc, pixels, press

ASKED = {"symbol": "ETHUSDT", "timeframe": "1h", "width": 640, "height": 480, "indicators": ["rsi"]}


@pytest.fixture(scope="module")
def host(demo):
    command = node_command("app-host.mjs", f"{demo.url}/mcp", demo.key)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()
        process.terminate()


@pytest.fixture
def show(host, new_page):
    def call(arguments, **query):
        page = new_page()
        page.goto(f"{host}/?{urlencode({'arguments': json.dumps(arguments), **query})}")
        return page, page.frame_locator("iframe")

    return call


def last_bar(demo, **changes):
    return demo.call("generate_chart", **ASKED | changes, format="series", bars=1)["bars"][0]


def test_a_client_without_apps_gets_the_image_and_the_text(demo):
    result = demo.result("generate_chart", **ASKED, format="both")
    assert [item.type for item in result.content] == ["image", "text"]


def test_the_call_becomes_an_interactive_chart(demo, host, show):
    # Far more than a tool's 40 KB would hold.
    page, app = show(ASKED | {"bars": 2000, "levels": [{"price": 3000, "label": MARKUP}]})
    chart = app.get_by_role("application")
    expect(chart).to_contain_text(ohlc(last_bar(demo)))
    expect(chart).to_contain_text("RSI(14)")
    height = app.locator("body").evaluate("body => body.offsetHeight")
    expect(page.locator("iframe")).to_have_attribute("height", str(height))
    assert pixels(app, THEMES["dark"]("up")) > 50
    chart.press("Home")
    expect(app.locator(".bar-time")).to_have_text("2024-12-10 04:00 UTC")

    press(app, "1d")
    expect(chart).to_contain_text(ohlc(last_bar(demo, timeframe="1d")))
    press(app, "Live")
    expect(chart).to_contain_text("LAST BAR STILL OPEN")
    demo.clock.advance(3600)
    expect(chart).to_contain_text(ohlc(last_bar(demo, timeframe="1d", live=True)))

    page.request.get(f"{host}/light")
    expect(app.locator("html")).to_have_attribute("data-theme", "light")
    assert pixels(app, THEMES["light"]("up")) > 50
    press(app, "Original")
    expect(app.get_by_role("img")).to_have_js_property("naturalWidth", 640)
    assert page.request.get(f"{host}/teardown").ok


def test_a_host_that_lets_it_read_nothing_shows_the_image(show):
    _, app = show(ASKED, plain=1)
    expect(app.get_by_role("img")).to_have_js_property("naturalWidth", 640)
    expect(app.get_by_role("application")).to_be_hidden()


def test_a_study_keeps_its_picture_and_a_backtest_is_interactive(demo, show):
    def run(script):
        asked = {"script": script, "instrument": "BTCUSDT", "window": {"bars": 1000}}
        return {"run": demo.call("run_script", **asked)["id"], "width": 800, "height": 600}

    _, app = show(run("tapeline/oversold-study"))
    expect(app.get_by_role("img")).to_have_js_property("naturalWidth", 800)
    _, app = show(run("tapeline/ema-cross"))
    expect(app.get_by_role("application")).to_contain_text("Buy and hold")
    expect(app.get_by_role("button", name="Live")).to_be_hidden()


def test_a_refusal_is_shown_as_text(show):
    _, app = show({"symbol": "<b>NOPE</b>"})
    expect(app.locator("body")).to_contain_text("<b>NOPE</b>")
