"""The one place where requests to upstreams leave the process."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlencode

import msgspec
from aiolimiter import AsyncLimiter

from tapeline.core.clock import Clock
from tapeline.core.errors import UpstreamError
from tapeline.core.settings import Settings
from tapeline.net import failures, sockets
from tapeline.net.transports import CutShort, Plain, Reply, TooLong, Transport, Unreachable

MAX_QUEUE_S = 60
MAX_IN_FLIGHT = 24

_SECURE_URL = re.compile(r"(https|wss)://(.*)", re.DOTALL)


class Rate(NamedTuple):
    """Any `t` seconds see at most `burst + t * per_second` of weight."""

    burst: float
    per_second: float


class SharedCount(Protocol):
    """Counts the requests of every process, since a host sees them as one caller."""

    async def reserve(
        self, name: str, cost_s: float, burst_s: float, longest_s: float
    ) -> tuple[float, int]:
        """The seconds until a request's turn, and until when the host has asked for a pause."""

    async def pause(self, name: str, until_ms: int) -> None: ...


class Limit:
    """One rate limit. This process's requests queue here, then take a turn among all processes'."""

    def __init__(self, name: str, rate: Rate, shared: SharedCount | None) -> None:
        self._name, self._rate, self._shared = name, rate, shared
        self._own = AsyncLimiter(rate.burst, rate.burst / rate.per_second)

    async def spend(self, weight: float = 1) -> int:
        """Wait for a turn. Returns until when another process was asked to pause."""
        burst, per_second = self._rate
        await self._own.acquire(weight := min(weight, burst))
        if not self._shared:
            return 0
        wait_s, paused_until_ms = await self._shared.reserve(
            self._name, weight / per_second, burst / per_second, MAX_QUEUE_S
        )
        if wait_s > MAX_QUEUE_S:
            raise failures.rate_limited(self._name, MAX_QUEUE_S)
        await asyncio.sleep(wait_s)
        return paused_until_ms


class Network:
    def __init__(self, settings: Settings, clock: Clock, shared: SharedCount | None = None) -> None:
        self.clock, self.shared = clock, shared
        self._telling: set[asyncio.Task[None]] = set()
        self.offline = settings.offline
        self.timeout_s = settings.upstream_timeout_s
        self._relay = (settings.upstream_relay or "").rstrip("/")
        self.use_proxies = not self._relay
        self._upstreams: dict[str, Upstream] = {}
        self._transports: dict[type[Transport], Transport] = {}
        self._opening = asyncio.Lock()

    def upstream(self, name: str, rate: Rate, transport: type[Transport] = Plain) -> "Upstream":
        """The client for one host. Callers that give the same name share its limit and pauses."""
        if name not in self._upstreams:
            self._upstreams[name] = Upstream(self, name, rate, transport)
        return self._upstreams[name]

    def route(self, url: str) -> str:
        """Where an `https://` or `wss://` address is reached: itself, or through the relay."""
        match = _SECURE_URL.fullmatch(url)
        if not self._relay or not match:
            return url
        relay = self._relay if match[1] == "https" else "ws" + self._relay.removeprefix("http")
        return f"{relay}/{match[2]}"

    async def transport(self, kind: type[Transport]) -> Transport:
        async with self._opening:
            if kind not in self._transports:
                self._transports[kind] = await asyncio.to_thread(kind, use_proxies=self.use_proxies)
        return self._transports[kind]

    def share_pause(self, name: str, until_ms: int) -> None:
        if self.shared:
            self._telling.add(task := asyncio.create_task(self.shared.pause(name, until_ms)))
            task.add_done_callback(self._telling.discard)

    async def aclose(self) -> None:
        await asyncio.gather(*self._telling)
        for transport in self._transports.values():
            await transport.aclose()


class Upstream:
    """Requests to one host. Every failure is an `UpstreamError` that names it."""

    def __init__(self, network: Network, name: str, rate: Rate, transport: type[Transport]) -> None:
        self.name = name
        self.clock_ahead_ms = 0
        """How far our clock is ahead of the host's, at the least."""
        self._network = network
        self._transport = transport
        self._limit = Limit(name, rate, network.shared)
        self._in_flight = asyncio.Semaphore(MAX_IN_FLIGHT)
        self._paused_until_ms = 0
        self._restricted_until_ms = 0

    async def json(self, url: str, **request: Any) -> Any:
        """The decoded body of a successful reply. It takes the arguments of `send`."""
        return self.decoded(self.successful(await self.send(url, **request)))

    async def text(self, url: str, **request: Any) -> str:
        reply = self.successful(await self.send(url, **request))
        if failures.is_web_page(reply.content):
            raise failures.invalid(self.name, "a web page instead of data")
        return reply.text

    async def send(
        self,
        url: str,
        *,
        params: Mapping[str, Any] | None = None,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        weight: float = 1,
    ) -> Reply:
        """GET, or POST a body as JSON. Statuses that mean the same at every host are raised."""
        if body is not None:
            headers = {"Content-Type": "application/json", **(headers or {})}
            body = body.encode() if isinstance(body, str) else msgspec.json.encode(body)
        if params:
            url = f"{url}?{urlencode(params)}"
        self.check_open()
        await self._spend(weight)
        async with self._in_flight:
            self.check_open()  # A request ahead in the queue may have been refused.
            sent_ms = self._network.clock.now_ms()
            reply = await self._exchange(self._network.route(url), body, headers or {})
            if dated := parsedate_tz(reply.headers.get("date")):  # It counts whole seconds.
                self.clock_ahead_ms = max(0, sent_ms - (mktime_tz(dated) + 1) * 1000)
            self._check_status(reply)
        return reply

    def socket(
        self, url: str, *, ping_s: float | None = 20
    ) -> AbstractAsyncContextManager[sockets.Socket]:
        """A stream is a host of its own: its refusals do not stop requests, nor theirs it."""
        network = self._network
        if network.offline:
            raise failures.offline(self.name)
        return sockets.opened(
            f"{self.name}'s stream",
            network.route(url),
            timeout_s=network.timeout_s,
            ping_s=ping_s,
            use_proxies=network.use_proxies,
        )

    def limit(self, what: str, rate: Rate) -> Limit:
        """A further limit of this host, on some of its routes."""
        return Limit(f"{self.name}'s {what}", rate, self._network.shared)

    def check_open(self) -> None:
        """Raise if no connection may be made now."""
        if self._network.offline:
            raise failures.offline(self.name)
        now_ms = self._network.clock.now_ms()
        if now_ms < self._restricted_until_ms:
            raise failures.restricted(self.name)
        if now_ms < self._paused_until_ms:
            raise failures.rate_limited(self.name, (self._paused_until_ms - now_ms) / 1000)

    def pause(self, seconds: float = failures.USUAL_PAUSE_S) -> UpstreamError:
        """Send nothing for a while, because the host asked. Returns the error to raise."""
        until_ms = self._network.clock.now_ms() + round(seconds * 1000)
        self._paused_until_ms = max(self._paused_until_ms, until_ms)
        self._network.share_pause(self.name, until_ms)
        return failures.rate_limited(self.name, seconds)

    def restrict(self) -> UpstreamError:
        """Stop asking a host that refuses this country. Returns the error to raise."""
        self._restricted_until_ms = self._network.clock.now_ms() + failures.RESTRICTED_MS
        return failures.restricted(self.name)

    def successful(self, reply: Reply) -> Reply:
        if not 200 <= reply.status < 300:
            raise failures.refused(self.name, reply.status, reply.content)
        return reply

    def decoded(self, reply: Reply) -> Any:
        try:
            return msgspec.json.decode(reply.content)
        except (ValueError, RecursionError):
            page = failures.is_web_page(reply.content)
            what = "a web page instead of data" if page else "a reply that is not whole JSON"
            raise failures.invalid(self.name, what) from None

    async def _spend(self, weight: float) -> None:
        try:
            async with asyncio.timeout(MAX_QUEUE_S):
                paused_until_ms = await self._limit.spend(weight)
        except TimeoutError:
            raise failures.rate_limited(self.name, MAX_QUEUE_S) from None
        self._paused_until_ms = max(self._paused_until_ms, paused_until_ms)

    async def _exchange(self, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        transport = await self._network.transport(self._transport)
        try:
            async with asyncio.timeout(self._network.timeout_s):
                return await transport.send(url, body, headers)
        except TimeoutError:
            raise failures.timed_out(self.name, self._network.timeout_s) from None
        except TooLong:
            raise failures.invalid(self.name, "a reply that is too long") from None
        except CutShort:
            raise failures.invalid(self.name, "a reply that was cut short") from None
        except Unreachable as error:
            raise failures.unavailable(self.name, "could not be reached") from error

    def _check_status(self, reply: Reply) -> None:
        if reply.status in (418, 429):
            raise self.pause(failures.asked_pause_s(reply.headers))
        if failures.is_geo_block(reply.status, reply.content):
            raise self.restrict()
        if reply.status >= 500:
            raise failures.unavailable(self.name, f"answered HTTP {reply.status}")
