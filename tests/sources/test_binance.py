import asyncio

import pytest
from numpy.testing import assert_array_equal

from tapeline.core.errors import UpstreamError
from tapeline.core.interval import HOUR, Interval
from tapeline.core.series import Series
from tests.support.bars import ms, random_bars
from tests.support.shared import real_bars


@pytest.mark.parametrize(
    ("name", "count"),
    [("BTCUSDT_1h", 37_919), ("BTCUSDT_4h", 9571), ("ADAUSDT_1d", 2935), ("PEPEUSDT_1h", 5739)],
)
async def test_real_histories_come_through_exactly(exchange, sources, name, count):
    ticker, interval = name.split("_")
    real, interval = real_bars(f"binance_{name}", interval), Interval.parse(interval)
    exchange.add(f"BINANCE:{ticker}", interval, real)
    source = sources["binance-spot"]
    [btc] = await source.instruments()
    page = source.intervals[interval].page_ms
    starts = range(await source.first_bar_ms(btc), int(real.available[-1]), page)
    pages = await asyncio.gather(*(source.bars(btc, interval, at, at + page) for at in starts))
    bars = Series.joined(pages)
    assert len(bars) == count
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


async def test_history_starts_on_the_day_of_the_first_bar(exchange, sources):
    exchange.add("BINANCE:NEWUSDT", "1h", random_bars(50, start="2026-03-04T18:00"))
    [coin] = await sources["binance-spot"].instruments()
    assert await sources["binance-spot"].first_bar_ms(coin) == ms("2026-03-04")


async def test_bars_counted_from_a_restart_in_2018_are_left_out(exchange, sources):
    starts = ("2018-02-08T00:00", "2018-02-09T09:28:14.789", "2018-02-11T04:00")
    exchange.add("BINANCE:BTCUSDT", "1h", Series.joined([random_bars(1, start=s) for s in starts]))
    [btc] = await sources["binance-spot"].instruments()
    bars = await sources["binance-spot"].bars(btc, HOUR, ms("2018-02-01"), ms("2018-03-01"))
    assert list(bars.time) == [ms(starts[0]), ms(starts[2])]
