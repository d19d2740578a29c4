"""The SSE stream on GET /mcp."""

import asyncio
from collections.abc import AsyncIterator

from starlette.responses import StreamingResponse

from tapeline.core.caller import Caller
from tapeline.core.parts import Parts
from tapeline.server.request import Request

KEEPALIVE_S = 30


async def notification_stream(parts: Parts, request: Request, caller: Caller) -> None:
    async def frames() -> AsyncIterator[bytes]:
        while True:
            yield b": keepalive\n\n"
            await asyncio.sleep(KEEPALIVE_S)

    headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
    response = StreamingResponse(frames(), headers=headers, media_type="text/event-stream")
    response.raw_headers += request.reply_headers
    await response(request.scope, request.receive, request.send)
