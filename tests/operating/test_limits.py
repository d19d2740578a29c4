"""The manual's limits, on a server whose memory is capped. `FULL_SIZE=1` goes right up to each.

Time is the server's CPU time, so that a crowded machine does not matter.
"""

import gzip
import json
import os
import socket
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse

import psutil
import pytest

from tests.support.command import serving

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="limits another process's memory")
full_size = pytest.mark.skipif(not os.environ.get("FULL_SIZE"), reason="the long trial")

CAP_MB, REFUSAL_S, ANSWER_S = 3072, 5, 60
BTC = {"symbol": "BTCUSDT"}
STRATEGY = "n = input(5)\nm = input(5)\nenter_long(close > sma(close, n))\nexit_long(close < m)"
LOOP = """\
@each_bar
def f(last, x):
    for i in range({}):
        x = x + 1
    return x
plot(f(close))"""


def script(source):
    return "/v1/scripts", {"slug": "at-the-limit", "source": source}


def run(source, bars=500, **more):
    on = {"instrument": "BTCUSDT", "timeframe": "1m", "window": {"bars": bars}, "wait": 20}
    return "/v1/runs", {"source": source, **on, **more}


def indicators(count, rows):
    each = [{"id": f"r{n}", "type": "rsi", "period": 2 + n} for n in range(count)]
    return "/v1/indicators", {**BTC, "limit": rows, "indicators": each}


def chart(**given):
    return "/v1/chart", {**BTC, "timeframe": "1m", **given}


def scan(**given):
    return "/v1/scans", {"symbols": ["BTCUSDT"], "where": "close > 0", **given}


def padded(size):
    return "/v1/scans", json.dumps(scan()[1]).encode().ljust(size)


def minutes(rows):
    lines = (b"%d,10,12,9,11\n" % (1_200_000_000 + 60 * n) for n in range(rows))
    return "/v1/files?symbol=BIG", b"time,open,high,low,close\n" + b"".join(lines)


def sweep(settings):
    return run(STRATEGY, sweep={"n": list(range(2, 102)), "m": list(range(settings // 100))})


# The limit, how far past it to go, and a request of a given size.
LIMITS = {
    "bytes of a request": (3 * 2**20, 1, padded),
    "characters of a script": (20_000, 1, lambda n: script("close > 1 #".ljust(n, "x"))),
    "nesting": (95, 10, lambda n: script(f"plot({'abs(' * n}close{')' * n})")),
    "outputs": (64, 1, lambda n: script("".join(f"plot(close, name='p{i}')\n" for i in range(n)))),
    "offset": (100_000, 1, lambda n: script(f"close > close[{n}]")),
    "steps on a bar": (10_000, 10**9, lambda n: run(LOOP.format(n))),
    "bars of a run": (5_000_000, 1, lambda n: run(STRATEGY, n)),
    "settings of a sweep": (10_000, 100, sweep),
    "indicators": (50, 1, lambda n: indicators(n, 1000)),
    "rows of indicators": (1000, 1, lambda n: indicators(1, n)),
    "bars of a chart": (20_000, 1, lambda n: chart(bars=n)),
    "pixels": (4096, 1, lambda n: chart(width=n, height=n)),
    "symbols of a scan": (2000, 1, lambda n: scan(symbols=["BTCUSDT"] * n)),
    "columns of a scan": (20, 1, lambda n: scan(columns=[f"close + {i}" for i in range(n)])),
    "an alert's message": (
        500,
        1,
        lambda n: ("/v1/alerts", {**BTC, "condition": {"price_above": 1e9}, "message": "x" * n}),
    ),
}
HOSTILE = {
    "nested JSON": lambda: ("/v1/scans", b'{"where":' + b"[" * 10**6),
    "nested JSON over MCP": lambda: ("/mcp", b"[" * 10**6),
    "a huge power": lambda: script("plot(close[9**9**9**9])"),
}
LARGE = {
    "a file that unpacks to 600 MB": lambda: (
        "/v1/files?symbol=BIG",
        gzip.compress(b"1,2,3,4,5\n" * (60 * 2**20), 1),
    ),
    "rows of an import": lambda: minutes(5_000_001),
    "plotted values": lambda: run("".join(f"plot(close, name='p{i}')\n" for i in range(21)), 10**6),
    "events": lambda: run("event('e', close > 0, every_bar=True)", 1_000_100),
    "steps in all": lambda: run(LOOP.format(10_000), 10**6),
}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with serving("--demo", home=tmp_path_factory.mktemp("limits")) as (process, owner):
        owner.process = psutil.Process(process.pid)
        owner.process.rlimit(psutil.RLIMIT_DATA, (CAP_MB * 2**20,) * 2)
        assert attempt(owner, *run(LOOP.format(1)))[0]  # Loads the compiler.
        yield owner
        with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
            print(*(line for line in status if line.startswith("VmHWM")))


def attempt(server, path, body):
    """Whether it succeeded, and the CPU time that it took."""
    before_s = sum(server.process.cpu_times()[:2])
    content = body if isinstance(body, bytes) else json.dumps(body)
    reply = server.http.post(path, content=content, timeout=300)
    while reply.status_code == 202:
        reply = server.http.get(f"/v1/runs/{reply.json()['id']}?wait=20")
    assert reply.status_code < 500 and "internal" not in reply.text[:2000], reply.text
    has_failed = reply.is_error or (path == "/v1/runs" and reply.json()["status"] == "failed")
    took_s = sum(server.process.cpu_times()[:2]) - before_s
    print(f"{took_s:.2f} s", reply.status_code, reply.text[-170:] if has_failed else "")
    return not has_failed, took_s


@pytest.mark.parametrize("name", [*LIMITS, *HOSTILE])
def test_past_it_the_refusal_is_quick(capped, name):
    limit, past, request = LIMITS.get(name) or (0, 0, lambda _: HOSTILE[name]())
    has_succeeded, took_s = attempt(capped, *request(limit + past))
    assert not has_succeeded and took_s < REFUSAL_S


def test_an_upload_that_is_too_large_is_not_read(capped):
    with socket.create_connection(("127.0.0.1", int(capped.url.rpartition(":")[2]))) as connection:
        head = f"host: localhost\r\nauthorization: Bearer {capped.key}\r\ncontent-length: {2**29}"
        connection.sendall(f"POST /v1/files?symbol=BIG HTTP/1.1\r\n{head}\r\n\r\n".encode())
        (reply := HTTPResponse(connection)).begin()
        assert reply.status == 413


@full_size
@pytest.mark.parametrize("name", [*LIMITS, "rows of an import"])
def test_at_it_the_answer_comes(capped, name):
    limit, _, request = LIMITS.get(name) or (5_000_000, 0, minutes)
    has_succeeded, took_s = attempt(capped, *request(limit))
    assert has_succeeded and took_s < ANSWER_S


@full_size
@pytest.mark.parametrize("name", LARGE)
def test_what_must_be_counted_first_is_refused_in_time(capped, name):
    has_succeeded, took_s = attempt(capped, *LARGE[name]())
    assert not has_succeeded and took_s < ANSWER_S


@full_size
def test_a_flood_is_answered_or_turned_away(capped):
    def ask(number):
        body = json.dumps(chart(bars=2000 + number)[1]).ljust(400_000).encode()
        with socket.create_connection(("127.0.0.1", int(capped.url.rpartition(":")[2]))) as sent:
            head = f"host: localhost\r\nauthorization: Bearer {capped.key}\r\n"
            head += f"content-length: {len(body)}"
            sent.sendall(f"POST /v1/chart HTTP/1.1\r\n{head}\r\n\r\n".encode() + body)
            (reply := HTTPResponse(sent)).begin()
            return reply.status

    with ThreadPoolExecutor(2000) as pool:
        print(statuses := Counter(pool.map(ask, range(2000))))
    assert {200, 429} <= set(statuses) <= {200, 429, 503}
    assert capped.http.get("/ready").is_success
