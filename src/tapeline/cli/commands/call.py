"""`tapeline call`."""

import sys

from cyclopts import App

from tapeline.cli.options import DEFAULT_MODE, Mode


def register(app: App) -> None:
    app.command(call)


def call(tool: str, arguments: str = "{}", /, *, mode: Mode = DEFAULT_MODE) -> None:
    """Call any tool, and print its text result.

    Parameters
    ----------
    tool
        Like get_market_data.
    arguments
        One JSON object.
    """
    from tapeline.cli.client import call_tool

    for item in call_tool(mode.settings(), tool, arguments.encode(errors="replace")):
        if item["type"] == "text":
            sys.stdout.buffer.write(item["text"].encode() + b"\n")
        else:
            print(f"The result also has an image ({item['mimeType']}).", file=sys.stderr)
