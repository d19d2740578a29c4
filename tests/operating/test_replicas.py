"""Three replicas behind deploy/nginx.conf, under load, with kills, pauses and PostgreSQL restarts.

`ROUNDS=3` is the long trial.
"""

import json
import os
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import httpx2
import psutil
import pytest

from tests.support.alerts import firings
from tests.support.command import serving
from tests.support.levels import BTC, FIRST_LEVEL, RisingMarket, level_alert, repeating
from tests.support.nginx import nginx
from tests.support.postgres import Postgres, free_port
from tests.support.receiver import Receiver
from tests.support.server import User, eventually

ROUNDS = int(os.environ.get("ROUNDS", 1))
LEVELS = 150 * ROUNDS
SITE = (Path(__file__).parents[2] / "deploy/nginx.conf").read_text("utf-8")


class Cluster(ExitStack):
    def __init__(self, market, database_url, folder):
        super().__init__()
        self.market, self.folder, self.key = market, folder, None
        self.settings = {"database_url": database_url, "upstream_relay": market.url}
        self.processes, self.ports = {}, {number: free_port() for number in (1, 2, 3)}

    def start(self, number):
        own = {"home": self.folder / str(number), "port": self.ports[number], "key": self.key}
        replica = serving(**self.settings, **own, delivery_allow="127.0.0.1", log_level="error")
        process, owner = self.enter_context(replica)
        self.callback(process.kill)  # Even one that is paused.
        self.processes[number], self.key = process, owner.key
        assert owner.http.get("/ready").is_success

    def behind_nginx(self):
        site = SITE.replace("listen 9315", f"listen 127.0.0.1:{(port := free_port())}")
        for number, own in self.ports.items():
            site = site.replace(f"replica{number}:9315", f"127.0.0.1:{own}")
        self.enter_context(nginx(site, port, self.folder))
        self.callback((user := User(f"http://127.0.0.1:{port}", self.key)).disconnect)
        return user

    def watching(self):
        """The replica that has the market's feed open."""
        hearing = self.market.live._hearing(self.market.markets[BTC])
        ports = {each.websocket.transport.get_extra_info("peername")[1] for each in hearing}
        for number, process in self.processes.items():
            if ports & {each.laddr.port for each in psutil.Process(process.pid).net_connections()}:
                return number


class Callers:
    def __init__(self, user):
        self.user, self._names = user, (f"list-{number}" for number in count())
        self.heard, self.connections, self.saved, self.statuses = [], 0, [], Counter()

    def listen(self):
        """As any SSE client does, though sooner to give up on a silent stream."""
        resume = {"last-event-id": str(self.heard[-1] if self.heard else 0)}
        with (
            suppress(httpx2.TransportError),
            self.user.http.stream("GET", "/mcp", headers=resume, timeout=2) as stream,
        ):
            self.connections += stream.is_success
            for line in stream.iter_lines():
                if line.startswith("data: "):
                    self.heard.append(json.loads(line[6:])["params"]["notification_id"])

    def call(self):
        http, name = self.user.http, next(self._names)
        with suppress(httpx2.TransportError):
            candles = {"symbol": BTC, "timeframe": "1m", "limit": 50}
            self.statuses[http.get("/v1/klines", params=candles, timeout=2).status_code] += 1
            reply = http.post("/v1/scripts", json={"slug": name, "source": "close > 1"}, timeout=2)
            self.statuses[reply.status_code] += 1
            self.saved += [name] * reply.is_success


@pytest.mark.timeout(300 + 200 * ROUNDS)
def test_every_firing_is_logged_once_and_heard_in_order(tmp_path):
    with (
        Postgres() as postgres,
        RisingMarket() as market,
        Receiver() as receiver,
        Cluster(market, postgres.new_database(), tmp_path) as cluster,
    ):
        for number in cluster.ports:
            cluster.start(number)
        market.trade()
        user, gaps_s = cluster.behind_nginx(), {"kill": [], "pause": [], "restart": []}
        user.http.post("/v1/targets", json={"name": "hook", "url": receiver.url, "default": True})
        user.http.put("/v1/subscription", json={})
        for level in range(FIRST_LEVEL, FIRST_LEVEL + LEVELS + 1):
            assert user.http.post("/v1/alerts", json=level_alert(level)).is_success
        callers = Callers(user)

        def until_it_fires_again(fault):
            began_s, wanted = time.monotonic(), len(market.passed()) + 1
            eventually(lambda: len(callers.heard) >= wanted or market.trade(0.002), 100)
            gaps_s[fault].append(round(time.monotonic() - began_s, 1))

        def rise():
            market.trade(len(market.passed()) < LEVELS - 50 * (ROUNDS - rounds_begun) - 40)

        rounds_begun = 0
        with repeating(callers.listen, 0.1):
            with repeating(rise, 0.3), repeating(callers.call, 0.05):
                for rounds_begun in range(1, ROUNDS + 1):  # noqa: B007
                    killed = eventually(cluster.watching, 100)
                    cluster.processes[killed].kill()
                    until_it_fires_again("kill")
                    cluster.start(killed)

                    paused = cluster.processes[eventually(cluster.watching, 100)]
                    paused.send_signal(signal.SIGSTOP)
                    until_it_fires_again("pause")
                    paused.send_signal(signal.SIGCONT)  # With trades in its socket to fire on.

                    postgres.stop()
                    time.sleep(2)
                    postgres.start()
                    until_it_fires_again("restart")
            eventually(lambda: len(callers.heard) >= len(market.passed()) or market.trade(), 100)

        logged = firings(user)
        numbers = [row["notification_id"] for row in logged]
        assert sorted(int(row["message"]) for row in logged) == market.passed()
        assert callers.heard == numbers == sorted(numbers)
        hooked = lambda: {it.json["data"]["notification_id"] for it in receiver.requests}  # noqa: E731
        eventually(lambda: hooked() == set(numbers), 100)
        assert all(user.http.get(f"/v1/scripts/{name}").is_success for name in callers.saved)
        assert callers.saved and set(callers.statuses) <= {200, 502, 503}
        assert callers.connections > 1
        print(
            f"{len(logged)} firings over {callers.connections} connections, "
            f"{len(receiver.requests)} webhooks, calls {dict(callers.statuses)}, gaps {gaps_s}"
        )
