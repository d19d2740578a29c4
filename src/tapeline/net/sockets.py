"""A WebSocket to an upstream. However it ends, it raises an `UpstreamError` that says why."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import msgspec

from tapeline.core.errors import UpstreamError
from tapeline.net import failures
from tapeline.net.transports import USER_AGENT

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

MAX_FRAME_BYTES = 8 * 2**20


class Socket:
    """Iterate over it for its frames, as bytes."""

    def __init__(self, connection: "ClientConnection") -> None:
        self._connection = connection

    def __aiter__(self) -> "Socket":
        return self

    async def __anext__(self) -> bytes:
        return await self._connection.recv(decode=False)

    async def send(self, message: Any) -> None:
        """Text goes as it is, anything else as JSON."""
        frame = message if isinstance(message, str) else msgspec.json.encode(message)
        await self._connection.send(frame, text=True)


@asynccontextmanager
async def opened(
    name: str, url: str, *, timeout_s: float, ping_s: float | None, use_proxies: bool
) -> AsyncIterator[Socket]:
    """With `ping_s`, it pings that often, and ends when a ping goes unanswered for as long."""
    from websockets import exceptions
    from websockets.asyncio.client import connect

    class Direct(connect):
        def process_redirect(self, exc: Exception) -> Exception:
            return exc  # A redirect would leave the relay.

    try:
        connection = await Direct(
            url,
            proxy=use_proxies or None,
            user_agent_header=USER_AGENT,
            open_timeout=timeout_s,
            ping_interval=ping_s,
            ping_timeout=ping_s,
            close_timeout=0,
            max_size=MAX_FRAME_BYTES,
        )
    except exceptions.InvalidStatus as error:
        raise _refusal(name, error.response.status_code, error.response.body) from None
    except TimeoutError:
        raise failures.timed_out(name, timeout_s) from None
    except (OSError, EOFError, exceptions.WebSocketException) as error:
        raise failures.unavailable(name, "could not be reached") from error
    try:
        yield Socket(connection)
    except exceptions.ConnectionClosed as error:
        is_silent = error.sent is not None and "ping timeout" in error.sent.reason
        raise failures.unavailable(name, "went silent" if is_silent else "was closed") from None
    finally:
        connection.transport.abort()


def _refusal(name: str, status: int, body: bytes | bytearray) -> UpstreamError:
    if failures.is_geo_block(status, bytes(body)):
        return failures.restricted(name)
    if status in (418, 429):
        return failures.rate_limited(name, failures.USUAL_PAUSE_S)
    return failures.unavailable(name, f"answered HTTP {status}")
