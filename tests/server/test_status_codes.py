"""Each status that an MCP endpoint answers with, on both endpoints."""

import pytest

from tests.support.clock import ManualClock
from tests.support.oauth import App
from tests.support.server import ACCEPT_BOTH, Server

pytestmark = pytest.mark.parametrize("path", ["/mcp", "/v1/mcp"])
ACCEPT = {"accept": ACCEPT_BOTH}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    settings = {"home": tmp_path_factory.mktemp("status"), "plans": {"free": {"mcp": False}}}
    with Server(ManualClock(1_741_005_000_000), demo=True, **settings) as running:
        yield running


@pytest.fixture
def site(shared):
    shared.clock.advance(60)
    return shared


def refusal(reply):
    return reply.status_code, reply.json()["error"]["code"]


def test_200_also_for_a_refused_tool_and_an_unknown_method(site, path):
    call = {"name": "list_instruments", "arguments": {"q": "bitcoin", "limit": 1}}
    reply = site.rpc("tools/call", call, path=path)
    assert (reply.status_code, reply.json()["result"]["isError"]) == (200, False)
    assert "mcp-session-id" not in reply.headers
    reply = site.rpc("tools/call", call | {"arguments": {"limit": -1}}, path=path)
    assert (reply.status_code, reply.json()["result"]["isError"]) == (200, True)
    start = "Error invalid_request: " if path == "/v1/mcp" else "Error (HTTP 422): "
    assert reply.json()["result"]["content"][0]["text"].startswith(start)
    assert refusal(site.rpc("no/such", path=path)) == (200, -32601)


def test_202_for_a_notification(site, path):
    notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    reply = site.http.post(path, json=notice, headers=ACCEPT)
    assert (reply.status_code, reply.content) == (202, b"")


def test_204_for_the_end_of_a_session(site, path):
    assert site.http.delete(path, headers={"mcp-session-id": "any"}).status_code == 204


def test_400_for_a_bad_message_accept_or_version(site, path):
    for body in (b"{", b'{"id": 1, "method": "ping"}'):
        assert site.http.post(path, content=body, headers=ACCEPT).status_code == 400
    for headers in ({"accept": "text/event-stream"}, {"mcp-protocol-version": "1999-01-01"}):
        assert site.rpc("tools/list", path=path, headers=headers).status_code == 400
    json_alone = site.rpc("tools/list", path=path, headers={"accept": "application/json"})
    assert json_alone.status_code == (400 if path == "/v1/mcp" else 200)


def test_401_for_a_missing_wrong_expired_or_revoked_credential(site, path):
    app = App(site)
    expired = app.sign_in(site.key)["access_token"]
    site.clock.advance(3600)
    revoked = app.sign_in(site.key)["access_token"]
    assert site.holder_of(revoked).rpc("tools/list", path=path).status_code == 200
    app.post("/revoke", token=revoked)
    for secret in (None, "tl_live_wrong", "tl_oat_wrong", expired, revoked):
        reply = site.holder_of(secret).rpc("initialize", path=path)
        assert refusal(reply) == (401, "unauthorized")
        assert reply.headers["x-deny-reason"] == f"{'invalid' if secret else 'missing'}_api_key"
        assert f"oauth-protected-resource{path}" in reply.headers["www-authenticate"]


def test_403_for_a_foreign_origin(site, path):
    for origin in ("https://claude.ai", "https://chatgpt.com", "http://localhost:6274", site.url):
        assert site.rpc("tools/list", path=path, headers={"origin": origin}).status_code == 200
    for origin in ("https://claude.ai.other.example", "http://localhost.other.example", "null"):
        reply = site.rpc("tools/list", path=path, headers={"origin": origin})
        assert refusal(reply) == (403, "forbidden")


def test_403_for_the_waitlist(site, path):
    name = f"waiting{len(path)}"
    site.http.post("/v1/accounts", json={"name": name, "waitlisted": True})
    user = site.user(name)
    assert refusal(user.rpc("initialize", path=path)) == (403, "forbidden")
    assert "waitlist" in App(site).consent(user.key).text
    site.http.patch(f"/v1/accounts/{name}", json={"waitlisted": False})
    assert user.rpc("tools/list", path=path).status_code == 200


def test_403_for_a_plan_without_mcp(site, path):
    site.http.post("/v1/accounts", json={"name": "rest", "plan": "free"})
    user = site.user("rest")
    assert refusal(user.rpc("initialize", path=path)) == (403, "plan_limit")
    assert user.http.get("/v1/docs/access").status_code == 200


def test_405_for_other_methods(site, path):
    for method in ("PUT", "PATCH"):
        assert site.http.request(method, path).status_code == 405
    with site.http.stream("GET", path, headers=ACCEPT) as reply:
        assert reply.status_code == (405 if path == "/v1/mcp" else 200)


def test_413_for_a_request_over_3_mb(site, path):
    reply = site.http.post(path, content=b" " * (3 * 2**20 + 1), headers=ACCEPT)
    assert reply.status_code == 413 and "failed to read body" in reply.text


def test_429_after_30_failed_checks(site, path):
    guesser = site.holder_of("tl_oat_guess")
    # A forwarded address counts only from a trusted proxy, and there is none.
    sent = [{"x-forwarded-for": f"192.0.2.{number}"} for number in range(31)]
    *first, last = [guesser.rpc("tools/list", path=path, headers=headers) for headers in sent]
    assert {reply.status_code for reply in first} == {401}
    assert (refusal(last), last.headers["retry-after"]) == ((429, "rate_limited"), "60")
    assert site.rpc("tools/list", path=path).status_code == 200
    site.clock.advance(60)
    assert guesser.rpc("tools/list", path=path).status_code == 401
