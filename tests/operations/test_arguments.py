"""Arguments as models really send them."""

import json

RSI = {"symbol": "BTCUSDT", "timeframe": "1h", "limit": 2, "indicators": [{"type": "rsi"}]}


def test_every_problem_is_in_one_message(demo):
    wrong = {"symbol": "BTCUSTD", "timeframe": "1hh", "limt": 5, "indicators": [{"type": "rsii"}]}
    message = demo.refusal("get_market_indicators", **wrong)
    for near in ("SIM:BTCUSDT", "Did you mean 1h", "Did you mean limit", "Did you mean rsi"):
        assert near in message


def test_text_and_nulls_read_as_what_they_stand_for(demo):
    loose = {"indicators": json.dumps(RSI["indicators"]), "limit": "2", "as_of": None}
    loose |= {"symbol": " btc/usdt ", "timeframe": "60m"}
    as_typed = demo.call("get_market_indicators", **loose)
    assert as_typed["data"] == demo.call("get_market_indicators", **RSI)["data"]


def test_a_tool_takes_the_name_that_another_has_for_the_same_thing(demo):
    other = {"instrument": "ETHUSDT", "interval": "4h", "limit": 2, "indicators": RSI["indicators"]}
    own = RSI | {"symbol": "ETHUSDT", "timeframe": "4h"}
    assert demo.call("get_market_indicators", **other) == demo.call("get_market_indicators", **own)
    assert demo.call("list_instruments", query="aapl")["instruments"][0]["symbol"] == "SIM:AAPL"
    both = demo.refusal("get_market_indicators", **RSI, interval="4h")
    assert "interval: Unknown argument" in both


def test_text_that_does_not_decode_names_its_argument(demo):
    message = demo.refusal("get_market_indicators", **RSI | {"indicators": '[{"type": '})
    assert "indicators: This text is not valid JSON" in message


def test_seconds_are_not_taken_for_milliseconds(demo):
    message = demo.refusal("get_market_data", symbol="BTCUSDT", klines=1, since_ms=1_740_000_000)
    assert "Send milliseconds: 1740000000000" in message


def test_an_unknown_tool_has_near_matches(demo):
    error = demo.rpc("tools/call", {"name": "get_marketdata"}).json()["error"]
    assert "Did you mean get_market_data" in error["message"]
