"""The server's CPU time for a call on an OAuth token whose account is on a plan, against the
same call on the owner's key, which is not metered. Both go to one demo server on SQLite, in turns;
each figure is the median of 15 turns. A repeated call is the cheapest there is, so it shows the
cost most. Each turn is a new account against a new key, so it includes the first check of each
credential and every reservation of requests.
"""

import statistics
import tempfile
from collections.abc import Iterator
from itertools import count, islice, repeat
from pathlib import Path

from benchmarks.measure import Load, tool_call, tool_text
from benchmarks.report import Row
from tests.support.command import serving
from tests.support.oauth import App
from tests.support.server import User

TURNS = 15
REST = "/v1/klines?symbol=BTCUSDT&limit=100"
PLANS = """
[plans.large]
requests_per_minute = 1_000_000
requests_per_month = 20_000_000
families = ["price_volume", "indicators"]
history = { 1m = "7d", 5m = "30d", 30m = "90d", 4h = "all" }

[plans.small]
requests_per_minute = 600
requests_per_month = 20_000_000
"""


class _Site(User):
    def holder_of(self, key: str | None) -> User:
        return User(self.url, key)


def rows() -> Iterator[Row]:
    repeated = tool_call("get_market_data", symbol="BTCUSDT", klines=1)
    fresh = (
        tool_call("get_market_data", symbol="BTCUSDT", klines=100, until_ms=4 * 10**12 + number)
        for number in count()
    )
    with tempfile.TemporaryDirectory() as home:
        Path(home, "config.toml").write_text(PLANS)
        with serving("--demo", home=home) as (process, owner):
            app, names = App(_Site(owner.url, None)), (f"user{number}" for number in count())

            def signed_in(plan: str) -> Load:
                name = next(names)
                owner.http.post("/v1/accounts", json={"name": name, "plan": plan})
                code = owner.http.post("/v1/auth/codes", json={"account": name}).json()["code"]
                return Load(f"{owner.url}/mcp", process.pid, app.sign_in(code)["access_token"])

            def owners() -> Load:
                key = owner.http.post("/v1/keys", json={"name": "benchmark"}).json()["key"]
                return Load(f"{owner.url}/mcp", process.pid, key)

            texts = {tool_text(load.send(repeated)) for load in (owners(), signed_in("large"))}
            assert len(texts) == 1
            for job, plan, requests, number in (
                ("2,000 repeats of a tool call", "large", repeat(repeated), 2000),
                ("200 calls for 100 candles, never repeated", "large", fresh, 200),
                ("200 calls for 100 candles over REST", "large", repeat(REST), 200),
                ("Repeats of a tool call, up to a limit of 600", "small", repeat(repeated), 600),
                ("Calls for 100 candles, up to a limit of 600", "small", fresh, 600),
            ):
                turns = [
                    [
                        load.per_call(islice(requests, number))[0]
                        for load in (signed_in(plan), owners())
                    ]
                    for _ in range(TURNS)
                ]
                ours, theirs = map(statistics.median, zip(*turns, strict=True))
                yield Row(job, ours, peer="the owner's key", theirs=theirs, target=1 / 1.2)
