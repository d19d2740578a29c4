"""The statuses with which both MCP endpoints turn a caller away."""

import pytest

from tests.support.clock import ManualClock
from tests.support.oauth import App
from tests.support.server import Server

pytestmark = pytest.mark.parametrize("path", ["/mcp", "/v1/mcp"])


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
