"""`tapeline apps`."""

from cyclopts import App

from tapeline.cli.options import DEFAULT_MODE, Account, AsJson, Mode
from tapeline.cli.output import print_list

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
    print_list(mode.every_row("list_apps", account=account), _COLUMNS, as_json)


def revoke(app: str, /, *, account: Account = None, mode: Mode = DEFAULT_MODE) -> None:
    """End an app's access.

    Parameters
    ----------
    app
        Its id or its name.
    """
    revoked = mode.call("revoke_app", app_id=app, account=account)
    print(f"Revoked {revoked['id']}.")
