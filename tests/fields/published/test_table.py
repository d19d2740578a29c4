"""Every publisher's field, through MCP and REST, as a current value and as history."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pytest

from tapeline.core.interval import Interval
from tapeline.core.times import DAY_MS, HOUR_MS, MINUTE_MS, iso
from tapeline.fields.field import catalogue
from tapeline.fields.history import field_history
from tapeline.market.symbols import Symbols
from tapeline.sources.datasets import publishers
from tests.fields.driver import check_field
from tests.fields.published import expected as e
from tests.fields.published.conftest import CONTACT, add_markets
from tests.fields.published.expected import NOW, TODAY, Options, ago
from tests.support.bars import ms
from tests.support.clock import ManualClock
from tests.support.exchange import Exchange
from tests.support.exchange.daily import value
from tests.support.exchange.venues import companies
from tests.support.server import Server

READ_AT = [NOW - hours * HOUR_MS for hours in range(4)]
"""The server is asked for every recorded field at each of these times."""
BTC, HOURLY = {"asset": "BTC"}, {"asset": "BTC", "timeframe": "1h"}
MARCH_28 = ms("2025-03-28T08:00")


class Case(NamedTuple):
    field: str
    row: Callable | None = None
    """The expected row at a time."""
    times: list | tuple = ()
    """Those of its newest rows in history, newest first."""
    arguments: dict = {}  # noqa: RUF012
    current: Callable | None = None
    """The current value, if it is not the newest row of the history."""


def days(first):
    return [ago(first + back) for back in range(3)]


def readings(field, row, **more):
    return Case(field, row, READ_AT[:3], **more)


def buckets(field, row):
    """Each hour's last reading was taken at half past."""
    opens = [at - 30 * MINUTE_MS for at in READ_AT]

    def current():
        return [row(NOW) | {"time": iso(opens[0]), "is_closed": False}]

    return Case(
        field, lambda t: row(t + 30 * MINUTE_MS) | {"is_closed": True}, opens[1:3], HOURLY, current
    )


def at_now(**row):
    return lambda: row | {"time": iso(NOW)}


def chain():
    options = Options(NOW)
    rows = sorted(options.of(MARCH_28), key=lambda row: (row["strike"], row["side"] == "C"))
    smile = options.smile(MARCH_28)
    return smile | {
        "expiry_at": iso(MARCH_28),
        "skew_25d_pp": smile["iv_25d_put_pct"] - smile["iv_25d_call_pct"],
        "term_structure": [{"expiry_at": iso(t)} | options.smile(t) for t in options.expiries],
        "options": [
            {"strike_usd": row["strike"], "type": {"C": "call", "P": "put"}[row["side"]]}
            | {"bid_usd": row["bid_price"] and 1520, "ask_usd": 1680, "mark_usd": 1600}
            | {"iv_pct": row["mark_iv"], "oi": row["open_interest"], **options.greeks(row)}
            for row in rows
        ],
    }


def dollar_candle(day):
    place = e.DOLLAR_INDEX.time.tolist().index(day)
    return {name: e.DOLLAR_INDEX[name][place] for name in ("open", "high", "low", "close")}


def rewards(day):
    sats = round(value("blocks", day) * 3e6)
    return {"avg_reward_sats": sats, "avg_reward_usd": sats * 8e-4, "btc_price_usd": 80_000}


def adjustment(at):
    count = (at - ms("2024-01-01")) // (14 * DAY_MS)
    levels = {"difficulty": 7e13 * 1.01**count, "previous_difficulty": 7e13 * 1.01 ** (count - 1)}
    return levels | {"block_height": 820_512 + 2016 * count, "adjustment_multiplier": 1.01}


INDEX_NOW = at_now(
    value=190.5, change_24h_pct=2.5, constituents=[{"symbol": "BTC", "weight_pct": 65.8}]
)
CASES = [
    readings("global_market", e.global_market),
    Case("options_summary", arguments=BTC, current=lambda: Options(NOW).summary()),
    buckets("options_oi", lambda t: Options(t).usd("oi", "open_interest")),
    buckets("options_oi_change", e.oi_change),
    buckets("options_volume", lambda t: Options(t).usd("volume", "volume")),
    buckets(
        "options_put_call_ratio",
        lambda t: {"put_call_ratio": Options(t).put_call(), "put_call_label": "bullish"},
    ),
    buckets("options_iv", lambda t: Options(t).iv_30d()),
    Case("options_iv_klines", e.iv_candle, [TODAY + h * HOUR_MS for h in (11, 10, 9)], HOURLY),
    Case(
        "options_oi_distribution",
        arguments=BTC | {"expiry": "2025-03-28"},
        current=lambda: Options(NOW).distribution(MARCH_28),
    ),
    readings(
        "options_max_pain",
        lambda t: Options(t).max_pain(MARCH_28),
        arguments=BTC | {"expiry": "2025-03-28"},
    ),
    Case("options_greeks", arguments=BTC, current=lambda: Options(NOW).weighted_greeks()),
    Case("options_chain", arguments=BTC | {"expiry": "2025-03-28"}, current=chain),
    Case(
        "etf_fundamentals",
        lambda day: e.filing(day) | {"ticker": "IBIT", "issuer": "BlackRock"},
        [ms(end) for end in reversed(companies.QUARTERS)],
        BTC | {"ticker": "ibit"},
        lambda: [e.filing(ms("2024-12-31"))],
    ),
    Case(
        "tokenomics",
        e.tokenomics,
        days(0),
        {"symbol": "BTCUSDT"},
        at_now(
            total_supply=19_850_000, market_cap_usd=1.584e12, fdv_usd=1.68e12, coin_id="bitcoin"
        ),
    ),
    Case("fear_greed", e.fear_greed, days(0)),
    Case(
        "fear_greed_cmc",
        partial(e.fear_greed, name="cmc-fng"),
        days(1),
        current=at_now(value=81, label="extreme_greed"),
    ),
    Case(
        "altcoin_season",
        e.altcoin_season,
        days(1),
        current=at_now(value=22, year_low=12, year_high=87, label="bitcoin_season"),
    ),
    Case("cmc20", partial(e.market_index, "cmc20"), days(1), current=INDEX_NOW),
    Case("cmc100", partial(e.market_index, "cmc100"), days(1), current=INDEX_NOW),
    Case(
        "macro",
        lambda day: {"value": value("DGS10", day), "category": "rates", "units": "percent"},
        days(3),
        {"series": "dgs10"},
    ),
    Case("macro_intraday", dollar_candle, days(1), {"series": "DXY_ICE", "timeframe": "1d"}),
    Case("macro_net_liquidity", e.net_liquidity, [ago(back) for back in (3, 4, 5, 6, 7, 10)]),
    Case("macro_correlations", current=e.macro_correlations),
    Case("macro_momentum", current=e.macro_momentum),
    Case("macro_risk", current=e.macro_risk),
    readings("btc_network", e.btc_network),
    readings(
        "btc_mempool",
        e.btc_mempool,
        current=lambda: e.btc_mempool(NOW) | {"fee_histogram": [[12.5, 50_000], [3, 900_000]]},
    ),
    readings("btc_fees", e.btc_fees),
    readings(
        "btc_mining",
        e.concentration,
        current=at_now(
            concentration=e.concentration(NOW),
            latest_reward={
                "block_height": 885_528,
                "avg_reward_sats": 3.2e8,
                "avg_reward_usd": 256_000,
            },
            pools=[{"share_pct": share} for share in (30, 25, 20, 15, 10)],
        ),
    ),
    Case("btc_mining", rewards, days(1), {"dataset": "rewards"}),
    Case(
        "btc_mining",
        lambda day: {"fee_rate_p90_sat_vb": round(value("blocks", day)) + 90},
        days(1),
        {"dataset": "fee_rates"},
    ),
    Case("btc_mining", adjustment, [ago(7) + 5000, ago(21) + 5000], {"dataset": "difficulty"}),
    *(
        Case(name, getattr(e, name), days(1))
        for name in (
            *("btc_mvrv", "btc_nvt", "btc_active_addresses", "btc_revenue_per_difficulty"),
            *("eth_supply", "eth_deflation", "eth_squeeze", "eth_price_btc"),
        )
    ),
    Case("eth_defi", e.eth_defi, days(1)),
    Case("eth_staking", e.eth_staking, days(0)),
    Case("eth_gas", lambda _: e.GAS, [ago(1)], current=at_now(**e.GAS)),
    Case(
        "eth_gas_momentum",
        lambda day: e.eth_gas_momentum(day) | {"gas_used_ratio": 0.45 if day == ago(1) else None},
        days(1),
        current=lambda: e.eth_gas_momentum(ago(1)) | {"base_fee_gwei": 6, "gas_used_ratio": 0.45},
    ),
    Case(
        "days_to_earnings",
        lambda day: {"days": (ms("2025-05-01") - day) // DAY_MS, "earnings_date": "2025-05-01"},
        days(0)[:2],
        {"symbol": "AAPL"},
    ),
]


def every(cases):
    ids = [f"{case.field}-{case.arguments.get('dataset', '')}".rstrip("-") for case in cases]
    return pytest.mark.parametrize("case", cases, ids=ids)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    clock, home = ManualClock(ago(1)), tmp_path_factory.mktemp("publishers")
    with Exchange(clock) as exchange:
        add_markets(exchange)
        settings = {"upstream_relay": exchange.url, "sec_contact": CONTACT, "venues": ["BINANCE"]}
        with Server(clock, home=home, **settings) as server:
            server.call("get_market_data", symbol="AAPL", eth_gas=True, days_to_earnings=True)
            recorded = ("global_market", "btc_network", "btc_mempool", "btc_fees", "btc_mining")
            for at in reversed(READ_AT):
                clock.set(at)
                asked = dict.fromkeys((*recorded, "options_oi", "options_summary"), True)
                assert "errors" not in server.call("get_market_data", **asked, **BTC)
            yield server


@every(CASES)
def test_the_current_value(world, case):
    if case.current:
        wanted = case.current()
    else:
        wanted = case.row(case.times[0]) | {"time": iso(case.times[0])}
        wanted = [wanted] if "timeframe" in case.arguments else wanted
    answer = check_field(world, case.field, True, e.roughly(wanted), **case.arguments)
    assert "warnings" not in answer


@every([case for case in CASES if case.times])
def test_the_history(world, case):
    wanted = e.roughly([case.row(at) | {"time": iso(at)} for at in case.times])
    check_field(world, case.field, True, wanted, **case.arguments, since_ms=case.times[-1])


@every([case for case in CASES if case.times])
def test_paging_gives_each_row_once(world, case):
    route = f"{catalogue()[case.field].route}/history"
    window = case.arguments | {"since_ms": case.times[-1]}
    page, rows = world.http.get(route, params=window | {"limit": 1}).json(), []
    while rows.extend(page["data"]) or page["next"]:
        page = world.http.get(page["next"]).json()
    assert [row["time"] for row in rows] == list(map(iso, case.times))


@every([case for case in CASES if case.times and "dataset" not in case.arguments])
def test_a_script_gets_each_column_with_the_time_of_its_publication(world, case):
    async def read(parts):
        symbol = case.arguments.get("symbol", "BTCUSDT")
        instrument = (await parts[Symbols].resolve(symbol, "owner")).instrument
        step = Interval.parse(case.arguments.get("timeframe", "1h"))
        window = {"start_ms": ago(5), "end_ms": NOW + 1, "series": case.arguments.get("series")}
        return await field_history(parts, "owner", case.field, instrument, step, **window)

    rows = world.run(read).series
    assert len(rows)
    assert set(catalogue()[case.field].script_columns) <= rows.columns.keys()
    assert (rows.time <= rows.available).all()
    assert rows.available.tolist() == sorted(rows.available.tolist())
    assert rows.available[-1] <= NOW


@every([case for case in CASES if "dataset" not in case.arguments])
def test_as_of_before_any_publication_shows_nothing(world, case):
    asked = {case.field: True, **case.arguments}
    answer = world.call("get_market_data", **asked, as_of="2020-06-01")
    assert list(answer["unavailable"].values()) == ["no_data"]


def test_the_table_has_every_field_of_every_publisher_and_each_history():
    fed = {name for publisher in publishers() for name in publisher.fields if "*" not in name}
    fed |= {
        name
        for name, field in catalogue().items()
        if field.family in ("options", "onchain", "macro")
    }
    assert {case.field for case in CASES} == fed
    assert {c.field for c in CASES if c.times} == {n for n in fed if catalogue()[n].has_history}
