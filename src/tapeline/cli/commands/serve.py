"""`tapeline serve`."""

import sys
from typing import TYPE_CHECKING

from cyclopts import App

from tapeline.cli.options import DEFAULT_MODE, Mode

if TYPE_CHECKING:
    from tapeline.core.parts import Parts


def register(app: App) -> None:
    app.command(serve)


def serve(
    *,
    host: str | None = None,
    port: int | None = None,
    public_url: str | None = None,
    workers: int | None = None,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Run the server, with its background work.

    Parameters
    ----------
    host
        The address to listen on; 127.0.0.1 unless told otherwise.
    port
        9315 unless told otherwise.
    public_url
        Where clients reach the server, if through a proxy or a tunnel.
    workers
        How many processes answer; 1 unless told otherwise.
    """
    from tapeline.access.keys import Keys
    from tapeline.cli.client import call_operation, locally
    from tapeline.server.application import Application
    from tapeline.server.http import listen
    from tapeline.server.workers import serve_on, sockets_for

    settings = mode.settings(host=host, port=port, public_url=public_url, workers=workers)

    async def first_key(parts: "Parts") -> str | None:
        Application(parts)  # First: if it refused the settings later, the key would be lost.
        return await parts[Keys].create_first()

    with listen(settings) as listener:
        listeners = sockets_for(listener, settings.workers)
        key = locally(settings, first_key)
        shown_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
        shown_host = f"[{shown_host}]" if ":" in shown_host else shown_host
        url = (
            settings.public_url or f"http://{shown_host}:{listeners[0].getsockname()[1]}"
        ).rstrip("/")
        code = None
        # A service's log must not gain a way to sign in at every restart.
        if key or sys.stdout.isatty():
            here = settings.model_copy(update={"url": None})
            code = call_operation(here, "create_sign_in_code", {})["code"]
        print(_greeting(url, key, code, " --demo" * settings.demo), flush=True)
        serve_on(settings, listeners)


def _greeting(url: str, key: str | None, code: str | None, demo_flag: str) -> str:
    page_line = f"{url}/  (`tapeline keys code{demo_flag}` prints a code to sign in)"
    if code:
        page_line = f"{url}/#code={code}  (signs in once, within 10 minutes)"
    key_line = f"{key}  (shown only this once)" if key else f"tapeline keys create NAME{demo_flag}"
    return f"""\
tapeline is serving {"simulated markets " if demo_flag else ""}at {url}

  Page     {page_line}
  MCP      {url}/mcp
  REST     {url}/v1/openapi.json
  Key      {key_line}
  Header   Authorization: Bearer KEY

To connect an app (claude, claude-desktop, cursor, codex or vscode):

  tapeline mcp install claude --url {url}{demo_flag} --write
"""
