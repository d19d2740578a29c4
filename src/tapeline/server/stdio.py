"""MCP over standard input and output, as the local owner."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

import mcp_types as types
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from tapeline import app
from tapeline.alerts.watcher import Watcher
from tapeline.core.caller import LOCAL_OWNER
from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.notify.hub import Hub
from tapeline.server.dialects import VERSIONED
from tapeline.server.protocol import Client, Context, Protocol
from tapeline.store.database import Database

log = logging.getLogger(__name__)


async def serve_stdio(parts: Parts, toolsets: frozenset[str]) -> None:
    client, changes = Client(LOCAL_OWNER, VERSIONED, toolsets), parts[Database].changes
    is_ready = asyncio.Event()
    parts[Watcher].role = "client"

    def client_of(_context: Context) -> Client:
        changes.check()
        is_ready.set()  # A client of the 2026 revision has no handshake.
        return client

    async def on_initialized(_context: Context, _params: object) -> None:
        is_ready.set()

    server = Protocol(parts, client_of).server
    server.add_notification_handler(
        "notifications/initialized", types.NotificationParams, on_initialized
    )
    # The SDK points standard output at standard error meanwhile, so no library can print to it.
    async with stdio_server() as (incoming, outgoing), app.running(parts):
        pushing = asyncio.create_task(_push(parts[Hub], is_ready, outgoing.send))
        try:
            await server.run(incoming, outgoing, server.create_initialization_options())
        finally:
            pushing.cancel()
            await asyncio.gather(pushing, return_exceptions=True)


async def _push(
    hub: Hub, is_ready: asyncio.Event, send: Callable[[SessionMessage], Awaitable[None]]
) -> None:
    await is_ready.wait()
    while True:
        try:
            async with hub.listening(LOCAL_OWNER, is_stream=True) as listener:
                while True:
                    for entry in await hub.next(listener):
                        frame = types.JSONRPCNotification.model_validate_json(entry.frame())
                        await send(SessionMessage(frame))
                        hub.sent(listener, entry.seq)
        except TapelineError as error:
            log.warning("Pushing notifications starts again: %s", error)
            await asyncio.sleep(1)
