"""`tapeline mcp`."""

from cyclopts import App

from tapeline.cli.options import DEFAULT_MODE, Mode


def register(app: App) -> None:
    group = App("mcp", "Connect AI apps.")
    app.command(group)
    group.command(stdio)


def stdio(*, toolsets: str | None = None, mode: Mode = DEFAULT_MODE) -> None:
    """Serve MCP over standard input and output, as the local owner.

    Parameters
    ----------
    toolsets
        Which tools to list, with commas between: data, charts, research, alerts, paper.
    """
    import asyncio

    from tapeline import app
    from tapeline.operations.tools import parse_toolsets
    from tapeline.server.stdio import serve_stdio

    asyncio.run(serve_stdio(app.build(mode.settings()), parse_toolsets(toolsets)))
