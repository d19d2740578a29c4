"""What stands behind stdio: the local owner's operations, background work and pushed alerts."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

import mcp_types as types
from mcp.shared.message import SessionMessage

from tapeline import app
from tapeline.alerts.watcher import Watcher
from tapeline.core.caller import LOCAL_OWNER
from tapeline.core.errors import TapelineError
from tapeline.core.settings import Settings
from tapeline.notify.hub import Hub
from tapeline.operations.tools import parse_toolsets
from tapeline.server.dialects import VERSIONED
from tapeline.server.methods import Context
from tapeline.server.protocol import Client, Protocol
from tapeline.store.database import Database

log = logging.getLogger(__name__)
Send = Callable[[SessionMessage], Awaitable[None]]


async def work(
    settings: Settings,
    toolsets: str | None,
    protocol: asyncio.Future[Protocol],
    has_client: asyncio.Event,
    send: Send,
) -> None:
    """Give `protocol` its result, then push notifications until cancelled."""
    client, parts = Client(LOCAL_OWNER, VERSIONED, parse_toolsets(toolsets)), app.build(settings)
    changes = parts[Database].changes
    parts[Watcher].role = "client"

    def client_of(_context: Context) -> Client:
        changes.check()
        return client

    async with app.running(parts):
        protocol.set_result(Protocol(parts, client_of))
        await has_client.wait()
        await _push(parts[Hub], send)


async def _push(hub: Hub, send: Send) -> None:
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
