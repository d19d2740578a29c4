"""`tapeline accounts`."""

from importlib.resources import files
from typing import Annotated, Any

from cyclopts import App, Parameter

from tapeline.cli.options import DEFAULT_MODE, AsJson, Flag, Mode
from tapeline.cli.output import print_json, print_list, print_table

PlanName = Annotated[str | None, Parameter(help="One of config.toml's plans, or unlimited.")]
Waitlist = Annotated[
    bool | None, Parameter(help="On the waitlist, an account's calls are refused.")
]
_ACCOUNT = ("name", "plan", "waitlisted", "created_at")
_PLAN = ("name", "mcp", "requests_per_minute", "requests_per_month", "alerts", "streams")


def register(app: App) -> None:
    group = App("accounts", "Manage accounts, their plans and the waitlist.")
    app.command(group)
    group.command(create)
    group.command(list_accounts, name="list")
    group.command(update)
    group.command(plans)


def create(
    name: str,
    /,
    *,
    plan: PlanName = None,
    waitlist: Waitlist = None,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Make an account. `tapeline keys create NAME --account ACCOUNT` then gives it a key."""
    _show(mode.call("create_account", name=name, plan=plan, waitlisted=waitlist), as_json)


def list_accounts(*, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """List accounts."""
    print_list(mode.every_row("list_accounts"), _ACCOUNT, as_json)


def update(
    name: str,
    /,
    *,
    plan: PlanName = None,
    waitlist: Waitlist = None,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Move an account to another plan, or on or off the waitlist."""
    _show(mode.call("update_account", name=name, plan=plan, waitlisted=waitlist), as_json)


def plans(*, example: Flag = False, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """List the plans in config.toml. An empty cell is no limit.

    Parameters
    ----------
    example
        Print four plans, with comments, to start config.toml from.
    """
    if example:
        return print(files("tapeline.access").joinpath("plans.toml").read_text("utf-8"), end="")
    print_list(mode.every_row("list_plans"), _PLAN, as_json)


def _show(account: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(account)
    else:
        print_table([account], _ACCOUNT)
