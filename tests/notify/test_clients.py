"""Firings as the official clients get them: on the GET stream, over stdio and by listening."""

import json

import pytest
from mcp.shared.exceptions import MCPError

from tests.support.alerts import log_notices, notice
from tests.support.command import TAPELINE, environment
from tests.support.node import run_node

URI = "tapeline://notifications"


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize("over", ["http", "stdio"])
def test_the_typescript_client_gets_the_frame(serve, over, mode):
    if over == "http":
        server = serve(demo=True)
        got = run_node("alerts.mjs", mode, f"{server.url}/mcp", server.key)
    else:
        got = run_node("alerts.mjs", mode, *TAPELINE, "mcp", "stdio", "--demo", env=environment())
    answer, params = got["answer"], got["pushed"]["params"]
    if mode == "auto":
        assert params["uri"] == URI
        params = params["_meta"]["tapeline/notification"]
    assert dict(list(params.items())[:5]) == {
        "alert_id": answer["alert_id"],
        "symbol": "BTCUSDT",
        "interval": "",
        "condition": {"type": "price_above", "threshold": 1},
        "value": answer["price"],
    }
    assert len(params["triggered_at"]) == len("2026-04-19T12:34:56.123Z")
    assert ("After that nothing is watching" in answer["warnings"][0]) == (over == "stdio")


async def test_listening_tells_of_the_accounts_own_firings_until_the_key_is_revoked(serve):
    server = serve()
    key = server.http.post("/v1/keys", json={"name": "app"}).json()["key"]
    async with (
        server.holder_of(key).client() as client,
        client.listen(resource_subscriptions=[URI, "tapeline://other"]) as updates,
    ):
        assert updates.honored.resource_subscriptions == [URI]
        server.user("bob")
        log_notices(server, notice(1, account="bob"), 2)
        assert (await anext(updates)).uri == URI
        [read] = (await client.read_resource(URI)).contents
        assert [row["value"] for row in json.loads(read.text)["data"]] == [2]
        server.http.delete("/v1/keys/app")
        assert [update async for update in updates] == []


async def test_listening_needs_the_scope_and_a_place_in_the_plan(serve):
    server = serve(plans={"one": {"streams": 1}}, default_plan="one")
    async with (
        server.user("bob", scopes=["market:read"]).client() as client,
        client.listen(resource_subscriptions=[URI]) as updates,
    ):
        assert not updates.honored.resource_subscriptions
        with pytest.raises(MCPError, match="open streams"):
            await client.listen(resource_subscriptions=[URI]).__aenter__()
