"""An app that signs in over plain HTTP, step by step, so that a test can get one step wrong.

token = App(server).sign_in(server.key)["access_token"]
"""

import secrets
from base64 import urlsafe_b64encode
from hashlib import sha256
from urllib.parse import parse_qsl, urlencode, urlsplit

from tapeline.core.caller import SCOPES

REDIRECT = "http://127.0.0.1:7777/callback"


def registration(**metadata):
    usual = {"client_name": "Test app", "token_endpoint_auth_method": "none"}
    return usual | {"redirect_uris": [REDIRECT]} | metadata


def answer_of(redirect):
    """What the browser would take back to the app."""
    return dict(parse_qsl(urlsplit(redirect.headers["location"]).query))


def _given(values):
    return {name: value for name, value in values.items() if value is not None}


class App:
    def __init__(self, server, client_id=None, **metadata):
        self.server, self.http = server, server.holder_of(None).http
        self.registered = {"client_id": client_id}
        if client_id is None:
            reply = self.http.post("/register", json=registration(**metadata))
            assert reply.status_code == 201, reply.text
            self.registered = reply.json()
        self.id, self.verifier = self.registered["client_id"], secrets.token_urlsafe(48)

    def url(self, **changes):
        challenge = urlsafe_b64encode(sha256(self.verifier.encode()).digest()).rstrip(b"=")
        usual = {
            "response_type": "code",
            "client_id": self.id,
            "redirect_uri": REDIRECT,
            "code_challenge": challenge,
            "code_challenge_method": "S256",
            "state": "s 1&2",
        }
        return f"{self.server.url}/authorize?{urlencode(_given(usual | changes))}"

    def consent(self, credential, ticked=SCOPES, headers=None, **changes):
        form = {"credential": credential, "scope": list(ticked), "decision": "allow"}
        return self.http.post(self.url(**changes), data=form, headers=headers)

    def code(self, credential, ticked=SCOPES, **changes):
        reply = self.consent(credential, ticked, **changes)
        assert reply.status_code == 303, reply.text
        return answer_of(reply)["code"]

    def post(self, path, **form):
        usual = {"client_id": self.id, "client_secret": self.registered.get("client_secret")}
        return self.http.post(path, data=_given(usual | form))

    def redeem(self, code, **changes):
        usual = {"code": code, "code_verifier": self.verifier, "redirect_uri": REDIRECT}
        return self.post("/token", grant_type="authorization_code", **usual | changes)

    def refresh(self, tokens, **changes):
        token = tokens["refresh_token"]
        return self.post("/token", grant_type="refresh_token", refresh_token=token, **changes)

    def sign_in(self, credential, ticked=SCOPES, **changes):
        reply = self.redeem(self.code(credential, ticked, **changes))
        assert reply.status_code == 200, reply.text
        return reply.json()

    def user(self, tokens):
        return self.server.holder_of(tokens["access_token"])

    def works(self, tokens, path="/mcp"):
        return self.user(tokens).rpc("tools/list", path=path).status_code == 200
