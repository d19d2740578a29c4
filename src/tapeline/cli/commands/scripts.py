"""`tapeline scripts`: saved scripts as files."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from tapeline.cli.options import DEFAULT_MODE, AsJson, Flag, Mode
from tapeline.cli.output import print_json, print_list, printable

Kind = Literal["definition", "indicator", "study", "strategy"]
Names = Annotated[str, Parameter(help="Slugs or paths; all of them unless told otherwise.")]


def register(app: App) -> None:
    group = App("scripts", "Write scripts as files, check them and save them.")
    app.command(group)
    group.command(list_scripts, name="list", alias="ls")
    for command in (new, validate, push, pull, diff):
        group.command(command)


def new(slug: str, /, *, kind: Kind = "definition", as_json: AsJson = False) -> None:
    """Start scripts/SLUG.tl from a small example."""
    from tapeline.cli.script_files import start

    path = start(slug, kind)
    if as_json:
        print_json({"path": str(path)})
    else:
        print(path)


def list_scripts(
    q: str = "", /, *, kind: Kind | None = None, as_json: AsJson = False, mode: Mode = DEFAULT_MODE
) -> None:
    """List saved scripts: yours, others' public ones and the built-in ones.

    Parameters
    ----------
    q
        Words of the name or the description.
    """
    listed = mode.every_row("list_scripts", q=q, kind=kind)
    print_list(listed, ("ref", "kind", "visibility", "description"), as_json)


def validate(*names: Names, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """Check script files, and save nothing."""
    from tapeline.cli import script_files

    _report(script_files.validate(mode, names), as_json)


def push(
    *names: Names,
    message: str | None = None,
    visibility: Literal["private", "public"] | None = None,
    force: Flag = False,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Save script files as new versions.

    Parameters
    ----------
    message
        What changed.
    visibility
        public lets the server's other accounts run them.
    force
        Save over a version that was never pulled.
    """
    from tapeline.cli import script_files

    details = {"change_summary": message, "visibility": visibility}
    _report(script_files.push(mode, names, details, force=force), as_json)


def pull(
    *names: Names, force: Flag = False, as_json: AsJson = False, mode: Mode = DEFAULT_MODE
) -> None:
    """Write saved scripts to files.

    Parameters
    ----------
    force
        Write over changes that were never pushed.
    """
    from tapeline.cli import script_files

    _report(script_files.pull(mode, names, force=force), as_json)


def diff(*names: Names, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """Show how script files differ from their latest saved versions."""
    from tapeline.cli import script_files

    _report(script_files.diff(mode, names), as_json)


def _report(outcomes: Sequence[dict[str, Any]], as_json: bool) -> None:
    """Every script gets its line, and the highest exit code wins."""
    if as_json:
        print_json(outcomes)
    elif not outcomes:
        print("There are no scripts yet. Start one: tapeline scripts new NAME")
    for outcome in () if as_json else outcomes:
        path = outcome["path"]
        lines = [
            "{0}:{line}:{column}: {severity} {code}: {message} {fix}".format(path, **each)
            for each in outcome.get("diagnostics", ())
        ]
        for line in (*lines, f"{path}: {outcome['status']}", *outcome.get("diff", ())):
            print(printable(line))
    if exit_code := max((outcome.get("exit_code", 0) for outcome in outcomes), default=0):
        sys.exit(exit_code)
