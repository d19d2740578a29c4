"""`tapeline mcp`."""

import os
import re
import sys
from typing import Literal

from cyclopts import App

from tapeline.cli.options import DEFAULT_MODE, Flag, Mode
from tapeline.core.errors import TapelineError

AppName = Literal["claude", "claude-desktop", "cursor", "codex", "vscode", "claude-ai", "chatgpt"]


def register(app: App) -> None:
    group = App("mcp", "Connect AI apps.")
    app.command(group)
    group.command(stdio)
    group.command(install)


def stdio(*, toolsets: str | None = None, mode: Mode = DEFAULT_MODE) -> None:
    """Serve MCP over standard input and output, as the local owner.

    Parameters
    ----------
    toolsets
        Which tools to list, with commas between: data, charts, research, alerts, paper.
    """
    import asyncio

    from uvicorn.loops.auto import auto_loop_factory

    from tapeline.server.stdio import serve_stdio

    with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        runner.run(serve_stdio(mode.settings(), toolsets))


def install(
    app: AppName, /, *, write: Flag = False, url: str | None = None, mode: Mode = DEFAULT_MODE
) -> None:
    """Print an app's setup: over stdio, or with --url over HTTP with a new key.

    Parameters
    ----------
    write
        Put it in the app's own file, and keep the rest of that file.
    url
        A running server, like http://127.0.0.1:9315.
    """
    from tapeline.cli.ai_apps import AI_APPS, CONNECTOR_MENUS
    from tapeline.cli.client import call_operation

    settings = mode.settings()
    if url and not re.match(r"https?://[^/\s]+", url):
        raise TapelineError("invalid_request", "--url starts with http:// or https://.")
    if app in CONNECTOR_MENUS:
        return print(_connector_steps(CONNECTOR_MENUS[app], url or settings.public_url))
    target = AI_APPS[app]
    existing = target.read() if write else ""
    target.text_with({}, existing)  # No key is made for a file that cannot take it.
    if url:
        key = call_operation(settings, "create_key", {"name": app})
        where = settings.url or settings.home
        print(f"Made the key {key['id']}, for the server of {where}.", file=sys.stderr)
        entry = target.over_http(_endpoint(url), f"Bearer {key['key']}")
    else:
        flags = ["--demo"] * mode.demo + ["--offline"] * mode.offline
        command = [sys.executable, "-m", "tapeline", "mcp", "stdio", *flags]
        # An app passes on few variables, and may have another idea of the user's data folder.
        home = settings.home.parent if settings.demo else settings.home
        env = {name: value for name, value in os.environ.items() if _is_server_setting(name)}
        entry = target.over_stdio(command, env | {"TAPELINE_HOME": str(home.absolute())})
    if write:
        target.write(target.text_with(entry, existing))
        print(f"Wrote {target.path()}. Restart {app} to connect.")
    else:
        print(f"Add this to {target.path()}, or run again with --write:", file=sys.stderr)
        print(target.text_with(entry), end="")


def _is_server_setting(name: str) -> bool:
    return name.startswith("TAPELINE_") and name not in ("TAPELINE_URL", "TAPELINE_TOKEN")


def _endpoint(url: str) -> str:
    return url if re.search(r"/mcp/?(\?|$)", url) else f"{url.rstrip('/')}/mcp"


def _connector_steps(menu: str, url: str | None) -> str:
    url = url or "https://YOUR-ADDRESS"
    return f"""\
1. Give the server a public HTTPS address, with a tunnel or a reverse proxy (docs/remote.md):
     tapeline serve --public-url {url}
2. {menu}, and enter:
     {_endpoint(url)}
3. On the sign-in page that opens, paste one of your keys and choose what the app may do."""
