"""MCP over standard input and output, as the local owner."""

from mcp.server.stdio import stdio_server

from tapeline import app
from tapeline.core.caller import LOCAL_OWNER
from tapeline.core.parts import Parts
from tapeline.server.dialects import VERSIONED
from tapeline.server.protocol import Client, Context, Protocol
from tapeline.store.database import Database


async def serve_stdio(parts: Parts, toolsets: frozenset[str]) -> None:
    client, changes = Client(LOCAL_OWNER, VERSIONED, toolsets), parts[Database].changes

    def client_of(_context: Context) -> Client:
        changes.check()
        return client

    server = Protocol(parts, client_of).server
    # The SDK points standard output at standard error meanwhile, so no library can print to it.
    async with stdio_server() as (incoming, outgoing), app.running(parts):
        await server.run(incoming, outgoing, server.create_initialization_options())
