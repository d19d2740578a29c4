import asyncio

import pytest
from numpy.testing import assert_array_equal

from tapeline.core.errors import UpstreamError
from tapeline.core.interval import HOUR
from tapeline.core.series import Series
from tests.support.bars import ms, random_bars
from tests.support.shared import real_bars


async def test_the_real_hourly_history_comes_through_exactly(exchange, sources):
    real = real_bars("binance_BTCUSDT_1h", "1h")
    exchange.add("BINANCE:BTCUSDT", "1h", real)
    source = sources["binance-spot"]
    [btc] = await source.instruments()
    page = source.intervals[HOUR].page_ms
    starts = range(await source.first_bar_ms(btc), int(real.available[-1]), page)
    pages = await asyncio.gather(*(source.bars(btc, HOUR, at, at + page) for at in starts))
    bars = Series.joined(pages)
    assert (len(pages), len(bars)) == (38, 37_919)
    assert_array_equal(bars.time, real.time)
    for name in real.columns:
        assert_array_equal(bars[name], real[name])


async def test_a_us_user_gets_spot_and_is_told_about_perpetuals(exchange, sources):
    for name in ("BINANCE:BTCUSDT", "BINANCE:BTCUSDT.P"):
        exchange.add(name, "1h", random_bars(5))
    [perpetual] = await sources["binance-usdm"].instruments()
    assert len(await sources["binance-usdm"].bars(perpetual, HOUR, 0, ms("2026-01-01"))) == 5
    exchange.as_seen_from_the_us()
    [btc] = await sources["binance-spot"].instruments()
    assert len(await sources["binance-spot"].bars(btc, HOUR, 0, ms("2026-01-01"))) == 5
    with pytest.raises(UpstreamError, match="Binance Futures does not serve this server's country"):
        await sources["binance-usdm"].instruments()
