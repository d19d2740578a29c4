"""`tapeline insights`."""

from collections.abc import Callable, Mapping
from typing import Any

from cyclopts import App

from tapeline.cli.options import DEFAULT_MODE, AsJson, Flag, Mode
from tapeline.cli.output import print_json, print_list, print_table, printable

_COLUMNS = ("id", "name", "definition", "instruments", "timeframe", "active", "valid_from")


def register(app: App) -> None:
    group = App("insights", "Pin studies to events, so that scans and alerts show what followed.")
    app.command(group)
    group.default(list_insights)
    group.command(list_insights, name="list")
    group.command(pin, alias="create")
    group.command(show)
    group.command(_switch("activate", "Show an insight in scans and alerts."), name="activate")
    group.command(_switch("deactivate", "Keep an insight, but hide it."), name="deactivate")
    group.command(_switch("delete", "Delete an insight."), name="remove", alias="rm")


def list_insights(*, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """List insights."""
    print_list(mode.every_row("list_insights"), _COLUMNS, as_json)


def pin(
    run_id: str,
    /,
    *,
    definition: str | None = None,
    name: str | None = None,
    description: str | None = None,
    dry_run: Flag = False,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Pin a finished study.

    Parameters
    ----------
    definition
        The saved script whose events it studied.
    """
    given = {"definition": definition, "name": name, "description": description}
    _print(mode.call("pin_insight", run=run_id, dry_run=dry_run, **given), as_json)


def show(insight: str, /, *, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """Show an insight, with its record since the study ended."""
    _print(mode.call("get_insight", insight=insight), as_json)


def _switch(verb: str, description: str) -> Callable[..., None]:
    def command(insight: str, /, *, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
        answer = mode.call(f"{verb}_insight", insight=insight)
        if as_json:
            print_json(answer)
        else:
            print(printable(f"{verb.capitalize()}d {answer['id']}."))

    command.__doc__ = description
    return command


def _print(insight: Mapping[str, Any], as_json: bool) -> None:
    from tapeline.cli.run_report import print_rows

    if as_json:
        return print_json(insight)
    print_table([insight], _COLUMNS)
    for key, title in (("in_sample", "In the study"), ("out_of_sample", "Since then")):
        if insight.get(key):
            print(f"\n{title}")
            print_rows(insight[key])
