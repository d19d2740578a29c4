import asyncio
from contextlib import AsyncExitStack, aclosing

import pytest

from tapeline.access.keys import Keys
from tapeline.access.places import LIFETIME_S, Places
from tapeline.core.caller import Caller
from tapeline.core.errors import TapelineError
from tapeline.core.plans import Plan
from tapeline.store.database import Database
from tests.support.clock import ManualClock

BOB = Caller("bob", "key", frozenset(), Plan(name="small", heavy_calls=3, waits=1, streams=0))


@pytest.fixture
async def replica(tmp_path, clock, database_url):
    async with AsyncExitStack() as parts:

        async def start(own_clock=clock):
            database = await parts.enter_async_context(aclosing(Database(tmp_path, database_url)))
            await Keys(database, clock).create("bob", "key", [])
            return await parts.enter_async_context(aclosing(Places(database, own_clock)))

        yield start


async def test_replicas_share_the_places_exactly(replica):
    replicas = [await replica(), await replica()]
    async with AsyncExitStack() as held:
        tries = [held.enter_async_context(r.hold(BOB, "heavy_calls")) for r in replicas * 10]
        refusals = list(filter(None, await asyncio.gather(*tries, return_exceptions=True)))
        assert [(error.code, error.retry_after_s) for error in refusals] == [("busy", 1)] * 17
    assert await replicas[0].in_use("bob") == {}


async def test_a_wait_with_no_place_is_no_wait_and_a_limit_of_0_is_no_reason_to_retry(replica):
    places = await replica()
    async with places.waiting(BOB, 20) as first, places.waiting(BOB, 20) as second:
        assert (first, second) == (20, 0)
    with pytest.raises(TapelineError) as refusal:
        async with places.hold(BOB, "streams"):
            pass
    assert (refusal.value.code, refusal.value.retry_after_s) == ("plan_limit", None)


@pytest.mark.parametrize("after_s", [0, 0.001, 0.05])
async def test_a_caller_who_hangs_up_leaves_no_place_taken(replica, after_s):
    places = await replica()

    async def wait():
        async with places.hold(BOB, "waits"):
            await asyncio.Event().wait()

    waiting = asyncio.create_task(wait())
    await asyncio.sleep(after_s)
    waiting.cancel()
    await asyncio.wait([waiting])
    assert await places.in_use("bob") == {}


async def test_a_place_outlasts_its_lifetime_only_while_its_holder_lives(replica, clock):
    alive, stopped = await replica(), await replica(ManualClock(clock.now_ms()))
    async with alive.hold(BOB, "heavy_calls"), stopped.hold(BOB, "waits"):
        clock.advance(LIFETIME_S)
        async with asyncio.timeout(20):
            while await alive.in_use("bob") != {"heavy_calls": 1}:
                await asyncio.sleep(0.01)
        async with alive.waiting(BOB, 5) as seconds:
            assert seconds == 5
