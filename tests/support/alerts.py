"""A raw SSE client, and short ways to log a firing and to wait for alerts."""

import asyncio
import json
import socket
import threading
from contextlib import suppress
from http.client import HTTPResponse
from urllib.parse import urlsplit
from uuid import uuid4

from tapeline.alerts.store import ALERTS
from tapeline.alerts.watcher import Watcher
from tapeline.core.caller import OWNER
from tapeline.notify import log
from tapeline.notify.entries import Extras, Notice
from tapeline.store.database import Database
from tests.support.server import eventually


def stream_request(user, path="/mcp", last_id=None):
    url = urlsplit(user.url)
    resume = "" if last_id is None else f"last-event-id: {last_id}\r\n"
    head = f"GET {path} HTTP/1.1\r\nhost: {url.netloc}\r\nauthorization: Bearer {user.key}\r\n"
    return (url.hostname, url.port), f"{head}accept: text/event-stream\r\n{resume}\r\n".encode()


class Stream:
    """GET /mcp, read on a thread of its own unless `paused`."""

    def __init__(self, user, path="/mcp", last_id=None, paused=False):
        address, request = stream_request(user, path, last_id)
        self.socket = socket.create_connection(address)
        self.socket.sendall(request)
        self.reply = HTTPResponse(self.socket)
        self.reply.begin()
        self.lines, self.ids, self.frames = [], [], []
        self._reader = threading.Thread(target=self._read, daemon=True)
        if not paused:
            self.resume()

    def resume(self):
        self._reader.start()

    def _read(self):
        with suppress(Exception):
            for line in self.reply:
                self.lines.append(line)
                name, _, value = line.decode().partition(": ")
                if name == "id":
                    self.ids.append(int(value))
                elif name == "data":
                    self.frames.append(json.loads(value))

    @property
    def has_ended(self):
        return not self._reader.is_alive()

    def params(self, count):
        eventually(lambda: len(self.frames) >= count)
        return [frame["params"] for frame in self.frames]

    def values(self, count):
        return [params["value"] for params in self.params(count)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()


def notice(value, instrument="BINANCE:BTCUSDT", kind="price_above", account=OWNER, **more):
    extras = more.pop("extras", Extras(f"Title {value}", f"Text {value}"))
    key, params = more.pop("key", str(uuid4())), {"value": value, **more.pop("params", {})}
    return Notice(account, key, kind, instrument, params, extras, **more)


def log_notices(server, *notices):
    """Numbers stand for plain notices with that value."""
    notices = [each if isinstance(each, Notice) else notice(each) for each in notices]
    now_ms = server.clock.now_ms()
    server.run(lambda p: p[Database].write(lambda db: log.append(db, notices, now_ms)))


def wait_until_watched(server, *, judged_ms=0):
    """Until every alert is on a working feed, judged up to a time, and all of that is written."""

    async def check(parts):
        watcher = parts[Watcher]
        revision = await parts[Database].read(lambda db: log.count_of(db, ALERTS))
        if not watcher.rosters or any(roster.revision < revision for roster in watcher.rosters):
            return False
        for feed in watcher.feeds.values():
            if feed.health()["state"] not in ("live", "polling") or feed.until_ms < judged_ms:
                return False
        with suppress(TimeoutError):
            async with asyncio.timeout(2):  # A roster that has lost its lease writes no more.
                for roster in list(watcher.rosters):
                    await roster.written()
            return True

    eventually(lambda: server.run(check), 60)


def firings(user, count=0):
    """All that were ever logged, once there are at least `count`."""

    def read():
        rows = user.http.get("/v1/notifications", params={"since": "0"}).json()
        while rows and rows[-1].pop("more", None):
            since = {"since": rows[-1]["notification_id"]}
            rows += user.http.get("/v1/notifications", params=since).json()
        return [rows] if len(rows) >= count else None

    return eventually(read)[0]
