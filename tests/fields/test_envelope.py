"""The requests and answers of `get_market_data` and the field routes."""

import json

import pytest

from tapeline.core.times import DAY_MS, HOUR_MS, iso
from tapeline.fields.field import catalogue
from tapeline.operations import envelope
from tests.fields import world
from tests.support.bars import ms
from tests.support.server import http_client

NOW = ms("2025-03-03T12:30:00")
LAST_HOUR = NOW - NOW % HOUR_MS - HOUR_MS


def data(server, **arguments):
    return server.call("get_market_data", **{"symbol": "BTCUSDT"} | arguments)


def test_the_server_is_closed_without_a_valid_key(demo):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    with http_client(base_url=demo.url) as http:
        missing = http.post("/mcp", json=message)
        unknown = http.post("/mcp", json=message, headers={"X-API-KEY": "your_key"})
        tools = http.post("/mcp", json=message, headers={"X-API-KEY": demo.key}).json()
    assert (missing.status_code, missing.headers["x-deny-reason"]) == (401, "missing_api_key")
    assert (unknown.status_code, unknown.headers["x-deny-reason"]) == (401, "invalid_api_key")
    hints = {tool["name"]: tool["annotations"] for tool in tools["result"]["tools"]}
    for name in ("get_market_data", "get_market_indicators", "get_system_info"):
        assert hints[name]["readOnlyHint"] and hints[name]["idempotentHint"]


def test_the_schema_describes_every_field_in_a_line_and_stays_small(demo):
    tools = demo.rpc("tools/list").json()["result"]["tools"]
    (tool,) = (each for each in tools if each["name"] == "get_market_data")
    properties = tool["inputSchema"]["properties"]
    assert set(catalogue()) <= set(properties)
    assert properties["trades_kline"]["description"].endswith("1-1440 buckets; /trades/kline")
    assert len(json.dumps(tool, separators=(",", ":"))) < 11_300


def test_indicators_of_one_type_go_by_their_ids(demo):
    indicators = [
        {"id": "rsi_7", "type": "rsi", "period": 7},
        {"id": "rsi_21", "type": "rsi", "period": 21},
        {"id": "macd", "type": "macd", "fast": 12, "slow": 26, "signal": 9},
        {"id": "adx_14", "type": "adx", "period": 14},
    ]
    answer = demo.call(
        "get_market_indicators", symbol="BTCUSDT", timeframe="1h", limit=60, indicators=indicators
    )
    values = {name: each["values"] for name, each in answer["data"]["indicators"].items()}
    assert {name: len(rows) for name, rows in values.items()} == {i["id"]: 60 for i in indicators}
    assert values["rsi_7"] != values["rsi_21"]


def test_each_key_has_its_real_scope(demo):
    answer = data(demo, asset="btc", klines=2, cvd=2, options_summary=True, fear_greed=True)
    assert (answer["mode"], answer["timeframe_applied"]) == ("latest", "1h")
    assert {scope: sorted(keys) for scope, keys in answer["scopes"].items()} == {
        "symbol:BTCUSDT": ["cvd@1h", "klines@1h"],
        "asset:BTC": ["options_summary"],
        "market": ["fear_greed"],
    }
    kinds = {key: type(value) for key, value in answer["data"].items()}
    assert kinds == {"klines@1h": list, "cvd@1h": list, "options_summary": dict, "fear_greed": dict}
    assert not {"live", "window", "ranges", "errors", "partial"} & set(answer)
    assert "timeframe_applied" not in data(demo, funding_rate=True)


def test_a_bound_turns_every_field_to_history(demo):
    since_ms = LAST_HOUR - 2 * DAY_MS
    answer = data(demo, oi=True, funding_rate=True, since_ms=since_ms, until_ms=LAST_HOUR)
    assert answer["mode"] == "history"
    assert answer["window"] == {"since_ms": since_ms, "until_ms": LAST_HOUR}
    assert answer["timeframe_applied"] == "5m"
    covered = {"points": 577, "first": iso(since_ms), "last": iso(LAST_HOUR), "truncated": False}
    assert answer["summary"]["oi@5m"]["points"] == 577
    whole = demo.http.get(
        "/v1/snapshot", params={"symbol": "BTCUSDT", "oi": "true"} | answer["window"]
    )
    assert whole.json()["ranges"] == {"oi@5m": {"step": "5m"} | covered}
    assert len(answer["data"]["funding_rate"]) == 5


def test_every_problem_is_refused_in_one_message_before_any_fetch(server, exchange):
    text = server.refusal(
        "get_market_data",
        klinez=True,
        cvd=5000,
        funding_next=True,
        oi=True,
        timeframe="2h",
        asset="BTC",
        min_usd=5,
        since_ms=NOW - DAY_MS,
        last="1d",
    )
    assert text.startswith("Error (HTTP 422): ") and "[code:" not in text
    for part in (
        "Did you mean klines",
        "symbol: Needed by",
        "asset: None of the fields",
        "min_usd: None of the fields",
        "1 to 1000, not 5000",
        "funding_next: It has no history",
        "but not 2h",
        "one of since_ms and last",
    ):
        assert part in text
    assert exchange.count() == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"since_ms": 1_740_000_000}, "looks like seconds"),
        ({"since_ms": NOW, "until_ms": NOW - 1}, "after until_ms"),
        ({"since": "2031-01-01"}, "in the future"),
        ({"timeframe": "1M"}, "minutes or months"),
        ({"symbol": ",".join(f"C{n}USDT" for n in range(11))}, "up to 10"),
        ({"symbol": " , "}, "Needed by klines"),
        ({"columns": ["clsoe"]}, "Did you mean close"),
        ({"klines@2x": 1}, "Unknown timeframe"),
        ({"funding_rate@1h": 1}, "has no timeframe"),
        ({"kline@1h": 1}, "Did you mean klines"),
        ({"klines": "many"}, "true for the newest point"),
    ],
)
def test_bad_input_names_its_cause(demo, arguments, words):
    assert words in demo.refusal(
        "get_market_data", **{"symbol": "BTCUSDT", "klines": 1} | arguments
    )


def test_an_unknown_column_is_refused_before_any_fetch(server, exchange):
    text = server.refusal("get_market_data", symbol="BTCUSDT", klines=1, columns=["clsoe"])
    assert "Did you mean close" in text and exchange.count() == 0


def test_a_field_in_error_spares_the_others(server, exchange):
    world.fill(exchange, [world.SPOT[0], world.BINANCE])
    exchange.fail("unavailable", "fundingRate")
    answer = data(server, klines=1, funding_rate=True)
    assert list(answer["data"]) == ["klines@1h"] and answer["partial"] is True
    assert answer["errors"]["funding_rate"]["code"] == "service_unavailable"
    assert "unavailable" not in answer
    text = server.refusal("get_market_data", symbol="BTCUSDT", funding_rate=True)
    assert text.startswith("Error (HTTP 503): ") and text.endswith("[code: service_unavailable]")


def test_a_slow_source_costs_only_its_own_field(server, exchange, monkeypatch):
    world.fill(exchange, [world.SPOT[0], world.BINANCE])
    data(server, symbol=world.BINANCE, klines=1)
    monkeypatch.setattr(envelope, "FIELD_WAIT_S", 1)
    exchange.fail("timeout", "fundingRate")
    answer = data(server, symbol=world.BINANCE, klines=1, funding_rate=True)
    assert list(answer["data"]) == ["klines@1h"]
    assert answer["errors"]["funding_rate"]["code"] == "data_not_ready"


def test_unavailable_tells_meaningless_from_empty(demo):
    assert data(demo, symbol="AAPL", oi=True, cvd=True)["unavailable"] == {
        "oi@1h": "not_applicable",
        "cvd@1h": "not_applicable",
    }
    answer = data(demo, oi=True, since="2015-01-01", until="2015-02-01")
    assert list(answer["unavailable"].values()) == ["no_data"]


def test_several_symbols_are_keyed_by_pair(demo):
    answer = data(demo, symbol="btcusdt, ETHUSDT,BTC/USDT", oi=2, fear_greed=True)
    assert answer["scopes"] == {
        "symbol:BTCUSDT": ["BTCUSDT/oi@1h"],
        "symbol:ETHUSDT": ["ETHUSDT/oi@1h"],
        "market": ["fear_greed"],
    }
    assert answer["data"]["ETHUSDT/oi@1h"] == data(demo, symbol="ETHUSDT", oi=2)["data"]["oi@1h"]


def test_a_relative_window_is_whole_buckets(demo):
    rows = data(demo, klines=True, timeframe="1h", last="24h")["data"]["klines@1h"]
    assert [row["time"] for row in rows] == [iso(LAST_HOUR - n * HOUR_MS) for n in range(24)]
    dated = data(demo, klines=True, timeframe="1h", since="2025-03-02T12:00Z")
    assert dated["data"]["klines@1h"] == rows


def test_the_summary_is_of_all_rows(demo):
    answer = data(demo, klines=50)
    rows, summary = answer["data"]["klines@1h"], answer["summary"]["klines@1h"]
    highest = max(rows, key=lambda row: row["close"])
    assert (summary["close"]["max"], summary["close"]["max_at"]) == (
        highest["close"],
        highest["time"],
    )
    assert summary["close"]["change"] == pytest.approx(rows[0]["close"] - rows[-1]["close"])
    assert summary["volume"]["sum"] == pytest.approx(sum(row["volume"] for row in rows))
    assert summary["volume"]["mean"] == pytest.approx(summary["volume"]["sum"] / 50)
    assert summary["high_max"] == max(row["high"] for row in rows)
    assert summary["low_min"] == min(row["low"] for row in rows)
    alone = data(demo, klines=50, detail="summary")
    assert (alone["data"], alone["summary"]) == ({}, answer["summary"])


def test_compact_and_columns_hold_the_same_values(demo):
    rows = data(demo, klines=5)["data"]["klines@1h"]
    compact = data(demo, klines=5, detail="compact")["data"]["klines@1h"]
    assert (compact["first_row_time"], compact["next_row_s"]) == (rows[0]["time"], -3600)
    assert compact["columns"] == ["open", "high", "low", "close", "volume"]
    for cells, row in zip(compact["rows"], rows, strict=True):
        assert cells[:4] == [row[name] for name in compact["columns"][:4]]
        assert cells[4] == pytest.approx(row["volume"], rel=5e-5)
    narrow = data(demo, klines=5, columns=["close"])["data"]["klines@1h"]
    assert narrow == [{"time": row["time"], "close": row["close"]} for row in rows]
    reply = demo.http.get("/v1/price/change?symbol=BTCUSDT&fields=changes_pct.1h").json()
    assert set(reply["data"]) == {"time", "changes_pct"}
    assert list(reply["data"]["changes_pct"]) == ["1h"]


def test_the_snapshot_takes_a_step_for_each_field_and_global(demo):
    reply = demo.http.get(
        "/v1/snapshot?symbol=BTCUSDT&basis=1&klines@4h=24&klines@1d=2&global=true"
    )
    answer = reply.json()
    assert answer["status"] == "ok" and answer["scopes"]["market"] == ["global"]
    lengths = {key: len(rows) for key, rows in answer["data"].items() if key != "global"}
    assert lengths == {"basis@1h": 1, "klines@4h": 24, "klines@1d": 2}


def test_a_route_refuses_in_its_own_envelope(demo):
    reply = demo.http.get("/v1/oi/history?symbol=BTCUSDT&limit=1001&order=asc")
    assert (reply.status_code, reply.json()["status"]) == (422, "error")
    assert reply.json()["error"]["code"] == "depth_too_large"
    assert "since_ms: Needed by order=asc" in reply.json()["error"]["message"]


def test_before_ms_is_exclusive(demo):
    path = f"/v1/oi/history?symbol=BTCUSDT&timeframe=1h&limit=1&before_ms={LAST_HOUR}"
    assert demo.http.get(path).json()["data"][0]["time"] == iso(LAST_HOUR - HOUR_MS)


def test_a_plan_leaves_out_families_and_bounds_history(serve):
    plan = {"families": ["price_volume"], "history": {"1m": "1h", "1h": "2d"}}
    user = serve(demo=True, plans={"free": plan}, default_plan="free").user("bob")
    answer = data(user, klines=1, oi=1)
    assert (list(answer["data"]), answer["out_of_plan_fields"]) == (["klines@1h"], ["oi"])
    assert user.http.get("/v1/oi?symbol=BTCUSDT").json()["error"]["code"] == "plan_family"
    assert data(user, klines=True, last="3h")["timeframe_applied"] == "1h"
    for arguments in (
        {"klines": 100},
        {"klines": True, "last": "3d"},
        {"klines": 1, "as_of": "9d"},
    ):
        assert "history_depth" in user.refusal("get_market_data", symbol="BTCUSDT", **arguments)
    open_ended = data(user, klines=True, until_ms=NOW)
    assert open_ended["window"]["since_ms"] == NOW - 2 * DAY_MS


@pytest.mark.parametrize("symbol", ["ETHUSDT", "eth", "Ethereum", "SIM:ETHUSDT.P", "ETH/USDT"])
def test_one_symbol_names_the_asset_too(demo, symbol):
    answer = data(demo, symbol=symbol, options_summary=True)
    assert answer["scopes"] == {"asset:ETH": ["options_summary"]}
    assert list(data(demo, symbol=symbol, asset="BTC", oi=1, options_summary=True)["scopes"]) == [
        f"symbol:{'SIM:ETHUSDT.P' if ':' in symbol else 'ETHUSDT'}",
        "asset:BTC",
    ]


@pytest.mark.parametrize("symbol", ["AAPL", "BTCUSDT,ETHUSDT", None])
def test_an_asset_is_never_guessed(demo, symbol):
    text = demo.refusal("get_market_data", symbol=symbol, options_summary=True)
    assert "asset: Needed by options_summary" in text


def test_why_a_venue_is_left_out_is_said_once(server, exchange):
    world.fill(exchange, [world.SPOT[0], world.BINANCE])
    exchange.fail("geo_block", "bybit.com")
    said = data(server, funding_rate=True, oi=True)["provenance"]
    assert "country" in said["funding_rate"]["left_out"]["bybit-linear"]
    assert said["oi@1h"]["left_out"]["bybit-linear"] == "As for funding_rate."
    assert "country" in data(server, oi=True)["provenance"]["oi@1h"]["left_out"]["bybit-linear"]


def test_compact_rows_of_one_moment_keep_what_tells_them_apart(demo):
    asked = {"asset": "BTC", "macro": True, "options_max_pain": 3}
    full = demo.call("get_market_data", **asked)["data"]
    compact = demo.call("get_market_data", **asked, detail="compact")["data"]
    for field, label in (("macro", "series"), ("options_max_pain", "expiry_at")):
        at = compact[field]["columns"].index(label)
        assert [row[at] for row in compact[field]["rows"]] == [row[label] for row in full[field]]
