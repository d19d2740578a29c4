"""Every tool, on a usual input and then on one ten times as large: milliseconds of CPU time, as
*usual → large*. Each size on each surface gets a new server with an empty data folder, and seeded
markets on the stand-in exchange. The tools are called in the table's order. *Cold* is a tool's
first call, with whatever it has to fetch, import or compile; *warm* is the median of the calls
after it, none of them answered from the cache of answers. MCP cuts an answer at 40 KB and REST does
not. The *command* is the whole process of `tapeline call`, on the folder that the MCP
server left. *Growth* is the largest ratio of large to usual among the warm figures: up to 10 is in
step with the job.
"""

import json
import resource
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from benchmarks.measure import cpu_s, tool_call
from benchmarks.report import Cells, digits
from tapeline.core.clock import Clock
from tapeline.core.times import HOUR_MS, iso
from tapeline.operations.registry import operations
from tests.support.bars import random_bars
from tests.support.command import serving, tapeline
from tests.support.examples import over_rest
from tests.support.exchange import Exchange

SCALES = (1, 10)
SYMBOLS = [f"BINANCE:M{n}USDT" for n in range(200)]
ONE = SYMBOLS[0]
NAMED = ["rsi", "macd", "bbands", "stoch", "atr", "cci", "mfi", "willr", "keltner", "ichimoku"]
_WARM_CALLS = 5
_unique = count(2)


class Case(NamedTuple):
    tool: str
    usual: str = ""
    """What grows tenfold; nothing, if the tool has no input that can."""
    arguments: Callable[[int, dict], dict] = lambda *_: {}
    """From the scale, and the answers so far by tool."""
    fills: bool = False
    """Called ten times for each unit of scale, to make what later cases list."""


def _script(lines):
    periods = (f"rsi(close, {n + 2}) > {next(_unique) / 1000}" for n in range(lines))
    return "\n".join(f'event("e{n}", {rule})' for n, rule in enumerate(periods))


def _study(scale, _):
    source = f'study(use("tapeline/rsi").oversold, horizons=[6, {next(_unique) % 40 + 7}])'
    return {"source": source, "instrument": ONE, "window": {"bars": 2000 * scale}}


def _run(_, answers):
    return {"run": answers["run_script"][0]["id"]}


def _order(*_):
    return {"symbol": ONE, "side": "buy", "type": "limit", "quantity": 1, "price": 11}


CASES = [
    Case("list_instruments", "20 rows", lambda k, _: {"venue": "BINANCE", "limit": 20 * k}),
    Case("get_market_data", "100 candles", lambda k, _: {"symbol": ONE, "klines": 100 * k}),
    Case(
        "get_market_indicators",
        "3 of 100 rows",
        lambda k, _: {"symbol": ONE, "indicators": ["ema", "bb", "stoch"], "limit": 100 * k},
    ),
    Case("get_system_info"),
    Case("read_docs", "", lambda *_: {"topic": "language"}),
    Case(
        "save_watchlist", "20 symbols", lambda k, _: {"name": "all", "symbols": SYMBOLS[: 20 * k]}
    ),
    Case(
        "scan_markets",
        "20 markets",
        lambda *_: {"watchlist": "all", "where": f"cci() > {next(_unique) / 1000}"},
    ),
    Case("list_indicators", "20 rows", lambda k, _: {"limit": 20 * k}),
    Case(
        "get_indicators",
        "10 on 200 bars",
        lambda k, _: {"symbol": ONE, "interval": "1h", "indicators": NAMED, "bars": 200 * k},
    ),
    Case(
        "generate_chart",
        "200 bars",
        lambda k, _: {"symbol": ONE, "timeframe": "1h", "indicators": NAMED[:3], "bars": 200 * k},
    ),
    Case("validate_script", "2 rules", lambda k, _: {"source": _script(2 * k)}),
    Case(
        "save_script",
        "2 rules",
        lambda k, _: {"slug": f"s{next(_unique)}", "source": _script(2 * k)},
        fills=True,
    ),
    Case("list_scripts", "10 saved", lambda *_: {"limit": 200}),
    Case("get_script", "2 rules", lambda _, answers: {"script": answers["save_script"][0]["ref"]}),
    Case("run_script", "2,000 bars", _study),
    Case("get_run", "2,000 bars", _run),
    Case("list_runs"),
    Case("get_events", "50 rows", lambda k, answers: _run(k, answers) | {"limit": 50 * k}),
    Case("pin_insight", "", lambda *both: _run(*both) | {"definition": "tapeline/rsi"}),
    Case("cancel_run", "", _run),
    Case("subscribe_notifications", "5 symbols", lambda k, _: {"symbols": SYMBOLS[: 5 * k]}),
    Case("list_subscriptions", "5 symbols"),
    Case("unsubscribe_notifications"),
    Case(
        "set_alert",
        "10 alerts",
        lambda *_: {"symbol": ONE, "condition": {"price_above": 1e6 + next(_unique)}},
        fills=True,
    ),
    Case("list_alerts", "10 alerts"),
    Case("get_notifications"),
    Case(
        "cancel_alert",
        "10 alerts",
        lambda _, answers: {"alert_id": answers["set_alert"].pop()["alert_id"]},
    ),
    Case("place_order", "10 orders", _order, fills=True),
    Case("get_orders", "10 orders", lambda *_: {"limit": 200}),
    Case("get_positions", "10 orders"),
    Case("get_balance", "10 orders"),
    Case(
        "cancel_order",
        "10 orders",
        lambda _, answers: {"order_id": answers["place_order"].pop()["order_id"]},
    ),
]


def over_mcp(user, operation, arguments):
    # The cache of answers knows arguments by their bytes.
    body = tool_call(operation.name, **arguments).replace(
        b'"arguments": {', b'"arguments": {' + b" " * (next(_unique) % 50)
    )
    result = user.http.post("/mcp", content=body).json()["result"]
    assert not result["isError"], result
    return result["content"][-1].get("text", "")


def _over_rest(user, operation, arguments):
    outcome = over_rest(user, operation, arguments)
    assert not outcome.is_refused, outcome.text
    return outcome.text


def _served(send, scale, settings, answers):
    """For each tool, the seconds of its first call and of a later one."""
    with serving(**settings) as (process, owner):
        for case in CASES:
            times = []
            for _ in range(10 * scale if case.fills else 1 + _WARM_CALLS):
                arguments, started = case.arguments(scale, answers), cpu_s(process.pid)
                text = send(owner, operations()[case.tool], arguments)
                times.append(cpu_s(process.pid) - started)
                answers[case.tool].append(json.loads(text) if text.startswith("{") else text)
            yield case.tool, (times[0], statistics.median(times[-_WARM_CALLS:]))


def _command_s(case, scale, settings, answers):
    def used_s():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started = used_s()
    tapeline("call", case.tool, json.dumps(case.arguments(scale, answers)), **settings)
    return used_s() - started


def _measured(scale, exchange):
    """Seconds, by tool and column."""
    found = defaultdict(dict)
    for surface, send in (("MCP", over_mcp), ("REST", _over_rest)):
        with tempfile.TemporaryDirectory() as home:
            settings = {"home": home, "upstream_relay": exchange.url, "recorder_budget_mb": 0}
            answers = defaultdict(list)
            for tool, (cold_s, warm_s) in _served(send, scale, settings, answers):
                found[tool] |= {f"{surface} cold": cold_s, f"{surface} warm": warm_s}
            for case in CASES if surface == "MCP" else ():
                if case.usual or scale == 1:
                    found[case.tool]["Command"] = _command_s(case, scale, settings, answers)
    return found


def list_markets(exchange):
    hour_ms = Clock().now_ms() // HOUR_MS * HOUR_MS
    for seed, symbol in enumerate(SYMBOLS, 7000):
        held = 22_000 if symbol == ONE else 300
        start = iso(hour_ms - held * HOUR_MS)
        exchange.add(symbol, "1h", random_bars(held + 2, start=start, seed=seed))
    exchange.add(ONE, "1m", random_bars(240, "1m", start=iso(hour_ms - HOUR_MS), seed=6999))


def rows():
    tools = {each.name for each in operations().values() if each.toolset}
    assert {case.tool for case in CASES} == tools, "every tool needs a case"
    with Exchange() as exchange:
        list_markets(exchange)
        usual, large = (_measured(scale, exchange) for scale in SCALES)
    for case in CASES:
        sizes = [usual[case.tool], large[case.tool]] if case.usual else [usual[case.tool]]
        heads = ("MCP cold", "MCP warm", "REST cold", "REST warm", "Command")
        cells = {head: " → ".join(digits(1000 * each[head]) for each in sizes) for head in heads}
        growth = max(sizes[-1][head] / sizes[0][head] for head in heads if "warm" in head)
        yield Cells(
            {"Tool": f"`{case.tool}`", "Usual": case.usual}
            | cells
            | {"Growth": f"{growth:.1f}x" if case.usual else ""}
        )
