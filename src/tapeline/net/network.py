"""The one place where requests to upstreams leave the process."""

import asyncio
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from aiolimiter import AsyncLimiter

from tapeline import __version__
from tapeline.core.clock import Clock
from tapeline.core.errors import UpstreamError
from tapeline.core.settings import Settings
from tapeline.net import failures

if TYPE_CHECKING:
    import httpx2

MAX_REPLY_BYTES = 64 * 2**20
MAX_QUEUE_S = 60
MAX_IN_FLIGHT = 8

_SECURE_URL = re.compile(r"(https|wss)://(.*)", re.DOTALL)


class Rate(NamedTuple):
    """Any `t` seconds see at most `burst + t * per_second` of weight."""

    burst: float
    per_second: float


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes

    @property
    def text(self) -> str:
        return self.content.decode("utf-8-sig", "replace")


class Network:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self.clock = clock
        self.offline = settings.offline
        self.timeout_s = settings.upstream_timeout_s
        self._relay = (settings.upstream_relay or "").rstrip("/")
        self._upstreams: dict[str, Upstream] = {}
        self._http: httpx2.AsyncClient | None = None
        self._opening = asyncio.Lock()

    def upstream(self, name: str, rate: Rate) -> "Upstream":
        """The client for one host. Callers that give the same name share its limit and pauses."""
        if name not in self._upstreams:
            self._upstreams[name] = Upstream(self, name, rate)
        return self._upstreams[name]

    def route(self, url: str) -> str:
        """Where an `https://` or `wss://` address is reached: itself, or through the relay."""
        match = _SECURE_URL.fullmatch(url)
        if not self._relay or not match:
            return url
        relay = self._relay if match[1] == "https" else "ws" + self._relay.removeprefix("http")
        return f"{relay}/{match[2]}"

    async def http(self) -> "httpx2.AsyncClient":
        async with self._opening:
            if self._http is None:
                self._http = await asyncio.to_thread(self._open)
            return self._http

    def _open(self) -> "httpx2.AsyncClient":
        import httpx2

        return httpx2.AsyncClient(
            headers={"User-Agent": f"tapeline/{__version__}"},
            timeout=None,  # Upstream sets one deadline for the whole exchange.
            trust_env=not self._relay,
        )

    async def aclose(self) -> None:
        if self._http is not None:
            await self._http.aclose()


class Upstream:
    """Requests to one host. Every failure is an `UpstreamError` that names it."""

    def __init__(self, network: Network, name: str, rate: Rate) -> None:
        self.name = name
        self._network = network
        self._limiter = AsyncLimiter(rate.burst, rate.burst / rate.per_second)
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
            body = body if isinstance(body, str) else msgspec.json.encode(body)
        self.check_open()
        await self._spend(weight)
        async with self._in_flight:
            self.check_open()  # A request ahead in the queue may have been refused.
            reply = await self._exchange(self._network.route(url), params, body, headers)
            self._check_status(reply)
        return reply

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
                await self._limiter.acquire(min(weight, self._limiter.max_rate))
        except TimeoutError:
            raise failures.rate_limited(self.name, MAX_QUEUE_S) from None

    async def _exchange(
        self,
        url: str,
        params: Mapping[str, Any] | None,
        body: str | bytes | None,
        headers: Mapping[str, str] | None,
    ) -> Reply:
        http = await self._network.http()
        import httpx2

        method = "GET" if body is None else "POST"
        content = bytearray()
        try:
            async with (
                asyncio.timeout(self._network.timeout_s),
                http.stream(method, url, params=params, content=body, headers=headers) as response,
            ):
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise failures.invalid(self.name, f"over {MAX_REPLY_BYTES >> 20} MB")
        except TimeoutError:
            raise failures.timed_out(self.name, self._network.timeout_s) from None
        except httpx2.HTTPError as error:
            if content or isinstance(error, httpx2.DecodingError):
                raise failures.invalid(self.name, "a reply that was cut short") from None
            raise failures.unavailable(self.name, "could not be reached") from error
        return Reply(response.status_code, response.headers, bytes(content))

    def _check_status(self, reply: Reply) -> None:
        if reply.status in (418, 429):
            raise self.pause(failures.asked_pause_s(reply.headers))
        if failures.is_geo_block(reply.status, reply.content):
            raise self.restrict()
        if reply.status >= 500:
            raise failures.unavailable(self.name, f"answered HTTP {reply.status}")
