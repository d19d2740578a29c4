"""`tapeline targets`."""

import sys
from typing import Any

from cyclopts import App

from tapeline.cli.options import DEFAULT_MODE, AsJson, Flag, Mode
from tapeline.cli.output import print_json, print_list
from tapeline.core.errors import TapelineError

_COLUMNS = ("name", "service", "to", "default", "state", "pending", "given_up", "last_error")


def register(app: App) -> None:
    group = App("targets", "Say where alerts are delivered.")
    app.command(group)
    group.command(add)
    group.command(list_targets, name="list")
    group.command(test)
    group.command(remove)


def add(
    name: str,
    url: str,
    /,
    *,
    default: Flag = False,
    chart: bool | None = None,
    test: Flag = False,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Save a target, or give a saved one a new URL.

    Parameters
    ----------
    name
        What alerts call it.
    url
        A webhook's, Discord's or Slack's URL, telegram://BOT_TOKEN/CHAT_ID, ntfy://TOPIC,
        ntfys://HOST/TOPIC or mailto:ADDRESS. It is never shown again.
    default
        Deliver here the alerts that name no target.
    chart
        Attach the chart of the bar that fired. All but webhooks do unless told otherwise.
    test
        Send a test message now.
    """
    arguments = {"name": name, "url": url, "default": default, "chart": chart, "test": test}
    saved = mode.call("add_target", **arguments)
    if as_json:
        print_json(saved)
    else:
        print(f"Saved {name} ({saved['service']}, {saved['to']}).")
        if "signing_secret" in saved:
            print(f"Signing secret, shown only this once: {saved['signing_secret']}")
    if test:
        _report(saved["test"])


def list_targets(*, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """List targets, with what is pending and why one is failing."""
    print_list(mode.every_row("list_targets"), _COLUMNS, as_json)


def test(name: str, /, *, mode: Mode = DEFAULT_MODE) -> None:
    """Send a test message to a target."""
    _report(mode.call("test_target", name=name))


def remove(name: str, /, *, force: Flag = False, mode: Mode = DEFAULT_MODE) -> None:
    """Remove a target, and what is pending for it.

    Parameters
    ----------
    force
        Even if alerts still name it.
    """
    mode.call("remove_target", name=name, force=force or None)
    print(f"Removed {name}.")


def _report(tested: dict[str, Any]) -> None:
    if not tested["delivered"]:
        message = f"The test message to {tested['name']} was not delivered. {tested['error']}"
        raise TapelineError("service_unavailable", message)
    print(f"{tested['name']} took the test message.", file=sys.stderr)
