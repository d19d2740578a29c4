"""The SSE stream on GET /mcp."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from starlette.requests import ClientDisconnect

from tapeline.access.credentials import Credentials
from tapeline.access.places import Places
from tapeline.core.caller import Caller
from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.notify.hub import Hub, Listener, Revoked
from tapeline.server.request import Request

KEEPALIVE_S = 30
UNREAD_S = 60
"""A stream that takes nothing for this long is closed, and its offline queue takes over."""
_KEEPALIVE = b": keepalive\n\n"
_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


@asynccontextmanager
async def while_connected(request: Request) -> AsyncIterator[None]:
    """Ends its block with ClientDisconnect when the client leaves. Read the body first."""
    task = asyncio.current_task()
    assert task is not None

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        task.cancel()

    watcher = asyncio.create_task(watch())
    try:
        yield
    except asyncio.CancelledError:
        if watcher.done() and not task.uncancel():
            raise ClientDisconnect from None
        raise
    finally:
        watcher.cancel()


@asynccontextmanager
async def listening(
    parts: Parts, caller: Caller, *, is_stream: bool, last_seen: int | None = None
) -> AsyncIterator[Listener]:
    """A place among the plan's streams, held until the credential is revoked at the latest."""
    credentials = parts[Credentials]
    async with (
        parts[Places].hold(caller, "streams"),
        parts[Hub].listening(
            caller, lambda: credentials.is_current(caller), is_stream=is_stream, last_seen=last_seen
        ) as listener,
    ):
        with suppress(Revoked):
            yield listener


async def notification_stream(parts: Parts, request: Request, caller: Caller) -> None:
    last_id = request.header(b"last-event-id").strip()
    last_seen = int(last_id) if last_id.isdecimal() and len(last_id) < 19 else None
    async with listening(parts, caller, is_stream=True, last_seen=last_seen) as listener:
        headers = [*_HEADERS, *request.reply_headers]
        await request.send({"type": "http.response.start", "status": 200, "headers": headers})
        # Whatever ends it, shutdown included, the client reconnects and its queue is drained.
        with suppress(Revoked, TapelineError, asyncio.CancelledError):
            try:
                async with while_connected(request):
                    await _push(parts[Hub], listener, request)
            except TimeoutError:
                return
    await request.send({"type": "http.response.body", "body": b""})


async def _push(hub: Hub, listener: Listener, request: Request) -> None:
    loop = asyncio.get_running_loop()

    async def write(body: bytes) -> None:
        async with asyncio.timeout(UNREAD_S):
            await request.send({"type": "http.response.body", "body": body, "more_body": True})

    while True:
        await write(_KEEPALIVE)
        due_s = loop.time() + KEEPALIVE_S
        alarm = loop.call_at(due_s + 0.01, listener.bell.set)
        try:
            while loop.time() < due_s:
                if entries := await hub.next(listener):
                    frames = (b"id: %d\ndata: %b\n\n" % (e.seq, e.frame()) for e in entries)
                    await write(b"".join(frames))
                    # A write to a client that has left is silent: let the watcher tell first.
                    await asyncio.sleep(0)
                    hub.sent(listener, entries[-1].seq)
        finally:
            alarm.cancel()
