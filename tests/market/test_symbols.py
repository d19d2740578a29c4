import pytest

from tests.support.bars import random_bars

LISTED = [
    "BINANCE:BTCUSDT",
    "BINANCE:BTCUSDT.P",
    "COINBASE:BTCUSD",
    "COINBASE:ONLYUSD",
    "HYPERLIQUID:BTC",
    "BYBIT:BTCUSDT",
    "BYBIT:BTCUSDT.P",
    "OKX:BTCUSDT",
    "OKX:BTCUSDT.P",
    "KRAKEN:BTCUSD",
]


@pytest.fixture(autouse=True)
def _markets(exchange):
    for name in LISTED:
        exchange.add(name, "1h", random_bars(1356))


def resolved(server, symbol):
    asked = {"timeframe": "1h", "limit": 1, "indicators": [{"type": "sma"}]}
    return server.call("get_market_indicators", symbol=symbol, **asked)["instrument"]


def test_the_rule(server):
    expected = {
        "BINANCE:BTCUSDT": ["BTCUSDT", "btc/usdt", "BTC-USDT", "BTC", "bitcoin", "binance:btcusdt"],
        "BINANCE:BTCUSDT.P": ["BTCUSDT.P", "BTC/USDT:USDT", "BTCUSDT-PERP"],
        "HYPERLIQUID:BTC": ["HYPERLIQUID:BTC", "hyperliquid:btc.p"],
        "COINBASE:ONLYUSD": ["ONLY-USD"],
    }
    for instrument, spellings in expected.items():
        assert [resolved(server, each) for each in spellings] == [instrument] * len(spellings)


def test_the_operators_order_decides(serve, exchange):
    server = serve(upstream_relay=exchange.url, venues=["okx", "binance"])
    assert resolved(server, "BTCUSDT") == "OKX:BTCUSDT"


@pytest.mark.parametrize(
    ("symbol", "hint"),
    [
        ("BINANCE:BTCUSTD", "Did you mean BINANCE:BTCUSDT"),
        ("XAUUSD", "GC=F"),
        ("OANDA:XAUUSD", "GC=F"),
    ],
)
def test_an_unknown_symbol_has_choices(server, symbol, hint):
    assert hint in server.refusal("get_market_data", symbol=symbol, klines=1)


def test_a_search_by_name_has_the_reference_shape(server):
    resolved(server, "BTCUSDT")
    answer = server.call("list_instruments", q="bitcoin", limit=1)
    [found] = answer["instruments"]
    assert answer["next_cursor"] == "1"
    assert found["coverage"]["end"].startswith("2025-03-03T11:00:00")
    expected = {"category": "crypto", "name": "Bitcoin", "order_flow": True, "short": "BTC"}
    assert found | expected | {"symbol": "BINANCE:BTCUSDT"} == found
