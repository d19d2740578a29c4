"""`tapeline apps`."""

from typing import Annotated

from cyclopts import App, Parameter

from tapeline.cli.options import DEFAULT_MODE, AsJson, Mode
from tapeline.cli.output import print_json, print_table

Account = Annotated[str | None, Parameter(help="Whose apps; your own unless told otherwise.")]
_COLUMNS = ("id", "name", "kind", "redirect_uri", "scopes", "created_at", "refreshed_at")


def register(app: App) -> None:
    group = App("apps", "List and revoke the apps that have signed in.")
    app.command(group)
    group.command(list_apps, name="list")
    group.command(revoke)


def list_apps(
    *, account: Account = None, as_json: AsJson = False, mode: Mode = DEFAULT_MODE
) -> None:
    """List connected apps, web sessions and unused sign-in codes."""
    from tapeline.cli.client import call_operation

    listed = call_operation(mode.settings(), "list_apps", {"account": account, "limit": 1000})
    if as_json:
        print_json(listed)
    else:
        print_table(listed["data"], _COLUMNS)


def revoke(app: str, /, *, account: Account = None, mode: Mode = DEFAULT_MODE) -> None:
    """End an app's access.

    Parameters
    ----------
    app
        Its id or its name.
    """
    from tapeline.cli.client import call_operation

    revoked = call_operation(mode.settings(), "revoke_app", {"app_id": app, "account": account})
    print(f"Revoked {revoked['id']}.")
