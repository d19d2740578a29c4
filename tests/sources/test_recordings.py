"""Each parser on its vendor's own replies. The expected values were read from those files."""

import json

import pytest

from tapeline.core.instrument import Instrument
from tapeline.core.interval import DAY, Interval
from tapeline.core.series import PRICE_COLUMNS
from tests.support.bars import ms
from tests.support.exchange.replies import Reply
from tests.support.shared import shared_file


@pytest.fixture
def replay(exchange):
    def replay(name):
        recorded = json.loads(shared_file(f"responses/{name}.json").read_bytes())
        exchange.heal()
        exchange.fail(Reply(recorded))
        return recorded

    return replay


def row(bars, index):
    return [bars.time[index], *(bars[name][index] for name in (*PRICE_COLUMNS, "volume"))]


@pytest.mark.parametrize(
    ("name", "file", "ticker", "facts"),
    [
        ("binance-spot", "binance-spot/exchangeInfo", "ETHBTC", ("ETH", "BTC", 1e-5, 1e-4)),
        ("binance-usdm", "binance-usdm/exchangeInfo", "BTCUSDT.P", ("BTC", "USDT", 0.1, 0.001)),
        ("coinbase", "coinbase/exchange_products", "BTCGBP", ("BTC", "GBP", 0.01, 1e-8)),
        ("hyperliquid", "hyperliquid/metaAndAssetCtxs", "ETH", ("ETH", "USDC", 0.01, 1e-4)),
        ("okx-spot", "okx/instruments_spot", "BTCUSDT", ("BTC", "USDT", 0.1, 1e-8)),
        ("okx-swap", "okx/instruments_swap", "BTCUSDT.P", ("BTC", "USDT", 0.1, 0.01)),
        ("kraken", "kraken/AssetPairs", "ETHAUD", ("ETH", "AUD", 0.01, 1e-8)),
    ],
)
async def test_listings(sources, replay, name, file, ticker, facts):
    replay(file)
    listed = {one.ticker: one for one in await sources[name].instruments()}
    found = listed[ticker]
    assert (found.asset, found.quote, found.tick, found.lot) == facts
    assert all(each.removesuffix(".P").isalnum() and each.isupper() for each in listed)
    assert "BTCUSD.P" not in listed  # an inverse contract


@pytest.mark.parametrize(
    ("name", "file", "interval"),
    [
        ("binance-spot", "klines_1d", "1d"),
        ("binance-spot", "klines_1h", "1h"),
        ("binance-spot", "klines_1h_page2", "1h"),
        ("binance-spot", "klines_1m", "1m"),
        ("binance-usdm", "klines_1d", "1d"),
        ("binance-usdm", "klines_5m", "5m"),
    ],
)
async def test_binance_klines(sources, replay, name, file, interval):
    recorded = replay(f"{name}/{file}")
    coin = Instrument(id="BINANCE:X", source=name, native="X", kind="spot", asset="X")
    span = recorded[0][0], recorded[-1][0] + 1
    bars = await sources[name].bars(coin, Interval.parse(interval), *span)
    assert [row(bars, at) for at in range(len(bars))] == [list(map(float, r[:6])) for r in recorded]
    assert list(bars["buy_volume"]) == [float(each[9]) for each in recorded]


@pytest.mark.parametrize(
    ("name", "file", "native", "interval", "first"),
    [
        ("hyperliquid", "hyperliquid/candleSnapshot", "kPEPE", "1h",
         [1684699200000, 0.001601, 0.001616, 0.001601, 0.001604, 520665683]),
        ("bybit-spot", "bybit/kline", "BTCUSD", "1h",
         [1670601600000, 17086.5, 17088, 16978, 17071.5, 6356]),
        ("kraken", "kraken/OHLC", "XBTUSDT", "1m",
         [1762777200000, 106038.1, 106044.3, 106038.1, 106040.1, 0.08317981]),
    ],
)  # fmt: skip
async def test_candles(sources, replay, name, file, native, interval, first):
    replay(file)
    coin = Instrument(id="ANY:X", source=name, native=native, kind="spot", asset="X")
    interval = Interval.parse(interval)
    bars = await sources[name].bars(coin, interval, first[0], first[0] + 100 * interval.ms)
    assert row(bars, 0) == first


@pytest.mark.parametrize(
    ("file", "facts", "days", "first"),
    [
        (
            "pence",
            ("OCDO.L", "stock", "GBX", "XLON"),
            ["2020-01-02"],
            [1279.5, 1286.57, 1258, 1259.5, 728520],
        ),
        (
            "future",
            ("GC", "future", "USD", "CMES"),
            ["2020-01-02"],
            [1518.1, 1528.7, 1518, 1524.5, 214],
        ),
        (
            "null_row",
            ("WSU.DE", "stock", "EUR", "XETR"),
            ["2023-08-04", "2023-08-08"],
            [34.25, 34.55, 34.1, 34.45, 1251],
        ),
        (
            "crypto",
            ("BTC", "spot", "USD", "24/7"),
            ["2020-01-01", "2020-01-02", "2020-01-03"],
            [7194.892, 7254.3306, 7174.9443, 7200.1743, 18565664997],
        ),
        (
            "fx",
            ("EUR", "fx", "USD", "24/5 Europe/London"),
            ["2020-01-01", "2020-01-02", "2020-01-03"],
            [1.1220826, 1.1228385, 1.1159469, 1.1220826, pytest.approx(float("nan"), nan_ok=True)],
        ),
    ],
)
async def test_yahoo_charts(sources, replay, file, facts, days, first):
    replay(f"yahoo/chart_{file}")
    found = await sources["yahoo"].find("ANY")
    assert (found.asset, found.kind, found.quote, found.calendar_name) == facts
    bars = await sources["yahoo"].bars(found, DAY, 0, ms("2026-01-01"))
    assert list(bars.time) == list(map(ms, days))
    assert row(bars, 0)[1:] == first


async def test_yahoo_splits_are_reported_and_not_applied_again(sources, replay):
    yahoo = sources["yahoo"]
    replay("yahoo/chart_1d_year_split")
    nvda = await yahoo.find("NVDA")
    assert await yahoo.splits(nvda, 0) == [(ms("2021-07-20"), 4)]
    assert await yahoo.splits(nvda, ms("2021-07-21")) == []
    before, after = (await yahoo.bars(nvda, DAY, ms("2021-07-19"), ms("2021-07-21")))["close"]
    assert after / before == pytest.approx(186.12 / 187.7975)
    replay("yahoo/chart_empty")
    assert (
        len(await yahoo.bars(nvda, Interval.parse("1m"), ms("2025-02-01"), ms("2025-02-02"))) == 0
    )
