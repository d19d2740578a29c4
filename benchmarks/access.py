"""The server's CPU time for a call on an OAuth token whose account is on a plan, against the
same call on the owner's key, which is not metered. Both go to one demo server on SQLite, in turns;
each figure is the median of 15 turns. A repeated call is the cheapest there is, so it shows the
cost most. In the last two jobs, each turn is a new account that uses all of its 600 requests, so
it includes the first check of its token and every reservation up to the limit.
"""

import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import count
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

            plain, large = Load(f"{owner.url}/mcp", process.pid, owner.key), signed_in("large")
            small = partial(signed_in, "small")
            assert tool_text(plain.send(repeated)) == tool_text(large.send(repeated))
            for job, metered, requests in (
                ("A repeated tool call", lambda: large, lambda: [repeated] * 2000),
                ("100 candles, never repeated", lambda: large, lambda: _take(fresh, 200)),
                ("100 candles over REST", lambda: large, lambda: [REST] * 200),
                ("A repeated tool call, up to a limit of 600", small, lambda: [repeated] * 600),
                (
                    "100 candles, up to a limit of 600",
                    small,
                    lambda: _take(fresh, 600),
                ),
            ):
                turns = [
                    (metered().per_call(requests())[0], plain.per_call(requests())[0])
                    for _ in range(TURNS)
                ]
                ours, owners = map(statistics.median, zip(*turns, strict=True))
                yield Row(job, ours, peer="the owner's key", theirs=owners, target=1 / 1.2)


def _take(requests: Iterator[bytes], number: int) -> list[bytes]:
    return [next(requests) for _ in range(number)]
