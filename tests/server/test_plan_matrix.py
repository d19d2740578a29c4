"""Every operation in the registry, on every surface, with OAuth tokens and under plans' limits."""

import json
from contextlib import AsyncExitStack, contextmanager
from itertools import count

import pytest

from tapeline.access.credentials import Credentials
from tapeline.access.places import Places
from tapeline.core.caller import SCOPES
from tapeline.fields.field import catalogue
from tapeline.operations.registry import operations
from tests.support.bars import ms
from tests.support.clock import ManualClock
from tests.support.examples import SURFACES, Examples, names_objects, surfaces_of
from tests.support.oauth import App
from tests.support.server import Server

PLANS = {
    "roomy": {"requests_per_month": 10**6},
    "no_mcp": {"mcp": False},
    "no_minute": {"requests_per_minute": 0},
    "no_month": {"requests_per_month": 0},
    "one_place": {"heavy_calls": 1},
    "no_families": {"families": []},
    "shallow": {"history": {"1m": "1h"}},
}
_accounts = (f"trader{number}" for number in count())


def each(chosen=lambda _: True):
    chosen = [*filter(chosen, operations().values())]
    return pytest.mark.parametrize("operation", chosen, ids=lambda operation: operation.name)


def on_every_surface(user, operation, arguments=None):
    arguments = dict(operation.example) if arguments is None else arguments
    return {name: SURFACES[name](user, operation, arguments) for name in surfaces_of(operation)}


class Site:
    """Accounts on plans, each with a key and an app that it has approved."""

    def __init__(self, server):
        self.server, self._app, self._kept = server, App(server), {}

    def new(self, plan, scopes=SCOPES):
        self.server.clock.advance(1)  # Under the limit on sign-ins from one address.
        name = next(_accounts)
        self.server.http.post("/v1/accounts", json={"name": name, "plan": plan})
        person = self.server.user(name)
        person.name, person.app = name, self._app.user(self._app.sign_in(person.key, scopes))
        return person

    def kept(self, plan, scopes=SCOPES):
        if (plan, scopes) not in self._kept:
            self._kept[plan, scopes] = self.new(plan, scopes)
        return self._kept[plan, scopes]

    @contextmanager
    def holding(self, person, kind):
        held = AsyncExitStack()

        async def take(parts):
            caller = (await parts[Credentials].authenticate(person.key)).caller
            await held.enter_async_context(parts[Places].hold(caller, kind))

        self.server.run(take)
        try:
            yield
        finally:
            self.server.run(lambda _: held.aclose())


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    settings = {"home": tmp_path_factory.mktemp("plans"), "demo": True, "plans": PLANS}
    with Server(ManualClock(ms("2025-03-03T12:30:00")), **settings) as server:
        yield Site(server)


def month(person):
    return person.http.get("/v1/usage").json()["requests"]["month"]["used"]


@each(lambda operation: operation.for_apps)
def test_the_example_works_on_a_token_and_counts_once(site, operation):
    for surface in surfaces_of(operation):
        person = site.kept("roomy") if operation.effect == "read" else site.new("roomy")
        maker = vars(person).setdefault("examples", Examples(person))
        arguments, before = maker.arguments(operation), month(person)
        outcome = SURFACES[surface](person.app, operation, arguments)
        # The demo has no upstreams, and some operations are the owner's alone.
        is_excused = "offline" in outcome.text or "Only the owner" in outcome.text
        assert not outcome.is_refused or is_excused, outcome.text
        assert month(person) - before == operation.metered


@each(lambda operation: not operation.for_apps)
def test_housekeeping_is_closed_to_a_token_with_every_scope(site, operation):
    assert operation.toolset is None
    (outcome,) = on_every_surface(site.kept("roomy").app, operation).values()
    assert outcome.status == 403 and "connected app" in outcome.text


@each(lambda operation: operation.path.startswith(("/v1/keys", "/v1/auth", "/v1/targets")))
def test_what_would_outlive_a_grant_is_housekeeping(operation):
    assert not operation.for_apps or operation.effect == "read"


@each(lambda operation: operation.scopes)
def test_a_token_without_one_of_its_scopes(site, operation):
    for scope in operation.scopes:
        person = site.kept("roomy", tuple(other for other in SCOPES if other != scope))
        for outcome in on_every_surface(person.app, operation).values():
            assert outcome.is_refused and "forbidden_scope" in outcome.text


@each(lambda operation: names_objects(operation) and operation.for_apps)
def test_a_token_does_not_reach_another_accounts_object(site, operation):
    other = site.kept("unlimited")
    arguments = vars(other).setdefault("examples", Examples(other)).arguments(operation)
    for outcome in on_every_surface(site.kept("one_place").app, operation, arguments).values():
        assert outcome.is_refused and "internal" not in outcome.text, outcome.text


@pytest.fixture(scope="module")
def shut_out(site):
    """A revoked app, and an app whose account went on the waitlist."""
    revoked, waiting = site.new("roomy"), site.new("roomy")
    assert revoked.app.http.get("/v1/me").is_success and waiting.app.http.get("/v1/me").is_success
    revoked.http.delete("/v1/apps/Test app")
    site.server.http.patch(f"/v1/accounts/{waiting.name}", json={"waitlisted": True})
    return revoked.app, waiting.app


@each()
def test_a_revoked_token_and_the_waitlist(shut_out, operation):
    revoked, waiting = shut_out
    for outcome in on_every_surface(revoked, operation).values():
        assert outcome.status == 401 or "failed credential checks" in outcome.text
    for outcome in on_every_surface(waiting, operation).values():
        assert outcome.status == 403 and "waitlist" in outcome.text


@each(lambda operation: operation.toolset)
def test_a_plan_without_mcp(site, operation):
    for surface, outcome in on_every_surface(site.kept("no_mcp").app, operation).items():
        assert ("does not include MCP" in outcome.text) == (surface != "rest")


@pytest.mark.parametrize("period", ["minute", "month"])
@each()
def test_with_no_requests_left(site, operation, period):
    person = site.kept(f"no_{period}")
    user = person.app if operation.for_apps else person
    for outcome in on_every_surface(user, operation).values():
        assert (f"requests a {period} are used up. Retry" in outcome.text) == operation.metered


@each(lambda operation: operation.heavy or operation.toolset)
def test_with_no_place_for_a_heavy_call(site, operation):
    person = site.new("one_place")
    arguments = Examples(person).arguments(operation)
    with site.holding(person, "heavy_calls"):
        for outcome in on_every_surface(person, operation, arguments).values():
            assert ("heavy calls at once is 1. Retry" in outcome.text) == operation.heavy


def reads_markets(operation):
    """Whether it gives, or acts on, a market's data."""
    takes = operation.arguments.model_fields
    has_step = not {"timeframe", "interval"}.isdisjoint(takes)
    has_market = not {"symbol", "symbols", "instrument"}.isdisjoint(operation.example)
    return operation.open_world and has_step and has_market and not names_objects(operation)


def gives_market_data(operation):
    """A sync only counts the rows that it stored."""
    is_field = operation.name.removeprefix("get_") in catalogue()
    return is_field or (reads_markets(operation) and operation.name != "sync_history")


@each(gives_market_data)
def test_with_no_families(site, operation):
    for outcome in on_every_surface(site.kept("no_families").app, operation).values():
        assert "plan does not include" in outcome.text, outcome.text


_FURTHER_BACK = {"as_of": "30d", "since_ms": ms("2025-02-01"), "window": {"last": "30d"}}


@each(
    lambda op: reads_markets(op) and not _FURTHER_BACK.keys().isdisjoint(op.arguments.model_fields)
)
def test_further_back_than_the_plan_reads(site, operation):
    for name in _FURTHER_BACK.keys() & operation.arguments.model_fields.keys():
        arguments = dict(operation.example) | {name: _FURTHER_BACK[name]}
        for outcome in on_every_surface(site.kept("shallow").app, operation, arguments).values():
            said = ("plan reads", "has no history")
            assert any(words in outcome.text for words in said), (name, outcome.text[:500])


def test_fields_outside_the_plan_are_named_beside_those_inside(serve):
    bob = serve(demo=True, plans={"p": {"families": ["price_volume"]}}, default_plan="p").user(
        "bob"
    )
    answer = bob.call("get_market_data", symbol="BTCUSDT", klines=1, oi=1)
    assert (list(answer["data"]), answer["out_of_plan_fields"]) == (["klines@1h"], ["oi"])


def test_history_ends_in_an_error_that_says_where(serve, clock):
    limits = {"history": {"1h": "1d"}, "rows": {"liquidations_events": 100}}
    bob = serve(demo=True, plans={"p": limits}, default_plan="p").user("bob")
    assert len(bob.call("get_market_data", symbol="BTCUSDT", klines=24)["data"]["klines@1h"]) == 24
    reply = bob.http.get("/v1/klines", params={"symbol": "BTCUSDT", "limit": 25})
    error = json.loads(reply.text)["error"]
    assert (reply.status_code, error["code"]) == (403, "history_depth")
    earliest_ms = clock.now_ms() - 86_400_000
    assert error["details"] == {"window_s": 86400, "earliest_ms": earliest_ms, "max_limit": 24}
    assert "100 rows" in bob.refusal("get_market_data", symbol="BTCUSDT", liquidations_events=101)
