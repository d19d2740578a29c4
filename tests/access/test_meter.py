"""A plan's requests, counted exactly, in one process and in several."""

import asyncio
import random
from collections import Counter
from contextlib import ExitStack, aclosing

import httpx2
import pytest
from sqlalchemy import Engine, event

from tapeline.access import meter
from tapeline.access.keys import Keys
from tapeline.access.meter import Meter
from tapeline.core.caller import Caller
from tapeline.core.errors import TapelineError
from tapeline.core.plans import Plan
from tapeline.store.database import Database
from tests.support.bars import ms
from tests.support.command import serving
from tests.support.server import ACCEPT_BOTH, http_client

CANDLES = {"symbol": "BTCUSDT", "klines": 2}
CALL = {"name": "get_market_data", "arguments": CANDLES}


def on_plan(**limits):
    return {"plans": {"small": limits}, "default_plan": "small"}


def used(user):
    return {name: of["used"] for name, of in user.http.get("/v1/usage").json()["requests"].items()}


def docs(user):
    return user.http.get("/v1/docs/access")


async def all_at_once(urls, key, callers):
    """How many got through, over REST and both MCP endpoints, and how many were told to wait."""
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "read_docs"}}

    async def call(number):
        url, path = urls[number % len(urls)], ("/mcp", "/v1/mcp", None)[number // len(urls) % 3]
        async with http_client(httpx2.AsyncClient, key) as http:
            if path is None:
                reply = await http.get(f"{url}/v1/docs/access")
                passed = reply.status_code == 200
            else:
                reply = await http.post(url + path, json=message, headers={"accept": ACCEPT_BOTH})
                passed = not reply.json()["result"]["isError"]
        return "passed" if passed else "used up" if "are used up" in reply.text else reply.text

    return Counter(await asyncio.gather(*map(call, range(callers))))


@pytest.mark.parametrize("replicas", [1, 3])
def test_of_200_callers_exactly_the_plans_number_pass(database_url, serve, clock, replicas):
    servers = [serve(**on_plan(requests_per_minute=60)) for _ in range(replicas)]
    bob = servers[0].user("bob")
    urls = [server.url for server in servers]
    assert asyncio.run(all_at_once(urls, bob.key, 200)) == {"passed": 60, "used up": 140}
    assert used(bob) == {"minute": 60, "month": 60}


def test_processes_on_one_data_folder_share_a_plan(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    (home / "config.toml").write_text('default_plan = "p"\nplans.p.requests_per_month = 77')
    with ExitStack() as processes:
        _, first = processes.enter_context(serving())
        _, second = processes.enter_context(serving(key=first.key))
        key = first.http.post("/v1/keys", json={"name": "k", "account": "bob"}).json()["key"]
        outcomes = asyncio.run(all_at_once([first.url, second.url], key, 200))
    assert outcomes == {"passed": 77, "used up": 123}


def test_what_an_idle_replica_has_not_spent_is_not_lost(database_url, serve):
    idle, busy = (serve(**on_plan(requests_per_minute=20)) for _ in range(2))
    bob = idle.user("bob")
    docs(bob)
    elsewhere = busy.holder_of(bob.key)
    assert [docs(elsewhere).status_code for _ in range(21)] == [200] * 19 + [429] * 2
    assert docs(bob).status_code == 429


def test_refusals_say_when_to_retry_and_are_not_counted(serve, clock):
    clock.set(ms("2025-12-31T23:58:45"))
    bob = serve(**on_plan(requests_per_minute=2, requests_per_month=3)).user("bob")
    *_, refused = [docs(bob) for _ in range(5)]
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "15")
    assert "Retry in 15 s. [code: rate_limited]" in bob.refusal("read_docs")
    clock.advance(15)
    assert docs(bob).status_code == 200
    assert "Retry at 2026-01-01T00:00:00.000Z. [code: quota_exceeded]" in bob.refusal("read_docs")
    assert used(bob) == {"minute": 1, "month": 3}
    clock.advance(60)
    assert docs(bob).status_code == 200
    assert used(bob) == {"minute": 1, "month": 1}


def test_the_envelope_is_free_and_repeats_and_resources_are_not(serve):
    server = serve(demo=True, **on_plan(requests_per_minute=4))
    bob = server.user("bob")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    prompt = bob.rpc("prompts/list").json()["result"]["prompts"][0]
    filled = {"name": prompt["name"], "arguments": {a["name"]: "x" for a in prompt["arguments"]}}
    resource = {"uri": bob.rpc("resources/list").json()["result"]["resources"][0]["uri"]}
    free = [("initialize", hello), ("tools/list", {}), ("prompts/list", {})]
    free += [("prompts/get", filled), ("resources/list", {})]
    assert all("result" in bob.rpc(*request).json() for request in free)
    assert used(bob)["minute"] == 0
    assert "result" in bob.rpc("resources/read", resource).json()
    refused = [bob.rpc("tools/call", CALL).json()["result"]["isError"] for _ in range(4)]
    assert refused == [False, False, False, True]
    assert "rate_limited" in bob.rpc("resources/read", resource).json()["error"]["message"]
    assert all("result" in bob.rpc(*request).json() for request in free)
    assert docs(server.user("bob")).status_code == 429  # Another key, the same account.
    assert docs(server.user("carol")).status_code == docs(server).status_code == 200


def test_counts_survive_a_restart_and_a_change_of_plan_holds_at_once(serve):
    server = serve(plans={"big": {"requests_per_month": 100}, "small": {"requests_per_month": 3}})
    server.http.post("/v1/accounts", json={"name": "bob", "plan": "big"})
    bob = server.user("bob")
    docs(bob)
    server.restart()
    docs(bob)
    server.http.patch("/v1/accounts/bob", json={"plan": "small"})
    assert [docs(bob).status_code for _ in range(2)] == [200, 429]
    server.http.patch("/v1/accounts/bob", json={"plan": "big"})
    assert docs(bob).status_code == 200
    assert used(bob)["month"] == 4


async def passes(counter, caller):
    try:
        await counter.count(caller)
    except TapelineError as error:
        assert error.status == 429
        return False
    return True


@pytest.fixture
async def database(tmp_path, clock, database_url):
    async with aclosing(Database(tmp_path, database_url)) as opened:
        await Keys(opened, clock).create("bob", "key", [])
        yield opened


def bob_with(**limits):
    return Caller("bob", "key", frozenset(), Plan(name="small", **limits))


async def test_any_order_of_calls_passes_what_one_counter_would(database, clock):
    bob, chance = bob_with(requests_per_minute=25, requests_per_month=150), random.Random(6)
    meters = [Meter(database, clock) for _ in range(3)]
    expected = Counter()
    for _ in range(40):
        clock.advance(chance.choice([0, 1, 45]))
        minute, burst = clock.now_ms() // 60_000, chance.choices(meters, k=chance.randint(1, 15))
        allowed = min(len(burst), 25 - expected[minute], 150 - expected.total())
        expected[minute] += allowed
        assert sum(await asyncio.gather(*(passes(each, bob) for each in burst))) == allowed
    assert expected.total() == 150
    for each in meters:
        await each.aclose()


async def test_a_killed_process_costs_one_small_block(database, clock, monkeypatch):
    monkeypatch.setattr(meter, "RECALL_S", 0.05)
    with monkeypatch.context() as deaf:
        deaf.setattr(Meter, "_on_recall", lambda _: None)
        killed = Meter(database, clock)
    bob, alive = bob_with(requests_per_minute=100), Meter(database, clock)
    await killed.count(bob)
    assert sum([await passes(alive, bob) for _ in range(100)]) == 100 - 32
    await alive.aclose()


async def test_few_requests_reach_the_database(database, clock):
    bob, counter, commits = bob_with(requests_per_minute=5000), Meter(database, clock), []

    def note(_connection):
        commits.append(1)

    event.listen(Engine, "commit", note)
    try:
        assert sum([await passes(counter, bob) for _ in range(10_000)]) == 5000
    finally:
        event.remove(Engine, "commit", note)
    assert 0 < len(commits) < 30
