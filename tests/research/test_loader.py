import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tapeline.core.errors import TapelineError
from tapeline.core.series import Series
from tapeline.core.times import HOUR_MS
from tapeline.fields.history import script_fields
from tapeline.language import Catalogue, compile_script
from tapeline.market.symbols import Symbols
from tapeline.research.loader import Loader, Window
from tapeline.research.scripts import Scripts, field_shapes
from tests.support.bars import ms, random_bars
from tests.support.scripts import HOUR, values_of

BTC = random_bars(9000, start="2024-03-01")
ETH = random_bars(9000, start="2024-03-01", seed=1)


@pytest.fixture
def load(server, exchange):
    exchange.add("BINANCE:BTCUSDT", "1h", BTC)
    exchange.add("BINANCE:ETHUSDT", "1h", ETH)

    def load(source, symbol="BINANCE:BTCUSDT", **window):
        async def work(parts):
            script = (await parts[Scripts].compile("owner", source=source)).script
            instrument = (await parts[Symbols].resolve(symbol, "owner")).instrument
            loader = parts[Loader]
            loaded = await loader.load("owner", script.needs, instrument, HOUR, Window(**window))
            loaded.require_known(script.nodes())
            return loaded, (await loader.values(loaded, script.nodes()))[0]

        return server.run(work)

    return load


@pytest.mark.parametrize(
    "source",
    [
        "ema(close, 50) - ema(close, 200)",
        'sma(at("1d", sma(close, 20)), 30)',
        'ema(close / of("ETHUSDT", close), 9)[3]',
        'of("ETHUSDT", close - at("4h", rsi(close, 5)))',
        "session().previous.high",
        "sum(once_a_day(close > highest(high, 5)[1]), 30)",
    ],
)
def test_any_window_gives_the_values_of_the_whole_history(load, source):
    whole = values_of(source, BTC, symbols={"ETHUSDT": ETH})
    for window in (
        {"count": 1},
        {"count": 300, "as_of_ms": ms("2025-01-01T00:00")},
        {"start_ms": ms("2025-02-01T05:00"), "end_ms": ms("2025-02-03")},
    ):
        loaded, values = load(source, **window)
        assert len(values) == window.get("count", 43)
        assert_allclose(values, whole[BTC.time.searchsorted(loaded.shown.time)], atol=1e-7)
        assert "unsettled" not in str(loaded.provenance())


def test_running_totals_keep_their_origin_through_time_and_a_restart(load, server, clock):
    source = 'cum(sma(close, 30) - at("1d", close))'
    before, [total] = load(source, count=1)
    origin = int(BTC.time.searchsorted(ms(before.provenance()["origin"])))
    steps = values_of(source[4:-1], BTC)[origin : BTC.time.searchsorted(before.shown.time[0]) + 1]
    assert_allclose(total, steps.sum())
    clock.advance(48 * 3600)
    server.restart()
    after, totals = load(source, count=49)
    assert after.provenance()["origin"] == before.provenance()["origin"]
    assert_allclose(totals[0], total)
    assert "before_origin" in load("obv()", count=6000)[0].provenance()


def test_short_history_says_so(load):
    loaded, _ = load("ema(close, 1000)", count=5)
    assert "needed to settle" in loaded.provenance()["unsettled"]


def test_a_bar_is_not_complete_until_its_other_inputs_are(load, exchange, clock):
    source = 'close / of("ETHUSDT", close)'
    loaded, _ = load(source, count=2)
    assert loaded.symbols == {"ETHUSDT": "BINANCE:ETHUSDT"}
    assert loaded.complete_until_ms >= loaded.shown.available[-1]
    clock.advance(3600)
    exchange.fail("drop", "ETHUSDT")
    loaded, _ = load(source, count=2)
    assert_array_equal(loaded.shown.available <= loaded.complete_until_ms, [True, False])
    assert loaded.provenance()["stale"]


def test_a_forming_bar_sees_the_other_forming_bar(load):
    loaded, values = load('of("ETHUSDT", high - max(open, close))', count=2, live=True)
    assert loaded.shown.time[-1] == ms("2025-03-03T12:00")
    assert values[0] > 0 and values[1] == 0


def test_an_input_that_is_unknown_throughout_is_refused(load, exchange):
    exchange.add("COINBASE:BTCUSD", "1h", BTC)
    with pytest.raises(TapelineError, match="on 1h has no `buy_volume`"):
        load("buy_volume > 5", "COINBASE:BTC-USD", count=5)
    later = Series(
        BTC.time[:5] + 8800 * HOUR_MS, BTC.available[:5] + 8800 * HOUR_MS, BTC.last(5).columns
    )
    exchange.add("BINANCE:ETHUSDT", "1h", later)
    with pytest.raises(TapelineError, match="ETHUSDT on 1h has no closed bars"):
        load('of("ETHUSDT", close)', count=5, as_of_ms=ms("2025-01-01"))


def test_a_warm_up_past_the_limit_is_refused_before_any_fetch(load, exchange):
    with pytest.raises(TapelineError, match="shorter periods"):
        load("x = close\n" + "x = x[100000]\n" * 60 + "x", count=1)
    assert not exchange.count("klines")


@pytest.mark.parametrize(
    "source",
    ["sma(funding_rate.rate_pct, 20)", "change(oi.oi, 3)", "fear_greed.value", 'macro("DGS10")'],
)
def test_a_field_has_the_value_that_it_had_when_the_bar_closed(demo, source):
    async def run(parts):
        script = (await parts[Scripts].compile("owner", source=source)).script
        instrument = (await parts[Symbols].resolve("BTCUSDT", "owner")).instrument

        async def load(window):
            loaded = await parts[Loader].load("owner", script.needs, instrument, HOUR, window)
            return loaded.shown.available.tolist(), loaded.values(script.nodes())[0]

        closes, later = await load(Window(120))
        return later[::5], [(await load(Window(1, as_of_ms=each)))[1][0] for each in closes[::5]]

    later, then = demo.run(run)
    assert len(set(later)) > 2
    assert_allclose(later, then, equal_nan=False)


def test_every_column_of_every_field_can_be_written_in_a_script():
    shapes = field_shapes()
    for name, shape in shapes.items():
        field = (
            f'{name}("{script_fields()[name].example_arguments(history=True)["series"]}")'
            if shape.check_key
            else name
        )
        for column in shape.columns:
            script = compile_script(f"x = {field}.{column}\nx", Catalogue(shapes))
            assert script.plots["x"].values.step.column == column


def test_on_an_import_another_import_goes_before_a_venues_market(server, load):
    for name, price in (("MINE", 1), ("ETHUSDT", 7)):
        rows = [f"2025-03-01T0{hour}:00Z,{price}" for hour in range(5)]
        body = "\n".join(["time,close", *rows])
        server.http.post("/v1/files", params={"symbol": name}, content=body).raise_for_status()
    assert_array_equal(load('of("ethusdt", close)', "FILE:MINE", count=2)[1], [7, 7])
    theirs = ETH.between(ms("2025-03-01T03:00"), ms("2025-03-01T05:00"))["close"]
    assert_array_equal(load('of("BINANCE:ETHUSDT", close)', "FILE:MINE", count=2)[1], theirs)
    assert load('of("BTCUSDT", close)', "FILE:MINE", count=2)[0].symbols == {
        "BTCUSDT": "BINANCE:BTCUSDT"
    }
    assert load('of("ETHUSDT", close)', count=2)[0].symbols == {"ETHUSDT": "BINANCE:ETHUSDT"}
