"""Real replies and real series, with expected values read from the files by other means."""

import csv
import gzip
import json

import numpy as np
import pytest

from tapeline.core.times import DAY_MS, iso
from tapeline.fields.option_chain import YEAR_MS, greeks
from tests.fields.driver import assert_matches
from tests.fields.published.expected import Options
from tests.support.bars import ms
from tests.support.exchange.replies import Reply
from tests.support.shared import shared_file


def table(name):
    with gzip.open(shared_file(f"flow/{name}.csv.gz"), "rt") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def replay(server, exchange):
    """`replay(now, asked, where=file)` answers with recordings, and returns the data."""

    def ask(now, asked, **recordings):
        server.clock.set(ms(now))
        for where, name in recordings.items():
            exchange.fail(Reply(shared_file(f"responses/{name}").read_bytes()), where)
        answer = server.call("get_market_data", **asked)
        assert "errors" not in answer
        return next(iter(answer["data"].values()))

    return ask


def test_greeks_are_deribits_own():
    rows = table("deribit_btc_greeks_2021")
    assert len(rows) == 976

    def column(name):
        return np.array([float(row[name]) for row in rows])

    reply = [row | {"estimated_delivery_price": 0} for row in rows]
    named = {row["instrument_name"]: row for row in Options(0, reply).rows}
    terms = [named[row["instrument_name"]] for row in rows]
    expiry, strike, side = (
        np.array([t[key] for t in terms]) for key in ("expiry", "strike", "side")
    )
    years = (expiry - column("timestamp")) / YEAR_MS
    ours = greeks(column("underlying_price"), strike, years, column("mark_iv"), side == "C")
    # Deribit rounds its greeks to five decimals, and the IV that we start from to two.
    # A theta that is the option's whole price follows a mark price from some moments before.
    is_whole = np.isclose(
        -column("greeks.theta"), column("mark_price") * column("underlying_price"), 1e-2
    )
    np.testing.assert_allclose(
        ours["theta"][is_whole], column("greeks.theta")[is_whole], 0.025, 0.05
    )
    assert is_whole.sum() < 100
    for name, within in {"delta": 1e-4, "gamma": 6e-6, "vega": 0.02, "theta": 0.05}.items():
        rest = ~is_whole | (name != "theta")
        np.testing.assert_allclose(ours[name][rest], column(f"greeks.{name}")[rest], 1e-3, within)


def test_a_whole_real_chain(server, exchange):
    content = gzip.decompress(shared_file("flow/deribit_btc_book_summary.json.gz").read_bytes())
    exchange.fail(Reply(content), "book_summary")
    server.clock.set(now_ms := 1773428415531)
    real = Options(now_ms, json.loads(content)["result"])

    def data(field, count=True, **more):
        answer = server.call("get_market_data", asset="BTC", **{field: count}, **more)
        assert "truncated" not in answer
        return answer["data"][field]

    assert len(real.expiries) == 12
    assert_matches(
        data("options_max_pain", 50), [real.max_pain(expiry) for expiry in real.expiries]
    )
    summary = real.summary()
    skew = summary.pop("skew_25d_30d_pp")
    assert_matches(data("options_summary"), summary)
    assert data("options_summary")["skew_25d_30d_pp"] == pytest.approx(skew, abs=0.01)
    for expiry in real.expiries:
        chain = data("options_chain", expiry=iso(expiry)[:10])
        assert len(chain["options"]) == len(real.of(expiry))
        # The IV that Deribit marks at gives back the price that it marks at.
        for row in real.of(expiry):
            coins = real.price(row) / row["underlying_price"]
            assert coins == pytest.approx(row["mark_price"], rel=1e-3, abs=5e-4)


def test_dvol(replay):
    asked = {"options_iv_klines": 11, "asset": "BTC", "timeframe": "1h"}
    rows = replay("2026-10-15T12:30", asked, volatility="deribit/get_volatility_index_data.json")
    assert_matches(rows[-1], {"time": iso(1792026000000), "open_pct": 39.1, "low_pct": 38.63})
    assert (len(rows), rows[0]["close_pct"]) == (11, 39.77)


def test_fear_and_greed_from_its_first_day(server, exchange):
    days = table("fear_greed")
    exchange.fail(Reply({"data": days[::-1], "metadata": {"error": None}}), "fng")
    server.clock.set(ms("2026-03-31T12:00"))
    page, rows = server.http.get("/v1/fear-greed/history", params={"limit": 1000}).json(), []
    while rows.extend(page["data"]) or page["next"]:
        page = server.http.get(page["next"]).json()
    assert [(row["time"], row["value"], row["label"]) for row in rows[::-1]] == [
        (
            iso(int(d["timestamp"]) * 1000),
            int(d["value"]),
            "_".join(d["value_classification"].lower().split()),
        )
        for d in days
    ]


def test_mvrv_is_market_cap_over_realised_cap(server, exchange):
    days = {ms(day["date"]): day for day in table("coinmetrics_btc") if day["CapMVRVCur"]}
    exchange.data["btc/CapMVRVCur"] = {at: day["CapMVRVCur"] for at, day in days.items()}
    exchange.data["coin_metrics_page"] = 2000
    window = {"since": "2017-12-01", "until": "2018-12-31", "limit": 1000}
    rows = server.http.get("/v1/btc/mvrv/history", params=window).json()["data"]
    assert len(rows) == 396
    for row in rows:
        day = days[ms(row["time"])]
        assert row["mvrv"] == pytest.approx(float(day["CapMrktCurUSD"]) / float(day["CapRealUSD"]))
    assert {row["label"] for row in rows} == {"undervalued", "fair", "elevated", "overvalued"}


def test_net_liquidity_from_files_with_the_old_header_and_the_old_unit(replay):
    files = {name: f"fred/{name}_2023.csv" for name in ("WALCL", "WTREGEN", "RRPONTSYD")}
    rows = replay("2023-07-20", {"macro_net_liquidity": 2}, **files)
    assert [row["net_liquidity_usd"] / 1e9 for row in rows] == pytest.approx(
        [8296.923 - 514.337 - 1716.862, 8296.923 - 514.337 - 1820.146]
    )


def test_holidays_are_left_out(replay):
    rows = replay("2026-01-06", {"macro": 20, "series": "DGS10"}, fred="fred/DGS10_holidays.csv")
    days = [row["time"][5:10] for row in rows]
    assert (len(rows), rows[0]["value"], "12-25" in days, "01-01" in days) == (
        9,
        4.17,
        False,
        False,
    )


def test_staking_agrees_with_the_files_own_percentages(server, exchange):
    path = shared_file("responses/eth-staking/validatorqueue_historical_data.json")
    exchange.fail(Reply(path.read_bytes()), "historical_data")
    server.clock.set(ms("2026-08-22T12:00"))
    rows = server.http.get("/v1/eth/staking/history", params={"limit": 1000}).json()["data"]
    theirs = {day["date"]: day["staked_percent"] for day in json.loads(path.read_text())}
    ours = {row["time"][:10]: 100 * row["staking_ratio"] for row in rows}
    assert ours == pytest.approx(theirs, abs=0.006)


RECORDED = {
    "fear_greed": (
        "2026-10-17T02:00",
        {"fear_greed": True},
        {"fng": "alternative-me/fng.json"},
        {"value": 55, "label": "greed", "time": iso(1792195200000)},
    ),
    "fear_greed_cmc": (
        "2025-07-26T15:04",
        {"fear_greed_cmc": True},
        {"latest": "coinmarketcap/fear-and-greed_latest.json"},
        {"value": 64, "label": "greed"},
    ),
    "fear_greed_cmc history": (
        "2025-07-26T20:43",
        {"fear_greed_cmc": 5},
        {"historical": "coinmarketcap/fear-and-greed_historical.json"},
        [{"value": 66}, {"value": 90, "label": "extreme_greed", "time": iso(1710288000000)}],
    ),
    "cmc100": (
        "2025-07-26T15:23",
        {"cmc100": True},
        {"latest": "coinmarketcap/cmc100-latest.json"},
        {"value": 240.28, "constituents": [{"weight_pct": 65.81}, {"symbol": "JASMY"}]},
    ),
    "global_market": (
        "2025-05-15",
        {"global_market": True},
        {"global": "coingecko/global.json"},
        {"market_cap_total_usd": 2142953338976.9612, "active_cryptocurrency_count": 7362},
    ),
    "global_market 2026": (
        "2026-05-27",
        {"global_market": True},
        {"global": "coingecko/global_2026.json"},
        {"others_dominance_pct": 100 - 57.9539332566265 - 9.58227145398409},
    ),
    "tokenomics": (
        "2025-05-15",
        {"tokenomics": True, "symbol": "BTCUSDT"},
        {"markets": "coingecko/markets.json"},
        {"market_cap_usd": 18710831 * 49053, "priced_at": "2021-05-15T15:59:43.867Z"},
    ),
    "btc_mvrv": (
        "2025-09-13T12:00",
        {"btc_mvrv": True},
        {"metrics": "coinmetrics/asset-metrics.json"},
        {"mvrv": 2.183452405812582547, "label": "fair", "change_30d_pct": None},
    ),
    "btc_network": (
        iso(1793364377602 - 1130481602),
        {"btc_network": True},
        {
            "v1/difficulty-adjustment": "mempool/difficulty-adjustment.json",
            "hashrate": "mempool/mining_hashrate.json",
        },
        {
            "block_height": 973728 - 2016 + round(2016 * 0.064484126984127),
            "difficulty": 31251101365711.12,
            "next_adjustment": {"estimated_retarget_at": iso(1793364377602)},
        },
    ),
    "btc_mempool": (
        "2025-03-04",
        {"btc_mempool": True},
        {"api/mempool": "mempool/mempool.json"},
        {"tx_count": 3169, "vsize": 1891542, "total_fee_sats": 20317481},
    ),
    "btc_fees": (
        "2025-03-04",
        {"btc_fees": True},
        {"recommended": "mempool/fees_recommended.json", "precise": "mempool/fees_precise.json"},
        {"half_hour_fee_precise_sat_vb": 1.094, "fee_pressure": {"label": "normal"}},
    ),
    "btc_mining": (
        "2025-03-04",
        {"btc_mining": True},
        {
            "pools": "mempool/mining_pools_1w.json",
            "reward-stats": "mempool/mining_reward-stats.json",
        },
        {"latest_reward": {"avg_reward_sats": (63811748254 - 1311748254) / 100 + 13117482.54}},
    ),
    "btc_mining difficulty": (
        "2023-12-24",
        {"btc_mining": True, "dataset": "difficulty"},
        {"adjustments": "mempool/mining_difficulty-adjustments.json"},
        {"previous_difficulty": 67305906902031.39, "adjustment_multiplier": 1.06983},
    ),
    "btc_mining rewards": (
        "2022-03-05",
        {"btc_mining": True, "dataset": "rewards"},
        {"rewards": "mempool/mining_blocks_rewards.json"},
        {"avg_reward_sats": 638709605, "avg_reward_usd": None, "time": iso(ms("2022-03-03"))},
    ),
}


@pytest.mark.parametrize("name", RECORDED)
def test_a_recorded_reply(replay, name):
    now, asked, recordings, wanted = RECORDED[name]
    assert_matches(replay(now, asked, **recordings), wanted)


def test_defillamas_documented_layout(replay, exchange):
    exchange.data["dex"] = {ms("2021-01-01") + n * DAY_MS: 1e9 for n in range(366)}
    exchange.data["eth/CapMrktCurUSD"] = {ms("2021-01-01"): 7.5e10}
    row = replay("2021-01-04", {"eth_defi": True}, Tvl="defillama/v2_historicalChainTvl.json")
    assert (row["tvl_usd"], row["defi_health_ratio"], row["dex_volume_7d_usd"]) == (
        1.5e10,
        0.2,
        None,
    )


def test_a_paid_metric_and_a_filer_that_is_no_fund_are_errors(server, exchange):
    forbidden = shared_file("responses/coinmetrics/error_forbidden.json").read_bytes()
    exchange.fail(Reply(forbidden, 403), "CapMVRVCur")
    exchange.fail(Reply(shared_file("responses/sec/companyfacts_non_etf.json").read_bytes()), "CIK")
    assert "not available with supplied" in server.refusal("get_market_data", btc_mvrv=True)
    assert "no rows" in server.refusal("get_market_data", etf_fundamentals=True, asset="ETH")
