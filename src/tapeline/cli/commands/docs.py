"""`tapeline docs` and `tapeline completion`."""

import sys
from typing import Literal

from cyclopts import App

from tapeline.cli.options import DEFAULT_MODE, Mode


def register(app: App) -> None:
    app.command(docs)

    @app.command
    def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
        """Print a shell's completion script."""
        print(app.generate_completion(shell=shell))


def docs(topic: str = "index", /, *, mode: Mode = DEFAULT_MODE) -> None:
    """Show a page of the manual; with no topic, list them."""
    from rich.console import Console
    from rich.markdown import Markdown

    page = mode.call("read_docs", topic=topic)
    if sys.stdout.isatty():
        Console().print(Markdown(page))
    else:
        print(page)
