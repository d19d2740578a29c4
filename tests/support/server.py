"""The real server on a loopback port, on a thread of its own, and callers for it.

answer = server.call("get_market_data", symbol="BTCUSDT", klines=3)
message = server.refusal("get_market_data", symbol="NOPE", klines=3)
reply = server.http.get("/v1/klines", params={"symbol": "BTCUSDT"})
other = server.user("bob", scopes=["market:read"])  # Has the same three.
"""

import asyncio
import json
import threading
import time
from contextlib import ExitStack, asynccontextmanager
from functools import cached_property

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tapeline import app
from tapeline.access.keys import Keys
from tapeline.core.caller import OWNER, SCOPES
from tapeline.core.settings import load_settings
from tapeline.server.http import http_server, listen

ACCEPT_BOTH = "application/json, text/event-stream"


def eventually(check, seconds=20):
    """The first true value of `check()`."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.01)
    return value


def http_client(kind=httpx2.Client, key=None, **options):
    headers = {"authorization": f"Bearer {key}"} if key else {}
    # Loopback has no TLS, and loading the certificates would be most of a short test.
    return kind(headers=headers, timeout=60, verify=False, trust_env=False, **options)


class User:
    """One credential's view of a server at `url`."""

    def __init__(self, url, key):
        self.url, self.key = url, key
        self._open = ExitStack()

    @cached_property
    def http(self):
        return self._open.enter_context(http_client(key=self.key, base_url=self.url))

    @asynccontextmanager
    async def client(self, path="/mcp", **options):
        """The official MCP client. `mode="legacy"` makes it use the 2025 handshake."""
        async with (
            http_client(httpx2.AsyncClient, self.key) as http,
            Client(streamable_http_client(self.url + path, http_client=http), **options) as client,
        ):
            yield client

    def result(self, tool, /, **arguments):
        """A tool's whole result, through the official client."""
        portal, client = self._connected
        return portal.call(client.call_tool, tool, arguments)

    def call(self, tool, /, **arguments):
        """A tool's text, parsed if it is JSON."""
        result = self.result(tool, **arguments)
        text = next(item.text for item in result.content if item.type == "text")
        assert not result.is_error, text
        return json.loads(text) if text.startswith(("{", "[")) else text

    def refusal(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert result.is_error, result.content
        return result.content[0].text

    def rpc(self, method, params=None, *, path="/mcp", headers=None):
        """The HTTP reply to one raw JSON-RPC request."""
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
        return self.http.post(path, json=message, headers={"accept": ACCEPT_BOTH} | (headers or {}))

    def disconnect(self):
        self._open.close()
        for name in ("http", "_connected"):
            vars(self).pop(name, None)

    @cached_property
    def _connected(self):
        portal = self._open.enter_context(start_blocking_portal())
        return portal, self._open.enter_context(portal.wrap_async_context_manager(self.client()))


class Server(User):
    """The server, and its owner. It never reaches an upstream but through a relay."""

    def __init__(self, clock=None, **settings):
        settings = {"port": 0, "offline": "upstream_relay" not in settings} | settings
        self.clock, self.settings, self._users = clock, load_settings(**settings), []
        if url := settings.get("database_url"):  # Which a demo would otherwise not use.
            self.settings = self.settings.model_copy(update={"database_url": url})
        self._thread = None
        super().__init__(None, None)

    def __enter__(self):
        self.start()
        self.key = self.new_key()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        listener = listen(self.settings)
        port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self.settings = self.settings.model_copy(update={"port": port})
        self.parts = app.build(self.settings, self.clock)
        self._uvicorn = http_server(self.parts)

        async def serve():
            self._loop = asyncio.get_running_loop()
            await self._uvicorn.serve([listener])

        def run():
            with asyncio.Runner(loop_factory=self._uvicorn.config.get_loop_factory()) as runner:
                runner.run(serve())

        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()
        eventually(lambda: self._uvicorn.started or not self._thread.is_alive())
        assert self._uvicorn.started

    def stop(self):
        for user in (self, *self._users):
            user.disconnect()
        self._uvicorn.should_exit = True
        self._thread.join()

    def restart(self):
        """On the same port and the same data."""
        self.stop()
        self.start()

    def run(self, work):
        """Await `work(parts)` on the server's loop."""

        async def on_loop():
            return await work(self.parts)

        return asyncio.run_coroutine_threadsafe(on_loop(), self._loop).result(120)

    def new_key(self, account=OWNER, scopes=SCOPES):
        return self.run(lambda parts: parts[Keys].create(account, "test", scopes))["key"]

    def user(self, account=OWNER, scopes=SCOPES):
        """A caller with a new key. The account is made if it is new."""
        return self.holder_of(self.new_key(account, scopes))

    def holder_of(self, key):
        self._users.append(User(self.url, key))
        return self._users[-1]
