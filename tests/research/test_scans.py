import numpy as np
import pytest
import talib
from numpy.testing import assert_allclose

from tapeline.core.calendar import EXTENDED_NEW_YORK
from tapeline.market.demand import Demand
from tests.support.bars import ms, random_bars, session_bars
from tests.support.server import eventually
from tests.support.workers import workers_busy

COINS = ("BTC", "ETH", "SOL", "XRP", "ADA", "DOT")
IDS = [f"{'BINANCE' if n % 2 else 'BYBIT'}:{coin}USDT" for n, coin in enumerate(COINS)]
BARS = {id: random_bars(1500, start="2025-01-01", seed=n) for n, id in enumerate(IDS)}
RSI = "rsi(close, 14)"


@pytest.fixture(autouse=True)
def _markets(exchange):
    for id, bars in BARS.items():
        exchange.add(id, "1h", bars)


def rsi_at(time):
    return {id: talib.RSI(bars.known_at(ms(time))["close"])[-1] for id, bars in BARS.items()}


def symbols_of(answer):
    return [row["symbol"] for row in answer["rows"]]


def test_a_scan_of_mixed_venues_filters_sorts_and_pages(server):
    expected = rsi_at("2025-03-03T12:30")
    middle = np.median(list(expected.values()))
    best = sorted((id for id in IDS if expected[id] > middle), key=expected.get, reverse=True)
    scan = {"symbols": IDS, "where": f"r = {RSI}\nr > {middle}", "columns": [RSI, "r > 0"]}
    first = server.call("scan_markets", **scan, sort="-r", limit=2)
    rest = server.call("scan_markets", **scan, sort="r DESC", cursor=first["next_cursor"])
    assert (first["scanned"], first["matched"], rest["next_cursor"]) == (6, 3, None)
    assert symbols_of(first) + symbols_of(rest) == best
    assert_allclose([row[RSI] for row in first["rows"]], [expected[id] for id in best[:2]])
    assert first["rows"][0]["r > 0"] is True
    assert first["rows"][0]["time"] == "2025-03-03T11:00:00.000Z"
    assert first["provenance"]["venues"] == ["BINANCE", "BYBIT"]


def test_a_scan_follows_the_clock_and_can_look_back_or_at_the_forming_bar(server, clock):
    def values(**more):
        rows = server.call("scan_markets", symbols=IDS, columns=[RSI], **more)["rows"]
        return {row["symbol"]: row[RSI] for row in rows}

    assert values() == pytest.approx(rsi_at("2025-03-03T12:30"))
    assert values(as_of="2025-02-20T05:59:59Z") == pytest.approx(rsi_at("2025-02-20T05:00"))
    clock.advance(3600)
    assert values() == pytest.approx(rsi_at("2025-03-03T13:30"))
    [row] = server.call("scan_markets", symbols=IDS[:1], live=True)["rows"]
    assert (row["time"], row["forming"]) == ("2025-03-03T13:00:00.000Z", True)


def test_an_instrument_that_fails_is_listed_and_spares_the_rest(server, exchange):
    exchange.add("BINANCE:NEWUSDT", "1h", random_bars(50, start="2025-03-02"))
    exchange.fail("drop", "symbol=DOTUSDT")
    symbols = [
        "BINANCE:ETHUSDT",
        "binance:eth/usdt",
        "BINANCE:NOPE",
        "BINANCE:NEWUSDT",
        IDS[0],
        IDS[5],
    ]
    answer = server.call("scan_markets", symbols=symbols, where="sma(buy_volume, 100) > 0")
    assert symbols_of(answer) == ["BINANCE:ETHUSDT"]
    reasons = {each["symbol"]: each["reason"] for each in answer["skipped"]}
    assert list(reasons) == symbols[2:]
    assert "Unknown symbol" in reasons["BINANCE:NOPE"]
    assert "has 36 1h bars, and the script needs 100" in reasons["BINANCE:NEWUSDT"]
    assert "no `buy_volume`" in reasons[IDS[0]]
    assert "could not be reached" in reasons[IDS[5]]


def test_old_bars_and_short_history_are_named(server, exchange, clock):
    exchange.add("BINANCE:NEWUSDT", "1h", random_bars(50, start="2025-03-02"))
    exchange.add("BINANCE:HALTUSDT", "1h", BARS[IDS[0]].known_at(ms("2025-03-01")))
    scan = {"symbols": ["BINANCE:NEWUSDT", "BINANCE:HALTUSDT", IDS[0]], "where": f"{RSI} > 0"}
    said = server.call("scan_markets", **scan)["provenance"]
    assert (said["unsettled_symbols"], said["stale_symbols"]) == (
        ["BINANCE:NEWUSDT"],
        ["BINANCE:HALTUSDT"],
    )
    exchange.fail("drop", "bybit")
    clock.advance(3600)
    assert [row["stale"] for row in server.call("scan_markets", **scan)["rows"]] == [
        False,
        True,
        True,
    ]


def test_a_long_scan_gives_what_it_has_and_goes_on(server, exchange):
    server.call("scan_markets", symbols=IDS[1::2])
    exchange.fail("delay", "bybit.com/v5/market/kline", seconds=2)

    def has_the_quick_venue():
        answer = server.call("scan_markets", symbols=IDS, wait=0)
        return answer if answer["scanned"] else None

    partial = eventually(has_the_quick_venue)
    assert (symbols_of(partial), partial["pending"]) == (IDS[1::2], 3)
    assert "Repeat" in partial["rest"]
    eventually(lambda: exchange.count("bybit.com/v5/market/kline") == 3)
    whole = server.call("scan_markets", symbols=IDS)
    assert symbols_of(whole) == IDS and "pending" not in whole
    assert exchange.count("bybit.com/v5/market/kline") == 3


def test_a_whole_venue(server, exchange):
    exchange.add("BINANCE:ETHBTC", "1h", BARS[IDS[0]])
    exchange.add("BINANCE:ETHUSDT.P", "1h", BARS[IDS[0]])
    exchange.add("BINANCE:GONEUSDT", "1h", BARS[IDS[0]], active=False)
    assert server.call("scan_markets", venue="binance")["scanned"] == 5
    spot = server.call("scan_markets", venue="BINANCE", quote="usdt", market="spot")
    assert sorted(symbols_of(spot)) == sorted(IDS[1::2])
    assert "watchlist" in server.refusal("scan_markets", venue="YAHOO")


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"symbols": None}, "one of symbols, watchlist and venue"),
        ({"where": "rsi(close)"}, "has no condition"),
        ({"where": "close > close[-1]"}, "later bar"),
        ({"columns": ["close", "emaa(close)"]}, "In columns[1]: `emaa`"),
        ({"columns": ["forward(close, 1)"]}, "later bar"),
        ({"sort": "bbands(close)"}, "In sort: `bbands` has several outputs"),
        ({"where": "tapeline/rsi"}, 'use("tapeline/rsi").oversold'),
        ({"where": "tapeline/rsii"}, "Did you mean tapeline/rsi"),
        ({"where": 'in_session("09:00-10:00")', "timeframe": "1d"}, "intraday"),
        ({"where": "@each_bar\ndef f(p):\n  while True:\n    pass\nf() > 0"}, "steps"),
    ],
)
def test_a_wrong_scan_is_refused(demo, arguments, says):
    assert says in demo.refusal("scan_markets", **{"symbols": ["BTCUSDT"]} | arguments)


def test_a_saved_script_is_a_condition_for_those_who_may_read_it(server):
    for source, matched in (("close > 0", 6), ("close < 0", 0)):
        server.call("save_script", slug="rule", source=source)
        assert server.call("scan_markets", symbols=IDS, where="rule")["matched"] == matched
    reader = server.user(scopes=["market:read"])
    assert "scripts:read" in reader.refusal("scan_markets", symbols=IDS, where='use("rule").signal')


def test_watchlists_keep_ids_and_belong_to_an_account(database_url, server):
    saved = server.call("save_watchlist", name="My coins", symbols=["eth/usdt", IDS[0], "ETHUSDT"])
    assert saved["symbols"] == ["BINANCE:ETHUSDT", IDS[0]]
    refusal = server.refusal("save_watchlist", name="my coins", symbols=["BYBIT:NOPE", "BYBIT:NAH"])
    assert "NOPE" in refusal and "NAH" in refusal
    server.restart()
    assert symbols_of(server.call("scan_markets", watchlist="MY COINS")) == saved["symbols"]
    lists = server.call("list_instruments", venue=None, q="my co")["watchlists"]
    assert [each["symbols"] for each in lists] == [saved["symbols"]]
    members = server.call("list_instruments", watchlist="my coins")["instruments"]
    assert [each["short"] for each in members] == ["ETH", "BTC"]
    assert server.run(lambda parts: parts[Demand].ids()) == set(saved["symbols"])
    assert "No watchlist" in server.user("bob").refusal("scan_markets", watchlist="my coins")
    assert server.call("save_watchlist", name="my coins", symbols=[])["deleted"]
    assert "No watchlist" in server.refusal("scan_markets", watchlist="my coins")


def test_a_rule_gives_the_same_values_after_any_other(server):
    def scan(where):
        answer = server.call("scan_markets", symbols=IDS, where=where, columns=[RSI])
        return answer["rows"], answer["skipped"], answer["provenance"]

    rule = f'{RSI} > 40 and close > at("4h", close[1]) or close < sma(close, 20)'
    first = [scan(rule), scan(f"{RSI} > 50")]
    for other in ("ema(close, 100) > 0", 'at("4h", sma(close, 99)) > ema(close, 60)', "obv() > 0"):
        scan(other)
        assert [scan(rule), scan(f"{RSI} > 50")] == first
        scan(other)
        assert scan(f"{RSI} > 50") == first[1]


def test_a_new_import_is_scanned_at_once(server):
    for close in (2, 3):
        rows = "".join(f"2024-01-0{day},1,4,1,{close}\n" for day in (1, 2, 3))
        content = f"date,open,high,low,close\n{rows}"
        assert server.http.post("/v1/files", params={"symbol": "MINE"}, content=content).is_success
        [row] = server.call("scan_markets", venue="FILE", timeframe="1d")["rows"]
        assert (row["symbol"], row["close"], "stale" in row) == ("FILE:MINE", close, False)
    [skipped] = server.user("bob").call("scan_markets", symbols=["FILE:MINE"], timeframe="1d")[
        "skipped"
    ]
    assert skipped["code"] == "unknown_instrument"


def test_a_plan_limits_a_scans_fields_and_depth(serve):
    plans = {"small": {"families": ["price_volume"], "history": {"1h": "30d"}}}
    bob = serve(demo=True, plans=plans, default_plan="small").user("bob")
    scan = {"symbols": ["BTCUSDT"], "where": 'at("1d", ema(close, 50)) > 0'}
    assert bob.call("scan_markets", **scan)["matched"] == 1
    assert "reads 1h data back to" in bob.refusal("scan_markets", **scan, as_of="60d")
    assert "does not include" in bob.refusal("scan_markets", **scan, columns=['of("ETH", oi.oi)'])


def test_stocks_keep_regular_hours_unless_asked(server, exchange):
    bars = session_bars(EXTENDED_NEW_YORK, "15m", "2025-02-24", "2025-03-05")
    exchange.add("YAHOO:AAPL", "15m", bars, calendar=EXTENDED_NEW_YORK)

    def scan(**more):
        [row] = server.call("scan_markets", symbols=["AAPL"], timeframe="30m", **more)["rows"]
        return row["symbol"], row["time"]

    assert scan() == ("YAHOO:AAPL", "2025-02-28T20:30:00.000Z")
    assert scan(extended_hours=True) == ("YAHOO:AAPL.EXT", "2025-03-03T12:00:00.000Z")


def test_a_scan_answers_in_time_while_every_worker_is_busy(server, monkeypatch):
    monkeypatch.setattr("tapeline.research.scans._LAST_BATCH_S", 0.05)
    server.call("scan_markets", symbols=IDS)
    with workers_busy(server):
        assert server.call("scan_markets", symbols=IDS, wait=0.1)["pending"] == 6
    assert server.call("scan_markets", symbols=IDS)["scanned"] == 6
