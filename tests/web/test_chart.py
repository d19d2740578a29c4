"""The live chart and its script editor. Expected values come from `generate_chart`'s series."""

import re
from datetime import UTC, datetime

from playwright.sync_api import expect

from tapeline.charts.theme import THEMES
from tests.support.page import MARKUP, PHONE, card, ohlc, pixels, press, submit
from tests.support.server import eventually

DARK, LIGHT = THEMES["dark"], THEMES["light"]


def series(site, **asked):
    usual = {"symbol": "BTCUSDT", "timeframe": "1h", "live": True, "format": "series"}
    return site.http.post("/v1/chart", json=usual | asked).json()


def opened(bar):
    return f"{datetime.fromtimestamp(bar['t'], UTC):%Y-%m-%d %H:%M} UTC"


def ready(visit, **options):
    page = visit("chart", **options)
    expect(page.locator(".legends")).to_contain_text("cross_up")
    return page, page.get_by_role("application")


def time_at(page, x, y=300):
    """Of the bar under a point."""
    page.mouse.move(x, y)
    page.evaluate("() => new Promise(requestAnimationFrame)")
    return datetime.fromisoformat(page.locator(".bar-time").inner_text().removesuffix(" UTC"))


def test_it_shows_the_servers_bars_and_follows_the_market(site, visit, clock):
    page, chart = ready(visit)
    last = series(site)["bars"][-1]
    expect(chart).to_contain_text(ohlc(last))
    expect(chart).to_contain_text("SIMULATED DATA")
    assert min(pixels(page, DARK(role)) for role in ("up", "down", "gold")) > 50

    clock.advance(2 * 3600)
    later = series(site)["bars"][-1]
    assert later["t"] == last["t"] + 2 * 3600
    expect(page.locator(".bar-time")).to_have_text(opened(later))
    expect(chart).to_contain_text(ohlc(later))

    press(page, "Theme")
    assert pixels(page, LIGHT("up")) > 50 and not pixels(page, DARK("up"))


def test_symbol_timeframe_and_indicators(site, visit):
    page, chart = ready(visit)
    symbol, adding = page.get_by_label("Symbol"), page.get_by_label("Add an indicator")
    symbol.fill("NOPE")
    symbol.press("Enter")
    expect(page.get_by_role("alert").first).to_contain_text("Unknown symbol 'NOPE'")
    symbol.fill("eth/usdt")
    symbol.press("Enter")
    press(page, "4h")
    adding.fill("rsi(21)")
    adding.press("Enter")
    press(page, "Remove macd")
    [rsi] = series(site, symbol="ETHUSDT", timeframe="4h", indicators=["rsi(21)"])[
        "indicators"
    ].values()
    for _ in ("now", "after a reload"):
        expect(chart).to_contain_text("SIM:ETHUSDT · 4h")
        expect(chart).to_contain_text(f"RSI(21){rsi['lines'][0]['values'][-1]:.2f}")
        expect(chart).not_to_contain_text("MACD")
        page.reload()


def test_the_keys_read_each_bar_and_reach_older_history(site, visit):
    page, chart = ready(visit)
    bars = series(site, bars=800)["bars"]
    for key, row in (("ArrowLeft", -2), ("Shift+ArrowLeft", -12), ("ArrowRight", -11)):
        chart.press(key)
        expect(page.locator(".bar-time")).to_have_text(opened(bars[row]))
    expect(chart.locator("[aria-live]")).to_contain_text(f"{bars[-11]['c']:,.2f}")
    chart.press("Home")
    expect(page.locator(".bar-time")).to_have_text(opened(bars[-400]))

    def is_further_back():
        chart.press("ArrowLeft")
        return page.locator(".bar-time").inner_text() < opened(bars[-400])

    eventually(is_further_back, seconds=45)
    chart.press("Escape")
    expect(page.locator(".bar-time")).to_have_text(opened(bars[-1]))


def test_the_mouse_pans_and_zooms(visit):
    page, _ = ready(visit)
    held = time_at(page, 300)
    page.mouse.down()
    page.mouse.move(580, 300, steps=3)
    page.mouse.up()
    assert time_at(page, 580) == held > time_at(page, 300)
    before = time_at(page, 700) - time_at(page, 200)
    page.mouse.wheel(0, 400)
    page.evaluate("() => new Promise(done => setTimeout(done, 200))")
    assert time_at(page, 700) - time_at(page, 200) > 1.5 * before


def test_fingers_pan_and_pinch(visit):
    page, _ = ready(visit, **PHONE)
    device = page.context.new_cdp_session(page)

    def swipe(*fingers):
        for step, kind in enumerate(["touchStart", *["touchMove"] * 4]):
            points = [{"x": start + step * (end - start) / 4, "y": 350} for start, end in fingers]
            device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        device.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    held = time_at(page, 60)
    swipe((60, 220))
    assert time_at(page, 220) == held
    before = time_at(page, 260) - time_at(page, 20)
    swipe((120, 60), (170, 230))
    assert time_at(page, 260) - time_at(page, 20) < before / 2


def test_a_script_is_checked_and_drawn_as_it_is_typed(site, visit):
    page, chart = ready(visit)
    editor, said = page.get_by_role("textbox", name="Script"), page.locator("#diagnostics")
    editor.fill(f"# {MARKUP}\nlevel = smma_(close, 9)\nplot(level)")
    expect(said).to_contain_text(re.compile(r"2:9 error `smma_` is not known\. Did you mean"))
    expect(page.locator(".line .error")).to_have_text("smma_")
    expect(chart).to_contain_text("cross_up")
    said.get_by_role("button").click()
    for _ in "smma_":
        page.keyboard.press("Delete")
    page.keyboard.type("sma")
    expect(said).to_contain_text("Valid indicator")
    closes = [bar["c"] for bar in series(site)["bars"][-9:]]
    expect(chart).to_contain_text(f"level {sum(closes) / 9:,.2f}")
    expect(page.locator(".line").first).to_have_text(f"# {MARKUP}")

    submit(page, "Save", slug="mine")
    expect(page.locator(".toasts")).to_contain_text("Saved as mine@1")
    site.call("save_script", slug="mine", source="plot(high)")
    editor.press("Control+s")
    expect(card(page, "Script editor").get_by_role("alert")).to_contain_text("2")
    assert site.call("get_script", script="mine")["source"] == "plot(high)"

    page.get_by_label("Saved scripts").select_option("tapeline/ema-cross@1")
    press(page, "Open")
    expect(chart).to_contain_text("enter_long")


def test_one_script_goes_to_a_run_a_scan_and_an_alert(site, visit):
    page, _ = ready(visit)
    for button, form, label, outcome in (
        ("Test on history", "New run", "Run", "Events total"),
        ("Scan for it", "Scan", "Scan", "of 3 match"),
        ("Alert on it", "New alert", "Set alert", "It would have fired"),
    ):
        page.get_by_role("link", name="Chart", exact=True).click()
        press(page, button)
        press(card(page, form), label)
        expect(page.get_by_role("main")).to_contain_text(outcome)
    [alert] = site.call("list_alerts")
    assert "crossover(fast, slow)" in site.http.get(f"/v1/alerts/{alert['id']}").text


def test_every_indicator_can_be_painted(site, visit):
    page, _ = ready(visit)
    listed = site.http.get("/v1/indicators", params={"limit": 500}).json()["indicators"]
    names = [one["name"] for one in listed if one["type"] not in ("pattern", "helper")]
    names.append("cdl_doji")  # The patterns are all drawn alike.
    painted = page.evaluate(
        """async (names) => {
            const { Chart } = await import("./app/chart/chart.js");
            const { post } = await import("./app/api.js");
            const chart = new Chart();
            chart.element.style.height = "600px";
            document.body.append(chart.element);
            const texts = {};
            for (const name of names) {
                const asked = { symbol: "BTCUSDT", indicators: [name], bars: 60 };
                const drawing = await post("chart/drawing", asked).catch((error) => error);
                if (!drawing.message) chart.show(drawing);
                texts[name] = drawing.message ?? chart.legends.textContent;
            }
            return texts;
        }""",
        names,
    )
    refused = [text for text in painted.values() if not text.startswith("SIM:BTCUSDT")]
    assert len(painted) - len(refused) > 150
    assert [text for text in refused if "only a script" not in text] == []
    assert not {name for name, text in painted.items() if re.search("NaN|undefined|∞", text)}
