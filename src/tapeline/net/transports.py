"""The two HTTP clients behind `Upstream`. Making one imports its library: do that in a thread.

Neither sets a deadline or follows a redirect, which would leave the relay.
"""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from tapeline import __version__

MAX_REPLY_BYTES = 64 * 2**20
USER_AGENT = f"tapeline/{__version__}"


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """With names in lower case."""
    content: bytes

    @property
    def text(self) -> str:
        return self.content.decode("utf-8-sig", "replace")


class Unreachable(Exception):
    pass


class CutShort(Exception):
    pass


class TooLong(Exception):
    pass


class Transport(Protocol):
    def __init__(self, *, use_proxies: bool) -> None: ...

    async def send(self, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        """GET, or POST if there is a body."""

    async def aclose(self) -> None: ...


class Plain:
    def __init__(self, *, use_proxies: bool) -> None:
        import httpx2

        agent = {"User-Agent": USER_AGENT}
        self._client = httpx2.AsyncClient(headers=agent, timeout=None, trust_env=use_proxies)

    async def send(self, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        import httpx2

        method = "GET" if body is None else "POST"
        content, response = bytearray(), None
        try:
            async with self._client.stream(method, url, content=body, headers=headers) as response:
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise TooLong
        except httpx2.HTTPError as error:
            raise Unreachable if response is None else CutShort from error
        return Reply(response.status_code, dict(response.headers), bytes(content))

    async def aclose(self) -> None:
        await self._client.aclose()


class Browser:
    """Connects as Chrome does, like yfinance, since Yahoo throttles other clients at once."""

    def __init__(self, *, use_proxies: bool) -> None:
        from curl_cffi import AsyncSession, CurlOpt, Response

        self._session: AsyncSession[Response] = AsyncSession(
            impersonate="chrome",
            timeout=0,
            allow_redirects=False,
            curl_options={} if use_proxies else {CurlOpt.NOPROXY: "*"},
        )

    async def send(self, url: str, body: bytes | None, headers: Mapping[str, str]) -> Reply:
        from curl_cffi import CurlError
        from curl_cffi.curl import CURL_WRITEFUNC_ERROR

        content = bytearray()

        def receive(chunk: bytes) -> int:
            content.extend(chunk)
            return len(chunk) if len(content) <= MAX_REPLY_BYTES else CURL_WRITEFUNC_ERROR

        try:
            response = await self._session.request(
                "GET" if body is None else "POST",
                url,
                content=body,
                headers=dict(headers),
                content_callback=receive,
            )
        except CurlError as error:
            if len(content) > MAX_REPLY_BYTES:
                raise TooLong from None
            raise CutShort if content else Unreachable from error
        said = {name.lower(): value or "" for name, value in response.headers.items()}
        return Reply(response.status_code, said, bytes(content))

    async def aclose(self) -> None:
        await self._session.close()
