"""What the server says that it is, and which of MCP's methods it has. Quick to import."""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from tapeline import __version__

SERVER_INFO = {"name": "tapeline", "version": __version__}
INSTRUCTIONS = (
    "Market data for crypto, stocks, FX and futures. Symbols are like BTCUSDT, AAPL or "
    "VENUE:TICKER; times are UTC. Check each answer's `provenance`, and tell the user when it "
    "says stale, simulated or estimated. read_docs has the manual."
)
_METHODS = (
    "list_tools",
    "call_tool",
    "list_resources",
    "list_resource_templates",
    "read_resource",
    "subscriptions_listen",
    "list_prompts",
    "get_prompt",
)

Context = ServerRequestContext[Any]
Handler = Callable[[Context, Any], Awaitable[Any]]


def mcp_server(handler_of: Callable[[str], Handler]) -> Server[Any]:
    """`handler_of` is asked for each method, by the name that it has on `Protocol`."""
    handlers: dict[str, Any] = {f"on_{method}": handler_of(method) for method in _METHODS}
    server: Server[Any] = Server(
        SERVER_INFO["name"],
        version=SERVER_INFO["version"],
        instructions=INSTRUCTIONS,
        # No argument is mirrored in a header, so the SDK need not list the tools to see.
        get_tool_input_schema=lambda _: None,
        **handlers,
    )
    server.middleware.clear()  # Its only one makes OpenTelemetry spans, which nothing here exports.
    return server
