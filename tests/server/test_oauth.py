"""OAuth's rules, one wrong step at a time."""

import json
import ssl
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from sqlalchemy import func, select

from tapeline.access import grants, registrations
from tapeline.access.credentials import Credentials
from tapeline.core.caller import SCOPES
from tapeline.core.errors import TapelineError
from tapeline.store.database import Database
from tapeline.store.tables import metadata
from tests.support.clock import ManualClock
from tests.support.oauth import REDIRECT, App, answer_of, registration
from tests.support.receiver import Receiver
from tests.support.server import Server
from tests.support.tls import self_signed

_accounts = (f"person{number}" for number in count())


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    home = tmp_path_factory.mktemp("oauth")
    with Server(ManualClock(1_741_005_000_000), home=home, demo=True) as running:
        yield running


@pytest.fixture
def site(shared):
    shared.clock.advance(60)  # Each test has the limits on an address to itself.
    return shared


@pytest.fixture
def person(site):
    return site.user(next(_accounts))


@pytest.fixture
def app(site):
    return App(site)


def error_of(reply):
    return reply.status_code, reply.json()["error"]


def apps_of(user):
    return user.http.get("/v1/apps").json()["data"]


def sign_in_code(user, **arguments):
    return user.http.post("/v1/auth/codes", json=arguments).json()["code"]


def rows(server, table):
    find = select(func.count()).select_from(metadata.tables[table])
    return server.run(lambda parts: parts[Database].read(lambda db: db.scalar(find)))


@pytest.mark.parametrize("path", ["/mcp", "/v1/mcp"])
def test_a_refusal_leads_to_the_sign_in(site, path):
    nobody = site.holder_of(None)
    challenge = nobody.rpc("initialize", path=path).headers["www-authenticate"]
    url = f"{site.url}/.well-known/oauth-protected-resource{path}"
    assert challenge == f'Bearer resource_metadata="{url}"'
    resource = nobody.http.get(url).json()
    assert (resource["resource"], resource["authorization_servers"]) == (
        site.url + path,
        [site.url],
    )
    issuer = nobody.http.get("/.well-known/oauth-authorization-server").json()
    assert issuer["issuer"] == site.url
    assert issuer["code_challenge_methods_supported"] == ["S256"]
    assert issuer["client_id_metadata_document_supported"] is False  # It is offline.


def test_discovery_without_a_path_names_the_mcp_url_and_other_addresses_are_404(site):
    http, path = site.holder_of(None).http, "/.well-known/oauth-protected-resource"
    assert http.get(path).json() == http.get(f"{path}/mcp").json()
    assert http.get(f"{path}/other").status_code == 404
    assert http.get("/.well-known/openid-configuration").status_code == 404


def test_from_registration_to_revocation_with_only_hashes_stored(database_url, serve, clock):
    server = serve(demo=not database_url)
    app = App(server, token_endpoint_auth_method="client_secret_post")
    back = answer_of(app.consent(server.key))
    assert (back["state"], back["iss"]) == ("s 1&2", server.url)
    first = app.redeem(back["code"]).json()
    assert first["access_token"].startswith("tl_oat_")
    me = app.user(first).http.get("/v1/me").json()
    assert (me["account"], me["scopes"]) == ("owner", list(SCOPES))
    server.restart()
    app.http = server.holder_of(None).http
    clock.advance(first["expires_in"] - 1)
    assert app.works(first)
    clock.advance(1)
    assert not app.works(first)
    second = app.refresh(first).json()
    assert app.user(second).http.get("/v1/me").json()["connection"] == me["connection"]

    code = sign_in_code(server)
    stored = server.run(
        lambda parts: parts[Database].read(
            lambda db: repr([db.execute(select(t)).all() for t in metadata.tables.values()])
        )
    )
    assert app.id in stored
    secrets = [back["code"], app.registered["client_secret"], code, code.replace("-", "")]
    secrets += [second["access_token"], *second["refresh_token"].split("_")[2:], server.key]
    assert not [secret for secret in secrets if secret in stored]

    assert app.post("/revoke", token=second["refresh_token"]).status_code == 200
    assert not app.works(second)
    assert error_of(app.refresh(second)) == (400, "invalid_grant")


def test_a_replayed_code_ends_what_it_gave(app, person):
    code = app.code(person.key)
    tokens = app.redeem(code).json()
    assert app.works(tokens)
    assert error_of(app.redeem(code)) == (400, "invalid_grant")
    assert not app.works(tokens)


def test_of_requests_that_race_for_one_secret_one_wins(database_url, serve):
    server = serve()
    app = App(server)
    code, tokens, typed = app.code(server.key), app.sign_in(server.key), sign_in_code(server)
    steps = lambda _: app.redeem(code), lambda _: app.refresh(tokens), lambda _: app.consent(typed)
    for step in steps:
        with ThreadPoolExecutor(6) as pool:
            assert sum(reply.status_code < 400 for reply in pool.map(step, range(6))) == 1


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"code_verifier": "x" * 50}, (400, "invalid_grant")),
        ({"code_verifier": None}, (400, "invalid_request")),
        ({"redirect_uri": "http://127.0.0.1:7778/callback"}, (400, "invalid_grant")),
        ({"redirect_uri": "not a url"}, (400, "invalid_request")),
        ({"resource": "https://other.example/mcp"}, (400, "invalid_target")),
        ({"client_id": "nobody"}, (401, "invalid_client")),
        ({"client_id": "no\0body"}, (401, "invalid_client")),
        ({"client_id": "https://other.example/app.json"}, (400, "invalid_grant")),
    ],
)
def test_a_wrong_exchange_gives_nothing(app, person, change, expected):
    code = app.code(person.key)
    assert error_of(app.redeem(code, **change)) == expected
    assert app.redeem(code).status_code == 200


def test_codes_and_idle_grants_expire(site, app, person):
    code, typed, tokens = app.code(person.key), sign_in_code(person), app.sign_in(person.key)
    site.clock.advance(600)
    assert error_of(app.redeem(code)) == (400, "invalid_grant")
    assert app.consent(typed).status_code == 401
    site.clock.advance(89 * 86400)
    tokens = app.refresh(tokens).json()
    site.clock.advance(90 * 86400)
    assert error_of(app.refresh(tokens)) == (400, "invalid_grant")
    assert apps_of(person) == []


def test_another_app_can_neither_redeem_refresh_nor_revoke(site, app, person):
    other, tokens = App(site), app.sign_in(person.key)
    other.verifier = app.verifier
    assert error_of(other.redeem(app.code(person.key))) == (400, "invalid_grant")
    assert error_of(other.refresh(tokens)) == (400, "invalid_grant")
    other.post("/revoke", token=tokens["access_token"])
    assert app.works(tokens)
    app.post("/revoke", token=tokens["access_token"])
    assert error_of(app.refresh(tokens)) == (400, "invalid_grant")


def test_an_old_refresh_token_ends_the_grant_however_old(site, app, person):
    before = rows(site, "access_tokens")
    newest = first = app.sign_in(person.key)
    for _ in range(12):
        site.clock.advance(1)
        previous, newest = newest, app.refresh(newest).json()
    assert app.works(newest) and app.works(previous)
    assert rows(site, "access_tokens") - before == 5
    assert error_of(app.refresh(first)) == (400, "invalid_grant")
    assert not app.works(newest)
    assert error_of(app.refresh(newest)) == (400, "invalid_grant")


def test_a_refresh_may_narrow_and_not_widen(app, person):
    tokens = app.sign_in(person.key, ["market:read", "alerts:read"])
    assert error_of(app.refresh(tokens, scope="paper:write")) == (400, "invalid_scope")
    narrow = app.refresh(tokens, scope="alerts:read offline_access").json()
    assert app.user(narrow).http.get("/v1/me").json()["scopes"] == ["alerts:read"]
    assert app.refresh(narrow).json()["scope"] == "alerts:read market:read"


@pytest.mark.parametrize(
    ("resource", "opens"),
    [
        ("/mcp", {"/mcp"}),
        ("/mcp/?toolsets=data", {"/mcp"}),
        ("/sse", {"/mcp"}),
        ("/v1/mcp", {"/v1/mcp"}),
        ("/v1", {"/v1/mcp", "/v1/me"}),
        ("/", {"/mcp", "/v1/mcp", "/v1/me"}),
    ],
)
def test_a_token_opens_only_its_audience(site, app, person, resource, opens):
    tokens = app.sign_in(person.key, resource=site.url + resource)
    for path in ("/mcp", "/v1/mcp", "/v1/me"):
        user = app.user(tokens)
        reply = user.http.get(path) if path == "/v1/me" else user.rpc("tools/list", path=path)
        assert reply.status_code == (200 if path in opens else 401)
        assert path in opens or 'error="invalid_token"' in reply.headers["www-authenticate"]


def test_a_token_is_no_good_at_another_server_on_the_same_database(serve):
    first, second = serve(), serve()
    app = App(first)
    tokens = app.sign_in(first.key, resource=f"{first.url}/mcp")
    assert second.holder_of(tokens["access_token"]).rpc("tools/list").status_code == 401
    assert error_of(app.refresh(tokens, resource=first.url)) == (400, "invalid_target")


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"resource": "https://other.example/mcp"}, "invalid_target"),
        ({"resource": "http://["}, "invalid_target"),
        ({"scope": "market:read admin"}, "invalid_scope"),
        ({"code_challenge": None}, "invalid_request"),
        ({"code_challenge": ""}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
    ],
)
def test_a_bad_request_goes_back_to_the_app(site, app, person, change, error):
    for reply in (app.http.get(app.url(**change)), app.consent(person.key, **change)):
        back = answer_of(reply)
        assert (back["error"], back["state"], back["iss"]) == (error, "s 1&2", site.url)
    assert apps_of(person) == []


@pytest.mark.parametrize(
    "change",
    [
        {"redirect_uri": "https://other.example/callback"},
        {"redirect_uri": f"{REDIRECT}/more"},
        {"redirect_uri": f"{REDIRECT}?more"},
        {"redirect_uri": "http://127.0.0.1.other.example:7777/callback"},
        {"redirect_uri": "http://me@127.0.0.1:1/callback"},
        {"redirect_uri": "javascript:alert(1)"},
        {"client_id": "nobody"},
    ],
)
def test_an_unregistered_redirect_is_never_followed(app, person, change):
    for reply in (app.http.get(app.url(**change)), app.consent(person.key, **change)):
        assert error_of(reply) == (400, "invalid_request")
        assert "location" not in reply.headers
    assert apps_of(person) == []


def test_only_a_loopback_redirect_may_change_its_port(site, person):
    app = App(site, redirect_uris=[REDIRECT, "https://app.example/back", "cursor://mcp/back"])
    for uri in ("http://127.0.0.1:50123/callback", "https://app.example/back", "cursor://mcp/back"):
        assert app.consent(person.key, redirect_uri=uri).headers["location"].startswith(f"{uri}?")
    assert app.consent(person.key, redirect_uri="https://app.example:444/back").status_code == 400


@pytest.mark.parametrize(
    "uri",
    [
        "javascript:alert(1)",
        " JaVa\tScRiPt://x/%0aalert(1)",
        "data:text/html,x",
        "file:///x",
        "http://app.example/back",
        "http://localhost.app.example/back",
        "https://app.example/back#x",
        "https://claude.ai@app.example/back",
    ],
)
def test_an_unsafe_redirect_cannot_be_registered(app, uri):
    reply = app.http.post("/register", json=registration(redirect_uris=[REDIRECT, uri]))
    assert error_of(reply) == (400, "invalid_redirect_uri")


@pytest.mark.parametrize("path", ["/register", "/token", "/revoke", "/v1/auth/session"])
@pytest.mark.parametrize("kind", ["json", "x-www-form-urlencoded"])
def test_rubbish_is_refused_as_such(app, path, kind):
    for body in (b"", b"\xff\0", b"[" * 4000, b"a=&" * 2000, b'{"code":"\\ud800"}', b"x" * 9000):
        reply = app.http.post(path, content=body, headers={"content-type": f"application/{kind}"})
        assert reply.status_code in (400, 401, 413), reply.text


@pytest.mark.parametrize("method", ["client_secret_post", "client_secret_basic"])
def test_an_app_with_a_secret_has_to_show_it_in_either_way(site, person, method):
    app = App(site, token_endpoint_auth_method="client_secret_basic")
    code, right = app.code(person.key), app.registered.pop("client_secret")
    for secret, status in (("", 401), ("wrong", 401), (right, 200)):
        app.http.auth = (app.id, secret) if method.endswith("basic") else None
        sent = secret if method.endswith("post") else None
        assert app.redeem(code, client_secret=sent).status_code == status


def test_nobody_is_approved_without_a_key_or_a_code(app, person):
    tokens = app.sign_in(person.key)
    others = (tokens["access_token"], tokens["refresh_token"], app.code(person.key))
    for credential in ("", "tl_live_0", "AAAA-AAAA-AAAA-AAAA", *others):
        reply = app.consent(credential)
        assert (reply.status_code, "location" in reply.headers) == (401, False)


def test_the_grant_is_what_was_asked_and_ticked_and_held(site, app):
    person = site.user(next(_accounts), ["market:read", "alerts:read", "paper:read"])
    asked, ticked = (
        "market:read alerts:read runs:write",
        ["market:read", "runs:write", "paper:read"],
    )
    assert app.sign_in(person.key, ticked, scope=asked)["scope"] == "market:read"
    assert app.consent(person.key, ["runs:write"]).status_code == 403
    assert app.consent(person.key, []).status_code == 400
    code = sign_in_code(person, scopes=["paper:read"])
    assert app.consent(code, ["market:read"]).status_code == 403
    assert app.sign_in(f" {code.lower().replace('-', ' ')}\n")["scope"] == "paper:read"
    assert app.consent(code).status_code == 401
    assert person.http.post("/v1/auth/codes", json={"scopes": ["runs:write"]}).status_code == 403


def test_only_the_owners_full_key_makes_a_code_for_another_account(site, app, person):
    account = person.http.get("/v1/me").json()["account"]
    tokens = app.sign_in(sign_in_code(site, account=account))
    assert app.user(tokens).http.get("/v1/me").json()["account"] == account
    for user, other in ((person, "owner"), (site.user(scopes=["market:read"]), account)):
        assert user.http.post("/v1/auth/codes", json={"account": other}).status_code == 403
    assert site.http.post("/v1/auth/codes", json={"account": "nobody"}).status_code == 404


def test_an_app_cannot_make_what_would_outlive_it(site, app):
    user = app.user(app.sign_in(site.key))
    for path in ("/v1/keys", "/v1/auth/codes", "/v1/accounts"):
        reply = user.http.post(path, json={"name": "more"})
        assert (reply.status_code, reply.json()["error"]["code"]) == (403, "forbidden")


def test_revoking_a_key_ends_all_that_came_from_it(site, app, person):
    me = person.http.get("/v1/me").json()
    direct, by_code = app.sign_in(person.key), app.sign_in(sign_in_code(person))
    opened = app.http.post("/v1/auth/session", json={"code": sign_in_code(person)}).json()
    session = site.holder_of(opened["token"])
    by_session, unused = app.sign_in(sign_in_code(session)), sign_in_code(person)
    kept = app.sign_in(site.new_key(me["account"]))
    assert all(map(app.works, (direct, by_code, by_session)))
    person.http.delete(f"/v1/keys/{me['connection']}")
    assert not any(map(app.works, (direct, by_code, by_session)))
    assert session.http.get("/v1/me").status_code == app.consent(unused).status_code == 401
    assert app.works(kept)


def test_a_call_under_way_when_its_key_is_revoked_leaves_no_code(site, person):
    caller = site.run(lambda parts: parts[Credentials].authenticate(person.key)).caller
    person.http.delete(f"/v1/keys/{caller.connection}")
    with pytest.raises(TapelineError, match="revoked"):
        site.run(lambda p: p[grants.Grants].new_sign_in_code(caller, caller.account, SCOPES))


def test_apps_are_listed_and_revoked_by_name(site, person):
    app = App(site, client_name="Desk\u202e\n helper")
    tokens = app.sign_in(person.key, ["market:read"])
    (listed,) = apps_of(person)
    assert (listed["name"], listed["redirect_uri"]) == ("Desk helper", REDIRECT)
    assert person.http.delete("/v1/apps/Desk helper").json()["id"] == listed["id"]
    assert not app.works(tokens)
    assert app.works(app.sign_in(person.key))  # It need not register again.


def test_a_code_opens_the_web_page_once(site, app, person):
    sent = {"code": sign_in_code(person)}
    opened = app.http.post("/v1/auth/session", json=sent).json()
    assert app.http.post("/v1/auth/session", json=sent).status_code == 401
    page = site.holder_of(opened["token"])
    assert page.http.get("/v1/keys").status_code == 200
    page.http.delete(f"/v1/apps/{opened['id']}")
    assert page.http.get("/v1/keys").status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.example"},
        {"origin": "https://claude.ai"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
    ],
)
def test_consent_from_another_site_is_refused(app, person, headers):
    reply = app.consent(person.key, headers=headers)
    assert (reply.status_code, apps_of(person)) == (403, [])
    assert "access-control-allow-origin" not in reply.headers


def test_guessing_is_slowed_and_a_good_key_still_signs_in(app, person):
    replies = [app.consent("AAAA") for _ in range(31)]
    assert [reply.status_code for reply in replies] == [401] * 30 + [429]
    assert replies[-1].headers["retry-after"] == "60"
    assert app.redeem("wrong").status_code == 429
    assert app.works(app.sign_in(person.key))
    statuses = [app.http.get(app.url()).status_code for _ in range(120)]
    assert statuses.count(200) == 120 - 32 and statuses[-1] == 429


def test_registrations_are_limited_and_push_out_no_approved_app(
    database_url, serve, clock, monkeypatch
):
    monkeypatch.setattr(registrations, "MOST_UNAPPROVED", 5)
    server = serve()
    app = App(server)
    tokens = app.sign_in(server.key)
    clock.advance(60)
    replies = [app.http.post("/register", json=registration()) for _ in range(21)]
    assert [reply.status_code for reply in replies] == [201] * 20 + [429]
    assert replies[-1].headers["retry-after"] == "60"
    assert rows(server, "oauth_clients") == 6
    assert app.refresh(tokens).status_code == 200
    app.http.get(app.url())
    assert rows(server, "grants") == 1  # Showing the page stores nothing.


def test_an_accounts_grants_are_bounded(database_url, serve, clock, monkeypatch):
    monkeypatch.setattr(grants, "MOST_GRANTS", 2)
    server = serve()
    for _ in range(4):
        statuses = [server.http.post("/v1/auth/codes").status_code for _ in range(3)]
        assert statuses == [200, 200, 409]
        clock.advance(600)
    assert rows(server, "grants") == 4


def test_signing_in_needs_https_or_loopback(site):
    reply = site.http.get("/.well-known/oauth-authorization-server", headers={"host": "192.0.2.1"})
    assert reply.status_code == 403 and "--public-url" in reply.text


@pytest.fixture
def apps_site(tmp_path, monkeypatch):
    """Where an app publishes its metadata document."""
    certificate, key = self_signed(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context, receiver = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Receiver()
    context.load_cert_chain(certificate, key)
    receiver._server.socket = context.wrap_socket(receiver._server.socket, server_side=True)
    receiver.url = receiver.url.replace("http:", "https:")
    with receiver:
        yield receiver


def test_an_app_known_by_its_metadata_document(serve, apps_site):
    server, url = serve(delivery_allow="127.0.0.1"), f"{apps_site.url}/app.json"
    document = json.dumps(registration(client_id=url, client_name="Documented")).encode()
    apps_site.answer = lambda _: (200, {}, document)
    app = App(server, url)
    page = app.http.get(app.url()).text
    assert "Documented" in page and f"published by 127.0.0.1:{apps_site.port}" in page
    assert app.consent(server.key, redirect_uri="https://other.example/").status_code == 400
    tokens = app.sign_in(server.key)
    server.clock.advance(3600)
    assert app.works(app.refresh(tokens).json())
    assert len(apps_site.requests) == 1


def test_a_bad_metadata_document_says_what_is_wrong(serve, apps_site):
    server, url = serve(delivery_allow="127.0.0.1"), f"{apps_site.url}/app.json"
    app = App(server, url)

    def document(**changes):
        return 200, {}, json.dumps(registration(client_id=url) | changes).encode()

    for problem, answer in {
        "its own URL": document(client_id="https://claude.ai/app.json"),
        "javascript:": document(redirect_uris=["javascript:alert(1)"]),
        "public client": document(client_secret="x"),
        "over 8 KB": document(client_name="x" * 9000),
        "HTTP 302": (302, {"location": "/other.json"}, b""),
        "malformed": (200, {}, b"<html>"),
    }.items():
        apps_site.answer = lambda _, answer=answer: answer
        reply = app.consent(server.key)
        assert reply.status_code == 400 and problem in reply.text, reply.text


def test_a_metadata_document_on_a_private_address_is_not_fetched(serve, apps_site):
    app = App(serve(), f"{apps_site.url}/app.json")
    assert "private, loopback or link-local" in app.http.get(app.url()).text
    assert apps_site.requests == []
