"""Fields as series for scripts: each row only from when it was published."""

import numpy as np
import pytest

from tapeline.core.interval import HOUR
from tapeline.core.times import DAY_MS, HOUR_MS, iso
from tapeline.fields.field import catalogue
from tapeline.fields.history import field_history
from tapeline.market.symbols import Symbols
from tests.fields import world
from tests.fields.world import BINANCE, NOW, SPOT

OWN_FAMILIES = ("derivatives", "microstructure")
ONE_VENUE_OR_RECORDED = ("spread_interexchange", "orderbook")
FIELDS = [n for n, f in catalogue().items() if f.family in OWN_FAMILIES and f.has_history]


def history(server, name, start_ms, end_ms, as_of_ms=None):
    async def read(parts):
        instrument = (await parts[Symbols].resolve("BTCUSDT", "owner")).instrument
        window = {"start_ms": start_ms, "end_ms": end_ms, "as_of_ms": as_of_ms}
        return await field_history(parts, "owner", name, instrument, HOUR, **window)

    return server.run(read)


def test_every_field_with_history_is_a_series():
    assert [n for n, f in catalogue().items() if f.has_history and not f.script_columns] == []


@pytest.mark.parametrize("name", [name for name in FIELDS if name not in ONE_VENUE_OR_RECORDED])
def test_an_earlier_instant_and_a_later_start_see_the_same_rows(demo, name):
    now_ms = demo.clock.now_ms()
    whole = history(demo, name, now_ms - 6 * DAY_MS, now_ms).series
    then_ms = now_ms - 2 * DAY_MS
    part = history(demo, name, now_ms - 3 * DAY_MS, now_ms, then_ms).series
    expected = whole.known_at(then_ms).last(len(part))
    assert len(part) > 10 and part.time.tolist() == expected.time.tolist()
    for column in catalogue()[name].script_columns:
        assert np.isfinite(whole.columns[column]).any()
        np.testing.assert_allclose(part[column], expected[column], err_msg=column)


def scanned(server, expression, at_ms):
    asked = {"symbols": ["BTCUSDT"], "timeframe": "1h", "columns": [expression]}
    return server.call("scan_markets", **asked, as_of=iso(at_ms))["rows"][0][expression]


def test_a_spot_bar_sees_funding_after_its_settlement_and_its_own_flow(server, exchange):
    world.fill(exchange, [SPOT[0], BINANCE])
    settled_ms, rates = NOW // DAY_MS * DAY_MS, dict(world.funding(BINANCE))
    seen = [scanned(server, "funding_rate.rate_pct", settled_ms + n * HOUR_MS) for n in (0, 1)]
    assert seen == pytest.approx([100 * rates[settled_ms - 8 * HOUR_MS], 100 * rates[settled_ms]])
    bars = [world.bar(market, settled_ms - HOUR_MS) for market in (SPOT[0], BINANCE)]
    net = sum(2 * bar["buy_volume"] - bar["volume"] for bar in bars)
    assert scanned(server, "cvd.net_volume", settled_ms) == pytest.approx(net)


def test_a_settlement_that_is_due_holds_an_alert_back_for_a_while(server, exchange, clock):
    world.fill(exchange, [SPOT[0], BINANCE])
    due_ms = NOW // DAY_MS * DAY_MS
    exchange.add(BINANCE, funding=[row for row in world.funding(BINANCE) if row[0] < due_ms])
    waits = []
    for after_s in (2, 62, 3602):
        clock.set(due_ms + 1000 * after_s)
        reading = history(server, "funding_rate", due_ms - DAY_MS, clock.now_ms())
        waits.append(reading.provenance.get("stale", False))
    assert waits == [False, True, False]
