"""The nginx configuration of docs/remote.md, with TLS, in front of a real server."""

import re
import socket
from pathlib import Path

import httpx2
import pytest

from tests.support.nginx import nginx
from tests.support.oauth import App
from tests.support.server import User, http_client
from tests.support.tls import self_signed

GUIDE = (Path(__file__).parents[2] / "docs/remote.md").read_text("utf-8")


class Outside(User):
    """The server as it is seen through the proxy."""

    def holder_of(self, key):
        user = User(self.url, key)
        self._open.callback(user.disconnect)
        return user


@pytest.fixture
def outside(serve, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"https://localhost:{port}"
    server = serve(demo=True, public_url=f"https://LocalHost:{port}/", trusted_proxies="127.0.0.1")
    self_signed(tmp_path)
    site = re.search(r"```nginx\n(.*?)```", GUIDE, re.DOTALL)[1]
    site = site.replace("listen 443", f"listen 127.0.0.1:{port}")
    site = site.replace("/etc/ssl/markets", str(tmp_path))
    site = site.replace("http://127.0.0.1:9315", server.url)
    with nginx(site, port, tmp_path):
        seen = Outside(url, server.key)
        yield seen
        seen.disconnect()


def test_an_app_signs_in_calls_and_listens(outside):
    metadata = outside.http.get("/.well-known/oauth-protected-resource/mcp").json()
    assert metadata["resource"] == f"{outside.url}/mcp"
    app = App(outside)
    code = app.code(outside.key, headers={"origin": outside.url}, resource=metadata["resource"])
    user = app.user(app.redeem(code).json())
    assert len(user.call("get_market_data", symbol="BTCUSDT", klines=2)["data"]["klines@1h"]) == 2
    with user.http.stream("GET", "/mcp") as stream:
        assert next(stream.iter_raw())


def test_callers_are_told_apart_and_cannot_choose_their_address(outside):
    def guesses(address, count):
        transport = httpx2.HTTPTransport(local_address=address, verify=False)
        with http_client(key="wrong", transport=transport) as http:
            url = outside.url.replace("localhost", "127.0.0.1")
            forged = [{"x-forwarded-for": f"192.0.2.{number}"} for number in range(count)]
            return [http.get(f"{url}/v1/me", headers=sent).status_code for sent in forged]

    assert guesses("127.0.0.2", 31) == [401] * 30 + [429]
    assert guesses("127.0.0.3", 1) == [401]
