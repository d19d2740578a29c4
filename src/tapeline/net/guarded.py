"""Requests to URLs that callers give. No message holds more of a URL than its host."""

import asyncio
from collections.abc import Mapping
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import TYPE_CHECKING, Any

from tapeline import __version__
from tapeline.core.errors import TapelineError
from tapeline.net.guard import AddressGuard
from tapeline.net.transports import Reply

if TYPE_CHECKING:
    import httpx2

MAX_REPLY_BYTES = 64 * 1024
TIMEOUT_S = 10
_CONNECT_S = 4


def parse_url(url: str) -> "httpx2.URL":
    import httpx2

    try:
        parsed = httpx2.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and 0 < (parsed.port or 1) < 2**16:
            return parsed
    except (httpx2.InvalidURL, ValueError):
        pass
    raise TapelineError("invalid_parameter", "That is not an http:// or https:// URL.")


class GuardedClient:
    """Connects to the very address that it checked, and follows no redirect."""

    def __init__(self, guard: AddressGuard) -> None:
        self._guard = guard
        self._http: httpx2.AsyncClient | None = None
        self._opening = asyncio.Lock()

    async def check(self, url: str) -> None:
        """Raise what `send` would before it connects."""
        await self._guard.addresses(parse_url(url).raw_host.decode())

    async def send(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        max_bytes: int = MAX_REPLY_BYTES,
        timeout_s: float = TIMEOUT_S,
        **body: Any,
    ) -> Reply:
        """Any status is a reply, cut at `max_bytes`. `body` is httpx's: content, json, files."""
        import httpx2

        parsed, http = parse_url(url), await self._client()
        host = parsed.raw_host.decode()
        # Not compressed, so that the limit on what is read is a limit on memory.
        sent = {**(headers or {}), "Host": parsed.netloc.decode(), "Accept-Encoding": "identity"}
        request = {"headers": sent, "extensions": {"sni_hostname": host}, **body}
        why = "could not be reached"
        try:
            async with asyncio.timeout(timeout_s):
                for address in await self._guard.addresses(host):
                    pinned = parsed.copy_with(host=str(address))
                    try:
                        async with http.stream(method, pinned, **request) as response:
                            return await _read(response, max_bytes)
                    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                        if "CERTIFICATE_VERIFY_FAILED" in str(error):
                            why = "has a certificate that is not trusted"
        except TimeoutError:
            message = f"{host} did not answer within {timeout_s:g} s."
            raise TapelineError("upstream_timeout", message) from None
        except httpx2.HTTPError:
            why = "broke off its answer"
        raise TapelineError("service_unavailable", f"{host} {why}.")

    async def aclose(self) -> None:
        if self._http is not None:
            await self._http.aclose()

    async def _client(self) -> "httpx2.AsyncClient":
        async with self._opening:
            if self._http is None:
                self._http = await asyncio.to_thread(_open)
            return self._http


def _open() -> "httpx2.AsyncClient":
    import httpx2

    return httpx2.AsyncClient(
        headers={"User-Agent": f"tapeline/{__version__}"},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
        timeout=httpx2.Timeout(None, connect=_CONNECT_S),
        # Given a transport, httpx uses no proxy, which would look the name up again. None is kept
        # alive: the pool goes by address, and would lend one name's TLS session to another.
        transport=httpx2.AsyncHTTPTransport(
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        ),
    )


async def _read(response: "httpx2.Response", max_bytes: int) -> Reply:
    content = bytearray()
    async for chunk in response.aiter_raw():
        content += chunk
        if len(content) >= max_bytes:
            break
    return Reply(response.status_code, response.headers, bytes(content[:max_bytes]))
