import pytest

from tapeline.core.calendar import EXTENDED_NEW_YORK
from tests.support.bars import ms, session_bars

BARS = session_bars(EXTENDED_NEW_YORK, "15m", "2024-11-25", "2024-12-04")


@pytest.fixture
def opens(server, exchange, clock):
    clock.set(ms("2024-12-03T06:00"))
    exchange.add("YAHOO:ACME", "15m", BARS, calendar=EXTENDED_NEW_YORK)

    def opens(symbol, timeframe, count):
        answer = server.call("get_market_data", symbol=symbol, timeframe=timeframe, klines=count)
        return [row["time"][5:16] for row in answer["data"][f"klines@{timeframe}"]][::-1]

    return opens


def test_regular_hours_skip_the_holiday_and_end_early_on_the_half_day(opens):
    times = opens("ACME", "30m", 13 + 7 + 1)
    assert (times[0], times[1], times[7], times[8], times[-1]) == (
        "11-27T20:30",
        "11-29T14:30",
        "11-29T17:30",
        "12-02T14:30",
        "12-02T20:30",
    )


def test_extended_hours_are_bars_of_their_own(opens):
    regular = opens("ACME", "15m", 30)
    times = opens("acme.ext", "1h", 16 + 13)
    assert (times[0], times[12], times[13], times[-1]) == (
        "11-29T09:00",
        "11-29T21:00",
        "12-02T09:00",
        "12-03T00:00",
    )
    assert opens("ACME", "15m", 30) == regular


def test_the_volume_of_extended_hours_is_unknown(opens, server):
    answer = server.call("get_market_data", symbol="ACME.EXT", timeframe="15m", klines=17)
    volumes = [row["volume"] for row in answer["data"]["klines@15m"]]
    assert volumes[:16] == [None] * 16 and volumes[16] > 0
    assert "YAHOO:ACME.EXT" in str(answer)


def test_a_market_without_extended_hours_has_no_such_symbol(server, exchange):
    exchange.add("YAHOO:VOD.L", calendar="XLON", facts={"exchangeName": "LSE"})
    assert "Unknown symbol" in server.refusal("get_market_data", symbol="VOD.L.EXT", klines=1)


@pytest.mark.parametrize(
    ("symbol", "calendar", "exchange_name", "lunch"),
    [
        ("0700.HK", "XHKG", "HKG", ("04:00", "05:00")),
        ("7203.T", "XTKS", "JPX", ("02:30", "03:30")),
    ],
)
def test_a_lunch_break_is_no_gap(server, exchange, clock, symbol, calendar, exchange_name, lunch):
    clock.set(ms("2024-12-03T12:00"))
    bars = session_bars(calendar, "15m", "2024-12-03", "2024-12-04")
    starts, ends = (ms(f"2024-12-03T{each}") for each in lunch)
    is_kept = ((bars.time < starts) | (bars.time >= ends)) & (bars.time != ms("2024-12-03T06:00"))
    facts = {"exchangeName": exchange_name}
    exchange.add(f"YAHOO:{symbol}", "15m", bars.take(is_kept), calendar=calendar, facts=facts)
    answer = server.call("get_market_data", symbol=symbol, timeframe="15m", klines=17)
    missing = {"from": "2024-12-03T06:00:00.000Z", "to": "2024-12-03T06:15:00.000Z"}
    assert answer["provenance"]["klines@15m"]["gaps"] == [missing]
