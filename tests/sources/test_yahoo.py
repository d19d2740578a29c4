import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tapeline.core.calendar import calendar_named
from tapeline.core.errors import UpstreamError
from tapeline.core.interval import DAY, HOUR, MINUTE
from tapeline.core.series import PRICE_COLUMNS
from tapeline.core.times import DAY_MS, MINUTE_MS, iso
from tapeline.sources.yahoo.symbols import spellings
from tests.support.bars import ms, random_bars
from tests.support.exchange.replies import Reply
from tests.support.exchange.venues.yahoo import STOCK
from tests.support.shared import real_bars

NEW_YORK = {"exchangeTimezoneName": "America/New_York"}
GOLD = NEW_YORK | {"instrumentType": "FUTURE", "exchangeName": "CMX"}
EURO = {
    "instrumentType": "CURRENCY",
    "exchangeName": "CCY",
    "exchangeTimezoneName": "Europe/London",
}


@pytest.fixture
def yahoo(sources):
    return sources["yahoo"]


@pytest.fixture
def parsed(yahoo, exchange):
    """Bars from a chart with these rows of open, high, low, close and volume."""

    async def parsed(interval, rows, meta=NEW_YORK, **more):
        names = (*PRICE_COLUMNS, "volume")
        result = {
            "meta": STOCK | {"symbol": "X", "dataGranularity": str(interval)} | meta | more,
            "timestamp": [ms(stamp) // 1000 for stamp in rows],
            "indicators": {
                "quote": [dict(zip(names, zip(*rows.values(), strict=True), strict=True))]
            },
        }
        exchange.fail(Reply({"chart": {"result": [result], "error": None}}))
        bars = await yahoo.bars(await yahoo.find("X"), interval, 0, ms("2027-01-01"))
        stamps = [iso(time)[: 16 if interval.is_intraday else 10] for time in bars.time]
        return {stamp: tuple(bars[name][at] for name in names) for at, stamp in enumerate(stamps)}

    return parsed


BAR, OTHER = (10, 12, 9, 11, 500), (11, 13, 10, 12, 700)


@pytest.mark.parametrize(
    ("typed", "tried"),
    [
        ("BRK.B", ["BRK-B"]),
        ("brk-b", ["BRK-B"]),
        ("BRK/B", ["BRK-B"]),
        ("BT.A.L", ["BT-A.L"]),
        ("VOD.L", ["VOD.L", "VOD-L"]),
        ("SAP.DE", ["SAP.DE"]),
        ("^gspc", ["^GSPC"]),
        ("M&M.NS", ["M&M.NS"]),
        ("../quote", []),
        ("AAPL?range=max", []),
        ("", []),
    ],
)
def test_spellings(typed, tried):
    assert spellings(typed) == tried


async def test_find_and_search_give_whole_instruments(yahoo, exchange):
    exchange.add("YAHOO:BRK-B", calendar="XNYS", facts={"longName": "Berkshire Hathaway Inc."})
    exchange.add("YAHOO:^GSPC", calendar="XNYS", facts={"instrumentType": "INDEX"})
    exchange.add("YAHOO:OLD", calendar="XNYS", facts={"exchangeName": "YHD"})
    found = await yahoo.find("BRK.B")
    assert (found.id, found.calendar_name, found.adjustment) == ("YAHOO:BRK-B", "XNYS", "splits")
    assert await yahoo.search("berkshire") == [found]
    assert (await yahoo.find("^GSPC")).kind == "index"
    assert await yahoo.find("NOPE") is await yahoo.find("OLD") is None


async def test_a_rate_limit_is_not_an_unknown_symbol(yahoo, exchange, clock):
    exchange.add("YAHOO:MSFT", calendar="XNYS")
    exchange.fail(Reply("Too Many Requests", 429), times=1)
    with pytest.raises(UpstreamError, match=r"rate limit was reached. Try again in 60 s"):
        await yahoo.find("MSFT")
    clock.advance(60)
    assert (await yahoo.find("MSFT")).id == "YAHOO:MSFT"


async def test_every_interval_can_be_asked_for_back_to_its_reach(yahoo, exchange, clock):
    exchange.add("YAHOO:BTC-USD", "1m", random_bars(1440, "1m", start="2026-04-30"))
    coin, now = await yahoo.find("BTC-USD"), clock.now_ms()
    for interval, (page, reach) in yahoo.intervals.items():
        starts = range(now - (reach or page), now, page)
        pages = [await yahoo.bars(coin, interval, at, min(at + page, now)) for at in starts]
        assert sum(map(len, pages)) == DAY_MS // interval.ms


async def test_real_days_come_through_with_their_oddities(yahoo, exchange):
    real = real_bars("SPY_1d", "1d", calendar_named("XNYS"))
    exchange.add("YAHOO:SPY", "1d", real, calendar="XNYS")
    bars = await yahoo.bars(await yahoo.find("SPY"), DAY, 0, ms("2026-01-01"))
    assert_array_equal(bars.time, real.time)
    assert_array_equal(bars.available, real.available)
    assert_array_equal(bars["close"], np.round(real["close"], 2))
    assert (bars["open"] < bars["low"]).sum() == 2


@pytest.mark.parametrize(
    ("meta", "stamp", "day"),
    [
        (
            {"exchangeName": "GER", "exchangeTimezoneName": "Europe/Berlin"},
            "2023-08-09T22:00",
            "2023-08-10",
        ),
        (
            {"exchangeName": "???", "exchangeTimezoneName": "Pacific/Auckland"},
            "2026-01-04T21:00",
            "2026-01-05",
        ),
        (EURO, "2025-07-01T23:00", "2025-07-02"),
        (GOLD, "2026-03-03T05:00", "2026-03-03"),
        (GOLD, "2026-03-04T00:10:07", "2026-03-04"),  # The evening belongs to the next session.
        (NEW_YORK, "2026-03-03T21:00:01", "2026-03-03"),
    ],
)
async def test_days_are_dated_at_the_exchange(parsed, meta, stamp, day):
    assert list(await parsed(DAY, {stamp: BAR}, meta)) == [day]


async def test_a_day_sent_twice_is_its_later_row(parsed):
    rows = {"2026-03-03T14:30": BAR, "2026-03-03T21:00:01": OTHER}
    assert await parsed(DAY, rows) == {"2026-03-03": OTHER}


async def test_a_close_that_is_only_in_the_description_completes_its_day(parsed):
    latest = {"regularMarketTime": ms("2026-03-03T21:00") // 1000, "regularMarketPrice": 11}
    rows = {"2026-03-03T14:30": (10, 12, 9, None, 500)}
    assert await parsed(DAY, rows, **latest) == {"2026-03-03": BAR}


async def test_rows_without_prices_and_outside_regular_hours_are_left_out(parsed):
    rows = {
        "2026-03-03T14:29": OTHER,
        "2026-03-03T14:30": (34.25, 34.54999923706055, 34.099998474121094, 34.45000076293945, 5),
        "2026-03-03T14:31": (None,) * 5,
        "2026-03-03T14:32": (0, 12, 9, 11, 500),
        "2026-03-03T21:00": OTHER,
    }
    assert await parsed(MINUTE, rows) == {"2026-03-03T14:30": (34.25, 34.55, 34.1, 34.45, 5)}


async def test_futures_keep_sunday_evening_and_prices_below_zero(parsed):
    rows = {"2026-03-01T23:00": (17.73, 17.85, -40.32, -37.63, 9)}
    assert await parsed(HOUR, rows, GOLD) == rows


@pytest.mark.parametrize(
    ("stamp", "bar"),
    [
        ("2026-03-03T14:47:12", (10, 14, 9, 14, 500)),
        ("2026-03-03T14:47", (10, 14, 9, 14, 500)),
        # A bar made of it would be false, and would make the one before it look final.
        ("2026-03-03T15:30:04", BAR),
        ("2026-03-03T15:30", BAR),
    ],
)
async def test_the_last_trade_updates_its_bar_but_never_makes_one(parsed, stamp, bar):
    rows = {"2026-03-03T14:30": BAR, stamp: (14, 14, 14, 14, 0)}
    bars = await parsed(HOUR, rows, regularMarketTime=ms(stamp) // 1000)
    assert bars == {"2026-03-03T14:30": bar}


async def test_coarser_bars_than_asked_for_are_refused(parsed):
    with pytest.raises(UpstreamError, match="1wk bars instead of 1d bars"):
        await parsed(DAY, {"2026-03-02T14:30": BAR}, dataGranularity="1wk")


async def test_hours_that_start_at_odd_times_are_rebuilt_from_minutes(yahoo, exchange):
    minutes = random_bars(12, "5m", start="2026-04-29T12:20")
    exchange.add("YAHOO:^TNX", "5m", minutes, facts={"instrumentType": "INDEX"})
    exchange.add("YAHOO:^TNX", "1h", random_bars(1, start="2026-04-29T12:20"))
    market = exchange.add("YAHOO:^TNX", calendar="24/5 America/Chicago")
    market.facts["exchangeName"] = "CGI"
    index = await yahoo.find("^TNX")
    bars = await yahoo.bars(index, HOUR, ms("2026-04-29"), ms("2026-04-30"))
    assert list(bars.time) == [ms("2026-04-29T12:00"), ms("2026-04-29T13:00")]
    assert list(bars["close"]) == [minutes["close"][7], minutes["close"][11]]
    with pytest.raises(UpstreamError, match="last 58 days"):
        await yahoo.bars(index, HOUR, ms("2026-01-01"), ms("2026-04-30"))


async def test_delayed_prices_settle_later(yahoo, exchange):
    exchange.add("YAHOO:AAPL", calendar="XNYS")
    exchange.add("YAHOO:VOD.L", calendar="XLON", facts={"exchangeName": "LSE"})
    exchange.add("YAHOO:VFIAX", calendar="XNYS", facts={"instrumentType": "MUTUALFUND"})
    waits = [yahoo.settle_ms_of(await yahoo.find(name)) for name in ("AAPL", "VOD.L", "VFIAX")]
    assert waits[0] < 30 * MINUTE_MS < waits[1] < DAY_MS < waits[2]
