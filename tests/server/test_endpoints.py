"""The HTTP rules of both MCP endpoints."""

import csv
import json

import pytest

from tapeline.operations.registry import TOOLSETS
from tests.support.server import ACCEPT_BOTH, eventually, http_client

BOTH = pytest.mark.parametrize("path", ["/mcp", "/v1/mcp"])
CANDLES = {"name": "get_market_data", "arguments": {"symbol": "BTCUSDT", "klines": 2}}
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def text_of(reply):
    [item] = reply.json()["result"]["content"]
    return item["text"]


def post(user, path, content, **headers):
    usual = {"accept": ACCEPT_BOTH, "content-type": "application/json"}
    return user.http.post(path, content=content, headers=usual | headers)


@BOTH
@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
def test_each_revision_is_spoken_without_a_session(demo, path, version):
    hello = {"protocolVersion": version, "capabilities": {}}
    reply = demo.rpc("initialize", hello | {"clientInfo": {"name": "t", "version": "1"}}, path=path)
    assert reply.json()["result"]["protocolVersion"] == version
    called = demo.rpc("tools/call", CANDLES, path=path, headers={"mcp-protocol-version": version})
    assert len(json.loads(text_of(called))["data"]["klines@1h"]) == 2
    for each in (reply, called):
        assert each.headers["content-type"] == "application/json"
        assert "mcp-session-id" not in each.headers


@BOTH
@pytest.mark.parametrize("arguments", [CANDLES["arguments"], {"symbol": "BTCUSDT", "klinez": 1}])
def test_the_edge_and_the_sdk_answer_alike(demo, path, arguments):
    params = CANDLES | {"arguments": arguments}
    by_edge = demo.rpc("tools/call", params, path=path)
    by_sdk = demo.rpc("tools/call", params | {"unknown to the edge": 1}, path=path)
    assert by_edge.json() == by_sdk.json()


@BOTH
def test_methods(demo, path):
    notice = post(demo, path, json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}))
    assert (notice.status_code, notice.content) == (202, b"")
    assert demo.http.delete(path, headers={"mcp-session-id": "x"}).status_code == 204
    for method in ("DELETE", "PUT", "PATCH"):
        assert demo.http.request(method, path).status_code == 405
    unknown = demo.rpc("tools/lisp", path=path)
    assert (unknown.status_code, unknown.json()["error"]["code"]) == (200, -32601)


def test_get_is_a_stream_on_one_endpoint_only(demo):
    assert demo.http.get("/v1/mcp").status_code == 405
    for path in ("/mcp", "/sse"):
        with demo.http.stream("GET", path) as stream:
            assert stream.headers["content-type"].startswith("text/event-stream")


@pytest.mark.parametrize(("path", "status"), [("/mcp", 200), ("/v1/mcp", 400)])
@pytest.mark.parametrize("accept", ["application/json", "*/*", ""])
def test_accept(demo, path, status, accept):
    for method, params in (("ping", None), ("tools/call", CANDLES)):
        assert demo.rpc(method, params, path=path, headers={"accept": accept}).status_code == status


@BOTH
@pytest.mark.parametrize(
    "body", ["", "{", "[]", json.dumps([PING]), '{"id":1,"method":"ping"}', "[" * 100_000, b"\xff"],
    ids=lambda body: repr(body[:12]),
)  # fmt: skip
def test_what_is_not_json_rpc(demo, path, body):
    assert post(demo, path, body).status_code == 400


@BOTH
def test_an_unsupported_revision(demo, path):
    for method, params in (("ping", None), ("tools/call", CANDLES)):
        reply = demo.rpc(method, params, path=path, headers={"mcp-protocol-version": "1999-01-01"})
        assert reply.status_code == 400


@BOTH
def test_a_request_may_have_3_mb(demo, path):
    padded = json.dumps(PING).encode().ljust(3 * 2**20)
    assert post(demo, path, padded).status_code == 200
    for body in (padded + b" ", iter([padded, b" "])):
        reply = post(demo, path, body)
        assert reply.status_code == 413
        assert "failed to read body" in reply.json()["error"]["message"]


def test_each_endpoint_words_a_refusal_its_own_way(demo):
    def refusals(arguments):
        params = CANDLES | {"arguments": arguments}
        replies = [demo.rpc("tools/call", params, path=path) for path in ("/v1/mcp", "/mcp")]
        assert all(reply.json()["result"]["isError"] for reply in replies)
        return map(text_of, replies)

    versioned, plain = refusals({"symbol": "BTCUSDT", "klinez": 1})
    assert versioned.startswith("Error invalid_request: klinez")
    assert plain.startswith("Error (HTTP 422): klinez")
    assert "[code:" not in plain
    versioned, plain = refusals({"symbol": "SIM:NOTHING", "klines": 1})
    assert versioned.startswith("Error unknown_instrument: ")
    assert plain.endswith("[code: invalid_symbol]")


@BOTH
@pytest.mark.parametrize(
    ("headers", "reason"),
    [({}, "missing_api_key"), ({"x-api-key": "tl_live_0"}, "invalid_api_key")],
)
def test_closed_by_default(demo, path, headers, reason):
    reply = demo.holder_of(None).rpc("tools/list", path=f"{path}?key={demo.key}", headers=headers)
    assert (reply.status_code, reply.json()["error"]["code"]) == (401, "unauthorized")
    assert reply.headers["x-deny-reason"] == reason
    assert reply.headers["www-authenticate"].startswith(f'Bearer resource_metadata="{demo.url}/')


def test_what_is_open(demo):
    nobody = demo.holder_of(None)
    assert nobody.http.get("/health").json()["status"] == "ok"
    assert "/v1/klines" in nobody.http.get("/v1/openapi.json").json()["paths"]
    assert nobody.rpc("ping", headers={"x-api-key": demo.key}).status_code == 200


def test_failed_checks_are_limited_but_a_good_key_still_works(serve, clock):
    server = serve()
    guesser = server.holder_of("tl_live_wrong")
    statuses = [guesser.rpc("ping", headers={"x-forwarded-for": f"10.0.0.{n}"}) for n in range(32)]
    assert [reply.status_code for reply in statuses] == [401] * 30 + [429] * 2
    assert 0 < int(statuses[-1].headers["retry-after"]) <= 60
    assert server.rpc("ping").status_code == 200
    clock.advance(61)
    assert guesser.rpc("ping").status_code == 401


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("https://claude.ai", 200),
        ("https://chatgpt.com", 200),
        ("http://localhost:6274", 200),
        ("https://claude.ai.example.com", 403),
        ("https://claude.ai@example.com", 403),
        ("http://localhost.example.com", 403),
        ("http://claude.ai", 403),
        ("null", 403),
    ],
)
def test_origins(demo, origin, status):
    reply = demo.rpc("ping", headers={"origin": origin})
    assert reply.status_code == status
    assert reply.headers.get("access-control-allow-origin") == (origin if status == 200 else None)


def test_a_rebound_name_is_refused_and_configured_ones_are_not(serve):
    server = serve(public_url="https://tape.example", allowed_origins=["desk.example"])
    assert server.rpc("ping", headers={"host": "rebound.example"}).status_code == 403
    good = {"host": "tape.example", "origin": "https://desk.example"}
    assert server.rpc("ping", headers=good).status_code == 200


def test_a_revoked_key_stops_at_once_in_every_process(serve, database_url):
    first, second = serve(), serve()
    key = first.http.post("/v1/keys", json={"name": "laptop"}).json()
    holder = second.holder_of(key["key"])
    assert holder.rpc("ping").status_code == 200
    first.http.delete(f"/v1/keys/{key['id']}").raise_for_status()
    # PostgreSQL tells other processes a moment after the commit.
    assert eventually(lambda: holder.rpc("ping").status_code == 401, 5 if database_url else 0)


def test_only_a_keys_hash_is_stored(serve):
    server = serve(database_url=None)
    made = server.http.post("/v1/keys", json={"name": "a"}, headers={"idempotency-key": "1"}).json()
    stored = b"".join(file.read_bytes() for file in server.settings.home.glob("tapeline.db*"))
    assert made["id"].encode() in stored
    assert made["key"].encode() not in stored


def test_the_tool_list_suits_every_client(demo):
    reply = demo.rpc("tools/list")
    assert len(reply.content) < 40_000
    assert not any(word in reply.text for word in ('"$ref"', '"$defs"', '"allOf"'))
    for tool in reply.json()["result"]["tools"]:
        assert len(f"mcp__a-longer-name-for-tapeline__{tool['name']}") < 60
        assert tool["description"]
        assert not {"anyOf", "oneOf"} & set(tool["inputSchema"])


def test_toolsets_divide_the_list(demo):
    def listed(query):
        return [
            t["name"]
            for t in demo.rpc("tools/list", path=f"/mcp?{query}").json()["result"]["tools"]
        ]

    assert [name for each in TOOLSETS for name in listed(f"toolsets={each}")] == listed("")
    assert "Did you mean charts" in demo.rpc("tools/list", path="/mcp?toolsets=chart").text


def test_a_long_answer_is_cut_between_rows_and_links_to_all_of_it(demo):
    text = text_of(
        demo.rpc("tools/call", CANDLES | {"arguments": {"symbol": "BTCUSDT", "klines": 1000}})
    )
    assert 39_000 < len(text.encode()) <= 40_000
    answer = json.loads(text)
    shown, [cut] = answer["data"]["klines@1h"], answer["truncated"]["lists"].values()
    assert (cut["shown"], cut["of"]) == (len(shown), 1000)
    with http_client() as nobody:
        rows = list(csv.DictReader(nobody.get(answer["truncated"]["link"]).text.splitlines()))
        assert nobody.get(answer["truncated"]["link"].replace("exports/", "exports/x")).is_error
    assert (len(rows), rows[0]["time"], rows[0]["simulated"]) == (1000, shown[0]["time"], "True")


async def test_resources_and_prompts(demo):
    async with demo.client() as client:
        resources = (await client.list_resources()).resources
        assert "tapeline://docs/market-data" in [str(each.uri) for each in resources]
        for resource in resources:
            assert (await client.read_resource(resource.uri)).contents[0].text
        names = [prompt.name for prompt in (await client.list_prompts()).prompts]
        assert names == ["market_brief", "test_idea", "script_to_alert"]
        prompt = await client.get_prompt("test_idea", {"idea": "buy {dips}", "symbol": "AAPL"})
        assert "on AAPL at 1h: buy {dips}" in prompt.messages[0].content.text
