"""Scans, runs, alerts, the paper account and data, each against what the operations answer."""

import csv
from datetime import UTC, datetime

from playwright.sync_api import expect
from standardwebhooks import Webhook

from tests.support.page import MARKUP, PHONE, card, press, submit
from tests.support.receiver import Receiver

VIEWS = ("Chart", "Scan", "Runs", "Alerts", "Paper", "Data", "Connect")
CANDLES = "date;open;high;low;close\n01/02/2024;10;12;9;11\n02/02/2024;11;13;10;12,5\n"


def test_a_scan_of_a_watchlist(site, visit):
    page = visit("scan")
    lists, rule, matches = (card(page, name) for name in ("Watchlists", "Scan", "Matches"))
    lists.get_by_text("New watchlist").click()
    submit(lists, "Save watchlist", name="two", members="ETHUSDT btcusdt")
    expect(lists).to_contain_text("SIM:ETHUSDT, SIM:BTCUSDT")

    submit(rule, "Scan", where="clos > 0")
    expect(rule.get_by_role("alert")).to_contain_text("`clos` is not known")
    submit(rule, "Scan", symbols="BTCUSDT, NOPE", where="close > 0")
    expect(matches).to_contain_text("Unknown symbol 'NOPE'")
    submit(rule, "Scan", among="watchlist", watchlist="two", columns="close", sort="close desc")
    expect(matches.get_by_role("link")).to_have_text(["SIM:BTCUSDT", "SIM:ETHUSDT"])
    [row] = site.call("scan_markets", symbols=["BTCUSDT"])["rows"]
    expect(matches).to_contain_text(f"{row['close']:,}")
    expect(matches).to_contain_text("simulated")

    press(lists, "Delete two")
    expect(lists).not_to_contain_text("SIM:ETHUSDT")
    matches.get_by_role("link", name="SIM:ETHUSDT").click()
    expect(page.get_by_role("application")).to_contain_text("SIM:ETHUSDT · 1h")


def test_a_backtest_with_its_chart_and_trades(site, visit):
    page = visit("runs")
    fields = {"script": "tapeline/ema-cross@1", "last": "60d", "set.fast_length": 10}
    submit(card(page, "New run"), "Run", **fields)
    expect(page.get_by_role("application")).to_contain_text("Buy and hold")
    run = site.call("get_run", run=page.url.rpartition("/")[2])
    assert run["settings"]["fast_length"] == 10 and run["summary"]["bars"] in (1439, 1440)
    expect(page.locator(".figures")).to_contain_text(f"Return{run['summary']['return_pct']:+.2f}%")
    trades = site.call("get_events", run=run["id"])["total"]
    expect(card(page, "Rows").locator("tbody tr")).to_have_count(trades)
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert len(list(csv.DictReader(download.value.path().read_text().splitlines()))) == trades
    press(page, "Equity")
    press(page, "Next")
    expect(card(page, "Rows")).to_contain_text("101 to 200 of")


def test_a_sweep_and_an_agents_study_have_their_pictures(site, visit):
    asked = {"instrument": "BTCUSDT", "window": {"bars": 1000}, "label": MARKUP}
    site.call("run_script", script="tapeline/oversold-study", **asked)
    page = visit("runs")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_role("img", name="Forward path")).to_have_js_property("naturalWidth", 2400)
    expect(card(page, "Summary")).to_contain_text("Baseline")
    press(page, "Prices")
    expect(page.get_by_role("application")).to_contain_text(MARKUP)

    page.get_by_role("link", name="All runs").click()
    fields = {"script": "tapeline/ema-cross@1", "last": "30d", "set.fast_length": "5, 10, 15"}
    submit(card(page, "New run"), "Run", **fields)
    expect(page.get_by_role("img", name="Heat map")).to_have_js_property("naturalWidth", 2400)
    expect(card(page, "Summary")).to_contain_text("Settings tried3")


def test_an_alert_from_its_setting_to_its_delivery(site, visit):
    page = visit("alerts")
    names = ("New alert", "Alerts", "Firings", "New delivery target", "Deliveries")
    new, alerts, firings, adding, deliveries = (card(page, name) for name in names)
    with Receiver() as receiver:
        submit(adding, "Add target", name="hook", url=receiver.url)
        signing_secret = adding.get_by_text("whsec_").inner_text()
        submit(new, "Set alert", level=1, message=MARKUP)
        expect(new).to_contain_text("fired at once")
        expect(firings).to_contain_text(MARKUP)
        expect(page.locator(".toasts")).to_contain_text("BTCUSDT is at or above 1")
        sent = receiver.wait_for(2)[-1]
        at = datetime.fromtimestamp(int(sent.headers["webhook-timestamp"]), UTC)
        signature = Webhook(signing_secret).sign(sent.headers["webhook-id"], at, sent.body.decode())
        assert sent.headers["webhook-signature"] == signature

        receiver.answer = lambda path: (500, {}, b"")
        press(deliveries, "Test hook")
        expect(deliveries).to_contain_text("failing")
    press(deliveries, "Remove hook")
    expect(deliveries).to_contain_text("No targets")

    signal = {"indicator": "ema_stack", "signal": "golden_cross"}
    submit(new, "Set alert", kind="indicator_signal", **signal, interval="4h", repeat=True)
    expect(new).to_contain_text("No delivery target")
    expect(alerts).to_contain_text("4h · repeats")
    expect(alerts).to_contain_text("The next 4h bar closes")
    alerts.get_by_role("button", name="Cancel").click()
    expect(alerts).to_contain_text("No alerts")
    press(alerts, "All")
    expect(alerts).to_contain_text("Price ≥ 1")
    assert site.call("list_alerts") == []
    assert [one["message"] for one in site.call("get_notifications")] == [MARKUP]


def test_the_paper_account(site, visit):
    page = visit("paper")
    ticket, positions, resting = (
        card(page, x) for x in ("Paper order", "Positions", "Open orders")
    )
    submit(ticket, "Place order", size=1000)
    expect(ticket.get_by_role("alert")).not_to_be_empty()
    submit(ticket, "Place order", size=0.25)
    expect(positions).to_contain_text("0.25")
    equity = site.call("get_balance")["equity"]
    expect(page.locator(".figures")).to_contain_text(f"Equity{equity:,.2f}")
    submit(ticket, "Place order", type="limit", price=1000)
    press(resting, "Cancel buy limit@1000 SIM:BTCUSDT")
    expect(resting).to_contain_text("No open orders")

    positions.get_by_role("link").click()
    expect(page.get_by_role("application")).to_contain_text("main")
    page.go_back()
    press(positions, "Close SIM:BTCUSDT")
    expect(positions).to_contain_text("No open positions")
    expect(card(page, "Ledger").get_by_role("cell", name="fill")).to_have_count(2)

    page.get_by_text("Start or reset a book").click()
    submit(card(page, "Books"), "Start afresh", name="small", capital=500)
    expect(card(page, "Book small")).to_contain_text("Equity500.00")
    assert len(site.call("get_orders")) == 3


def test_a_strategy_shows_its_forward_record_beside_its_backtest(site, visit):
    site.call("set_alert", symbol="BTCUSDT", condition={"script": "tapeline/ema-cross"}, book="ema")
    book = card(visit("paper?book=ema"), "Book ema")
    expect(book.locator("tbody td:first-child")).to_have_text(["Forward", "Backtest"])


def test_importing_a_file(site, visit):
    page = visit("data")
    importing, files = card(page, "Import candles"), card(page, "Your files")
    upload = {"name": "<b>a<b>.csv", "mimeType": "text/csv", "buffer": CANDLES.encode()}
    importing.get_by_label("Files").set_input_files(upload)
    submit(importing, "Import", symbol="a/b")
    expect(importing.get_by_role("alert")).to_contain_text("day")
    expect(files).to_contain_text("No imports yet")
    importing.get_by_text("If the file does not say").click()
    submit(importing, "Import", date_order="day_first")
    expect(importing).to_contain_text("Stored 2 bars as FILE:A/B")
    expect(importing).to_contain_text("<b>a<b>.csv")
    files.get_by_role("link").click()
    expect(page.get_by_role("application")).to_contain_text("FILE:A/B · 1d2024-02-02")
    expect(page.get_by_role("application")).to_contain_text("C 12.5")
    page.go_back()
    press(files, "Delete FILE:A/B")
    expect(files).to_contain_text("No imports yet")


def test_the_state_of_each_source(serve, tmp_path, visit):
    offline = serve(home=tmp_path / "offline")
    sources = card(visit("data", offline), "Sources")
    feeds = offline.http.get("/v1/status").json()["status"]["feeds"]
    expect(sources.locator("td:first-child")).to_have_text([feed["feed"] for feed in feeds])
    expect(sources.get_by_role("row", name="kraken")).to_contain_text("Kraken was not asked")
    press(sources, "Check every source now")
    expect(sources.get_by_role("row", name="kraken/bars")).to_contain_text("offline")


def test_every_view_fits_a_phone_and_names_its_controls(site, visit):
    long = "w" * 100
    site.call("set_alert", symbol="BTCUSDT", condition={"price_above": 1e7}, message=long)
    site.call("place_order", symbol="BTCUSDT", side="buy", type="market", quantity=0.1)
    site.http.post("/v1/keys", json={"name": long})
    page = visit("chart", **PHONE)
    for view in VIEWS:
        page.get_by_role("navigation").get_by_role("link", name=view).tap()
        expect(page.get_by_role("heading", level=1)).to_have_text(view)
        expect(page.get_by_text("Loading…")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view
        unusable = page.locator("input, select, textarea, button").evaluate_all(
            """all => all.filter(one => one.getBoundingClientRect().right > 360 ||
                !(one.ariaLabel || one.labels.length || one.matches("button:not(:empty)")))
                .map(one => one.outerHTML)"""
        )
        assert not unusable, view


def test_an_alert_is_set_by_keyboard_alone(site, visit):
    page = visit("scan")
    expect(card(page, "Scan")).to_be_visible()

    def tab_to(target):
        for _ in range(30):
            page.keyboard.press("Tab")
            if target.evaluate("one => one === document.activeElement"):
                return
        raise AssertionError(f"Tab never reaches {target}")

    tab_to(page.get_by_role("link", name="Alerts"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_label("Level"))
    page.keyboard.type("9000000\n")
    expect(card(page, "Alerts")).to_contain_text("Price ≥ 9000000")
    tab_to(page.get_by_role("button", name="Cancel alert"))
    site.call("set_alert", symbol="ETHUSDT", condition={"price_below": 1})
    expect(card(page, "Alerts")).to_contain_text("Price ≤ 1")
    page.keyboard.press("Enter")  # The list was redrawn, and the focus has stayed.
    expect(card(page, "Alerts")).not_to_contain_text("9000000")
