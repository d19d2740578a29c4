"""When a row becomes visible, and which of its values is kept."""

import pytest

from tapeline.core.times import DAY_MS, HOUR_MS, iso
from tests.fields.published import expected as e
from tests.fields.published.conftest import record
from tests.fields.published.expected import NOW, TODAY, ago
from tests.support.bars import ms, random_bars
from tests.support.exchange.daily import FIRST_MS, value
from tests.support.exchange.venues import companies


def newest(server, field, **arguments):
    return server.call("get_market_data", **{field: True}, **arguments)["data"].get(field)


@pytest.mark.parametrize(
    ("series", "observed", "released"),
    [
        ("DGS10", "2025-01-17", "2025-01-21T21:15"),  # Over Martin Luther King Day.
        ("WALCL", "2024-11-27", "2024-11-29T21:30"),  # Over Thanksgiving.
        ("DTWEXBGS", "2025-01-13", "2025-01-21T21:15"),
        ("CPIAUCSL", "2024-12-01", "2025-01-15T13:30"),
        ("M2SL", "2024-12-01", "2025-01-28T18:00"),
        ("PCEPI", "2024-12-01", "2025-01-31T13:30"),
        ("PAYEMS", "2024-12-01", "2025-01-10T13:30"),
        ("GDPC1", "2024-10-01", "2025-01-30T13:30"),
    ],
)
def test_an_observation_is_hidden_until_after_its_release(
    server, exchange, series, observed, released
):
    exchange.data[series] = {ms(observed): value(series, 0)}
    assert newest(server, "macro", series=series, as_of=released) is None
    a_week_on = iso(ms(released) + 7 * DAY_MS)
    answer = server.call("get_market_data", macro=True, series=series, as_of=a_week_on)
    assert answer["data"]["macro"]["time"] == iso(ms(observed))
    assert answer["provenance"]["macro"]["estimated"]


def test_the_first_value_seen_is_kept_and_a_revision_is_shown_beside_it(
    server, exchange, database_url
):
    december, january = ms("2024-12-01"), ms("2025-01-01")
    exchange.data["PAYEMS"] = {december: 159_000}
    assert "revised_value" not in newest(server, "macro", series="PAYEMS")
    exchange.data["PAYEMS"] = {december: 158_700, january: 159_100}
    server.clock.advance(2 * 3600)
    server.restart()
    rows = server.call("get_market_data", macro=5, series="PAYEMS")["data"]["macro"]
    assert [(r["value"], r["revised_value"]) for r in rows] == [(159_100, None), (159_000, 158_700)]
    # January came late: it stays hidden at every time when a caller was answered without it.
    then = newest(server, "macro", series="PAYEMS", as_of=iso(NOW + HOUR_MS - 1))
    assert (then["time"], "revised_value" in then) == (iso(december), False)


def test_a_row_that_was_seen_early_is_visible_from_then_and_is_no_estimate(server):
    newest(server, "macro", series="DGS10")
    seen_ms = ms("2025-03-04T09:00")
    server.clock.set(seen_ms)
    answer = server.call("get_market_data", macro=True, series="DGS10")
    assert answer["data"]["macro"]["time"] == iso(TODAY)
    assert answer["provenance"]["macro"] == {"sources": ["FRED"], "as_of": iso(seen_ms)}
    assert newest(server, "macro", series="DGS10", as_of=iso(seen_ms - 1))["time"] == iso(ago(3))


def test_net_liquidity_rows_do_not_change_when_the_weeks_figures_come(server, exchange):
    wednesday = ms("2025-03-05")
    for name in ("WALCL", "WTREGEN"):
        exchange.data[name] = {ago(5): value(name, 0)}
    server.clock.set(wednesday + DAY_MS)
    first = newest(server, "macro_net_liquidity")
    assert (first["time"], first["walcl_date"]) == (iso(wednesday), "2025-02-26")
    for name in ("WALCL", "WTREGEN"):
        exchange.data[name][wednesday] = value(name, wednesday)
    server.clock.advance(86_400)
    rows = server.call("get_market_data", macro_net_liquidity=2)["data"]["macro_net_liquidity"]
    assert (rows[0]["walcl_date"], rows[1]) == ("2025-03-05", first)


def test_a_day_that_is_still_being_added_up_is_not_kept(server, exchange):
    exchange.data["base-fee"] = {ago(1): 2, TODAY: 99}
    server.call("get_market_data", eth_gas_momentum=1)
    exchange.data["base-fee"][TODAY] = 3
    server.clock.advance(86_400)
    rows = server.call("get_market_data", eth_gas_momentum=2)["data"]["eth_gas_momentum"]
    assert [row["base_fee_gwei"] for row in rows] == [3, 2]


def test_a_series_is_fetched_once_for_all_processes_and_later_only_its_end(server, exchange, serve):
    server.call("get_market_data", fear_greed=5)
    serve(upstream_relay=exchange.url).call("get_market_data", fear_greed=400)
    assert [r.query["limit"] for r in exchange.requests if "fng" in r.address] == ["0"]
    server.clock.advance(3 * 86_400)
    rows = server.call("get_market_data", fear_greed=1000)["data"]["fear_greed"]
    assert len(rows) == (TODAY - FIRST_MS) // DAY_MS + 4
    assert [r.query["limit"] for r in exchange.requests if "fng" in r.address] == ["0", "5"]
    offline = serve()
    offline.clock.advance(86_400)
    assert offline.call("get_market_data", fear_greed=1)["provenance"]["fear_greed"]["stale"]


@pytest.mark.parametrize(
    ("route", "rows", "requests"),
    [("/v1/btc/mvrv", 427, 2), ("/v1/fear-greed/cmc", 1200, 3), ("/v1/cmc20", 90, 9)],
)
def test_a_publishers_pages_are_followed_to_the_end(server, exchange, route, rows, requests):
    exchange.data["cmc-fng"] = dict.fromkeys(range(ago(1200), TODAY, DAY_MS), 40)
    page, times = server.http.get(f"{route}/history", params={"limit": 333}).json(), []
    while times.extend(row["time"] for row in page["data"]) or page["next"]:
        page = server.http.get(page["next"]).json()
    assert times == [iso(ago(1 + back)) for back in range(rows)]
    assert len(exchange.requests) == requests


def test_every_fund_is_paged_once_and_shown_only_after_it_filed(server):
    asked = {"asset": "BTC", "limit": 4}
    page, rows = server.http.get("/v1/etf/fundamentals/history", params=asked).json(), []
    while rows.extend(page["data"]) or page["next"]:
        page = server.http.get(page["next"]).json()
    assert len({(row["time"], row["ticker"]) for row in rows}) == len(rows) == 33
    fidelity = next(row for row in rows if row["ticker"] == "FBTC")
    wanted = e.filing(ms("2024-12-31"), companies.FBTC)
    for name in ("holdings", "shares_outstanding"):
        assert fidelity[name] == pytest.approx(wanted[name])
    assert fidelity["is_holdings_estimated"]
    before = newest(server, "etf_fundamentals", asset="BTC", as_of="2025-02-20T23:00")
    assert {row["time"] for row in before} == {iso(ms("2024-09-30"))}
    assert before[0]["ticker"] == "IBIT"


def test_the_recorder_keeps_the_chain_for_as_of_and_for_when_deribit_is_away(server, exchange):
    asked = {"asset": "BTC", "expiry": "2025-03-28"}
    first = newest(server, "options_chain", **asked)
    for _ in range(3):
        record(server, 30)
    assert newest(server, "options_chain", **asked, as_of=iso(NOW + 60_000)) == first
    pain = server.call("get_market_data", options_max_pain=True, **asked, last="1d")
    assert pain["ranges"]["options_max_pain"]["points"] == 4
    assert pain["provenance"]["options_max_pain"]["recorded_since"] == iso(NOW)
    exchange.fail("unavailable", "deribit")
    server.restart()
    assert newest(server, "options_chain", **asked)["time"] == iso(NOW + 90 * 60_000)


def test_an_oi_change_is_unknown_over_a_gap_in_the_record(server):
    asked = {"options_oi_change": True, "asset": "BTC", "timeframe": "1h"}
    server.call("get_market_data", **asked)
    server.clock.advance(5 * 3600)
    (row,) = server.call("get_market_data", **asked)["data"]["options_oi_change@1h"]
    assert row["oi_change_total_usd"] is None


def test_a_count_of_max_pain_gives_the_nearest_expiries_and_an_expired_one_is_left_out(server):
    server.clock.set(ms("2025-03-07T08:00"))
    rows = server.call("get_market_data", options_max_pain=2, asset="eth")["data"][
        "options_max_pain"
    ]
    assert [row["expiry_at"][:10] for row in rows] == ["2025-03-28", "2025-04-25"]


def test_days_to_earnings_uses_the_date_that_was_known_on_each_day(server, exchange):
    exchange.data["earnings"] = ["2025-03-05T21:30"]
    assert newest(server, "days_to_earnings", symbol="AAPL")["days"] == 2
    exchange.data["earnings"] = ["2025-06-02T20:00", "2025-06-06T20:00"]
    server.clock.advance(4 * 86_400)
    rows = server.call("get_market_data", days_to_earnings=9, symbol="AAPL")["data"]
    assert [row["days"] for row in rows["days_to_earnings"]] == [None, None, 0, 1, 2]
    now = newest(server, "days_to_earnings", symbol="AAPL")
    assert (now["days"], now["earnings_date"], now["is_date_estimated"]) == (87, "2025-06-02", True)
    assert exchange.count("getcrumb") == 1


def test_a_stablecoin_is_worth_a_dollar_and_has_no_diluted_value(server, exchange):
    exchange.add("BINANCE:USDTUSDC")
    row = newest(server, "tokenomics", symbol="USDTUSDC")
    assert (row["price_usd"], row["market_cap_usd"], row["fdv_usd"]) == (1, 1.4e11, None)


def test_scripts_see_a_value_only_on_bars_that_close_after_its_publication(server, exchange):
    exchange.add("BINANCE:SOLUSDT", "1h", random_bars(1400))
    columns = ['macro("DGS10")', "fear_greed.value", "btc_mvrv.mvrv"]

    def seen(as_of):
        answer = server.call("scan_markets", symbols=["SOLUSDT"], columns=columns, as_of=as_of)
        return [answer["rows"][0][name] for name in columns]

    def values(*days):
        names = ("DGS10", "fng", "btc/CapMVRVCur")
        return [value(name, ms(f"2025-02-{day}")) for name, day in zip(names, days, strict=True)]

    assert seen("2025-02-20T00:00") == values(14, 19, 11)
    assert seen("2025-02-20T01:00") == values(17, 19, 12)
    assert seen("2025-02-20T02:00") == values(17, 20, 12)
    wrong = server.refusal("scan_markets", symbols=["SOLUSDT"], where='macro("DGS1O") > 4')
    assert "DGS10" in wrong
