"""`tapeline targets`."""

import sys
from typing import Any

from cyclopts import App

from tapeline.cli.options import DEFAULT_MODE, AsJson, Flag, Mode
from tapeline.cli.output import print_json, print_table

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
    from tapeline.cli.client import call_operation

    arguments = {"name": name, "url": url, "default": default, "chart": chart, "test": test}
    saved = call_operation(mode.settings(), "add_target", arguments)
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
    from tapeline.cli.client import call_operation

    listed = call_operation(mode.settings(), "list_targets", {"limit": 1000})
    if as_json:
        print_json(listed)
    else:
        print_table(listed["data"], _COLUMNS)


def test(name: str, /, *, mode: Mode = DEFAULT_MODE) -> None:
    """Send a test message to a target."""
    from tapeline.cli.client import call_operation

    _report(call_operation(mode.settings(), "test_target", {"name": name}))


def remove(name: str, /, *, force: Flag = False, mode: Mode = DEFAULT_MODE) -> None:
    """Remove a target, and what is pending for it.

    Parameters
    ----------
    force
        Even if alerts still name it.
    """
    from tapeline.cli.client import call_operation

    call_operation(mode.settings(), "remove_target", {"name": name, "force": force or None})
    print(f"Removed {name}.")


def _report(tested: dict[str, Any]) -> None:
    from tapeline.core.errors import TapelineError

    if not tested["delivered"]:
        message = f"The test message to {tested['name']} was not delivered. {tested['error']}"
        raise TapelineError("service_unavailable", message)
    print(f"{tested['name']} took the test message.", file=sys.stderr)
