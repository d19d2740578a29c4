"""MCP over standard input and output.

An AI app starts this each time it opens, and waits for the list of tools. So the handshake and the
list kept from the last start are answered first, and the rest of tapeline is loaded after them.
"""

import asyncio
import hashlib
import logging
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import mcp_types as types
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

import tapeline
from tapeline.core.errors import TapelineError
from tapeline.core.settings import Settings
from tapeline.server.methods import Context, Handler, mcp_server

log = logging.getLogger(__name__)

_LOAD_ANYWAY_S = 0.2


class _KeptList:
    """The list of tools, for as long as no file of the package changes."""

    def __init__(self, home: Path, toolsets: str | None) -> None:
        stats = (file.stat() for file in sorted(Path(tapeline.__file__).parent.rglob("*.py")))
        made_from = [tapeline.__version__, toolsets, *((s.st_mtime_ns, s.st_size) for s in stats)]
        self._stamp = hashlib.sha256(repr(made_from).encode()).hexdigest().encode()
        self._file = home / "tools.cache"

    def read(self) -> types.ListToolsResult | None:
        with suppress(OSError, ValueError):
            if (kept := self._file.read_bytes()).startswith(self._stamp):
                return types.ListToolsResult.model_validate_json(kept.removeprefix(self._stamp))
        return None

    def write(self, tools: types.ListToolsResult) -> None:
        text = tools.model_dump_json(by_alias=True, exclude_unset=True)
        with suppress(OSError):
            self._file.write_bytes(self._stamp + text.encode())


async def serve_stdio(settings: Settings, toolsets: str | None) -> None:
    kept = _KeptList(settings.home, toolsets)
    is_wanted, has_client = asyncio.Event(), asyncio.Event()
    protocol: asyncio.Future[Any] = asyncio.Future()

    def handler_of(method: str) -> Handler:
        async def handle(context: Context, params: Any) -> Any:
            has_client.set()  # A client of the 2026 revision has no handshake.
            if method == "list_tools" and (tools := kept.read()):
                return tools
            is_wanted.set()
            result = await getattr(await asyncio.shield(protocol), method)(context, params)
            if method == "list_tools":
                kept.write(result)
            return result

        return handle

    async def on_initialized(_context: Context, _params: object) -> None:
        has_client.set()

    server = mcp_server(handler_of)
    server.add_notification_handler(
        "notifications/initialized", types.NotificationParams, on_initialized
    )
    # The SDK points standard output at standard error meanwhile, so no library can print to it.
    async with stdio_server() as (incoming, outgoing):

        async def load_and_work() -> None:
            with suppress(TimeoutError):
                await asyncio.wait_for(is_wanted.wait(), _LOAD_ANYWAY_S)
            owner = await asyncio.to_thread(import_module, "tapeline.server.stdio_owner")
            try:
                await owner.work(settings, toolsets, protocol, has_client, outgoing.send)
            except TapelineError as error:
                # An app shows its user a call's error, and seldom why a process ended.
                log.error("%s", error.message)
                protocol.set_exception(MCPError(types.INTERNAL_ERROR, error.message))

        async with asyncio.TaskGroup() as tasks:
            working = tasks.create_task(load_and_work())
            await server.run(incoming, outgoing, server.create_initialization_options())
            working.cancel()
