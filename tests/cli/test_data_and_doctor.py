import json

import pytest

from tapeline.market.directory import Directory
from tapeline.sources.datasets import publishers
from tapeline.sources.probes import declared_probes
from tests.support.bars import random_bars
from tests.support.command import tapeline
from tests.support.exchange.daily import value
from tests.support.exchange.replies import Reply
from tests.support.exchange.venues.onchain import ETHERSCAN_KEY


def checks(server, **only):
    report = server.http.get("/v1/doctor", params=only).json()
    assert "data" in report, report
    return {row["check"]: row for row in report["data"]}


def on(server, *arguments, **options):
    return tapeline(*arguments, url=server.url, token=server.key, **options)


def test_the_doctor_reads_every_publisher_and_every_source_of_bars(exchange, serve):
    days = random_bars(60, "1d")
    for market in ("BINANCE:BTCUSDT", "BYBIT:BTCUSDT", "OKX:BTCUSDT"):
        exchange.add(market, "1d", days)
        exchange.add(f"{market}.P", "1d", days)
    for market in ("COINBASE:BTCUSD", "KRAKEN:BTCUSD", "HYPERLIQUID:BTC", "YAHOO:SPY"):
        exchange.add(market, "1d", days)
    keys = {"sec_contact": "a@example.com", "etherscan_api_key": ETHERSCAN_KEY}
    server = serve(upstream_relay=exchange.url, **keys)
    own = [
        p.name
        for p in declared_probes()
        if "publishers" in p.ask.__module__ or "datasets" in p.ask.__module__
    ]
    found = checks(server, only=",".join(["/bars", *own]))
    assert {name: row["detail"] for name, row in found.items() if row["state"] != "ok"} == {}
    assert (
        len([name for name in found if name.endswith("/bars")])
        == len(server.parts[Directory].sources) - 1
    )
    hosts = {request.address.partition("/")[0] for request in exchange.requests}
    assert len(hosts) >= len(publishers()) + 7
    assert found["fred/WALCL"]["detail"].endswith("on 2025-02-26")


def test_offline_it_lists_every_check_and_asks_nothing(serve):
    found = checks(serve())
    assert {probe.name for probe in declared_probes()} < found.keys()
    assert {row["state"] for row in found.values()} == {"offline", "not_configured"}


def test_each_kind_of_failure_has_its_own_state(server, exchange):
    exchange.as_seen_from_the_us()
    exchange.fail("rate_limit", "coingecko")
    exchange.fail(Reply({"result": [{"instrument_name": "BTC-28MAR25-80000-C"}]}), "book_summary")
    exchange.fail("drop", "llama")
    only = ("bybit-spot/bars", "coingecko/global", "deribit", "tvl", "edgar")
    done = on(server, "doctor", *only, "--json", exits=5)
    report = json.loads(done.stdout)
    assert {row["check"]: row["state"] for row in report["data"]} == {
        "bybit-spot/bars": "restricted",
        "coingecko/global": "rate_limited",
        "deribit/chain": "changed",
        "deribit/dvol": "ok",
        "defillama/ethereum/tvl": "unreachable",
        "edgar/IBIT": "not_configured",
    }
    assert "missing required field `open_interest`" in done.stdout
    assert report["failed_count"] == 4
    assert "deribit" in on(server, "doctor", "deribt", exits=4).stderr


@pytest.mark.parametrize("is_remote", [True, False])
def test_data_prints_rows_and_nested_values(demo, is_remote):
    asked = ("data", "fear_greed=3", "options_chain", "macro_intraday", "--asset", "btc")
    asked += ("--series", "VIX")
    done = on(demo, *asked) if is_remote else tapeline(*asked, "--demo")
    lines = done.stdout.splitlines()
    assert {"fear_greed (simulated)", "options_chain (simulated)", "term_structure"} <= set(lines)
    start = lines.index("fear_greed (simulated)")
    assert (lines[start + 1].split(), lines[start + 5]) == (["time", "value", "label"], "")
    assert "does not simulate" in done.stderr


def test_data_as_json_and_its_exit_codes(server, exchange):
    asked = ("data", "macro", "--series", "DGS10", "--since", "2025-02-28")
    (row,) = json.loads(on(server, *asked, "--json").stdout)["data"]["macro"]
    assert row["value"] == value("DGS10", 1740700800000)
    exchange.fail("unavailable", "alternative.me")
    partly = on(server, "data", "fear_greed", "btc_fees", exits=5)
    assert "fastest_fee_sat_vb" in partly.stdout
    assert "alternative.me" in partly.stderr
    assert "Did you mean fear_greed" in on(server, "data", "fear_gred", exits=4).stderr
    assert "eth_squeeze" in on(server, "data").stdout
