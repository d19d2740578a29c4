"""Eight stdio processes and a server on one SQLite folder. `WRITES=200` is the long trial."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

import pytest

from tests.support.alerts import firings
from tests.support.command import TAPELINE, environment, serving
from tests.support.levels import BTC, FIRST_LEVEL, RisingMarket, level_alert, repeating
from tests.support.server import eventually

WRITES = int(os.environ.get("WRITES", 4))
APPS = int(os.environ.get("APPS", 8))
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "app", "version": "1"},
}


class App(subprocess.Popen):
    """`tapeline mcp stdio`, as an AI app runs it."""

    def __init__(self, market):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        env = environment(upstream_relay=market.url)
        super().__init__([*TAPELINE, "mcp", "stdio"], env=env, **pipes)
        self._ids, self.drained = count(1), []

    def ask(self, method, params):
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        print(json.dumps(message), file=self.stdin, flush=True)
        return json.loads(self.stdout.readline())["result"]

    def call(self, tool, **arguments):
        while True:
            result = self.ask("tools/call", {"name": tool, "arguments": arguments})
            text = result["content"][0]["text"]
            if "data_not_ready" not in text:  # Nine processes are starting on a crowded machine.
                assert not result["isError"], text
                return json.loads(text)


@pytest.mark.timeout(400 + 5 * WRITES)
def test_no_caller_meets_a_lock_and_no_alert_fires_twice():
    with RisingMarket() as market, ExitStack() as running, ThreadPoolExecutor(APPS) as pool:
        market.trade()
        apps = [running.enter_context(App(market)) for _ in range(APPS)]
        list(pool.map(lambda app: app.ask("initialize", HELLO), apps))
        levels = count(FIRST_LEVEL)

        def write(app):
            for number in range(WRITES):
                app.call("set_alert", **level_alert(next(levels)))
                app.call("save_watchlist", name=f"list-{app.pid}-{number % 3}", symbols=[BTC])
                app.call("save_script", slug=f"s-{app.pid}", source=f"close > {number}")
                app.drained += app.call("get_notifications")

        def rise_through(count):
            def has_fired():
                market.trade(len(market.passed()) < count)
                apps[0].drained += apps[0].call("get_notifications")
                return sum(len(app.drained) for app in apps) >= count

            eventually(has_fired, 100 + WRITES)

        each_turn = APPS * WRITES
        list(pool.map(write, apps))
        rise_through(each_turn // 2)  # One of the apps' processes watches.
        _, owner = running.enter_context(serving(upstream_relay=market.url))

        def server_writes():
            reply = owner.http.put("/v1/watchlists/of-the-server", json={"symbols": [BTC]})
            assert reply.is_success, reply.text

        def rise():
            market.trade(len(market.passed()) < each_turn)

        with repeating(server_writes, 0.02), repeating(rise, 0.05):  # The server takes over.
            list(pool.map(write, apps))
        rise_through(2 * each_turn)

        logged = firings(owner)
        assert sorted(int(row["message"]) for row in logged) == market.passed()
        drained = sorted(row["notification_id"] for app in apps for row in app.drained)
        assert drained == [row["notification_id"] for row in logged]
        print(f"{8 * each_turn} writes by {APPS} apps, {len(logged)} firings")
