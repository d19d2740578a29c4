"""`tapeline keys`."""

import sys

from cyclopts import App

from tapeline.cli.options import DEFAULT_MODE, Account, AsJson, Mode
from tapeline.cli.output import print_list

_COLUMNS = ("id", "name", "account", "scopes", "created_at", "revoked_at")


def register(app: App) -> None:
    group = App("keys", "Make, list and revoke API keys, and make sign-in codes.")
    app.command(group)
    group.command(create)
    group.command(list_keys, name="list")
    group.command(revoke)
    group.command(code)


def create(
    name: str, /, *, account: Account = None, scopes: str | None = None, mode: Mode = DEFAULT_MODE
) -> None:
    """Make a key, and print it. It is not shown again.

    Parameters
    ----------
    name
        What the key is for.
    scopes
        With commas between, like market:read,alerts:read. All of them unless told otherwise.
    """
    key = mode.call("create_key", name=name, account=account, scopes=scopes)
    print(f"Made {key['id']} for the account {key['account']}.", file=sys.stderr)
    print(key["key"])


def list_keys(
    *, account: Account = None, as_json: AsJson = False, mode: Mode = DEFAULT_MODE
) -> None:
    """List keys."""
    print_list(mode.every_row("list_keys", account=account), _COLUMNS, as_json)


def revoke(key: str, /, *, account: Account = None, mode: Mode = DEFAULT_MODE) -> None:
    """Revoke a key, and the apps that were approved with it.

    Parameters
    ----------
    key
        Its id or its name.
    """
    revoked = mode.call("revoke_key", key_id=key, account=account)
    print(f"Revoked {revoked['id']}.")


def code(*, account: Account = None, scopes: str | None = None, mode: Mode = DEFAULT_MODE) -> None:
    """Print a one-time code, to type on the sign-in page in place of a key.

    Parameters
    ----------
    scopes
        The most that an app can be granted with it, with commas between.
    """
    made = mode.call("create_sign_in_code", account=account, scopes=scopes)
    print(f"This signs in once as {made['account']}, within 10 minutes.", file=sys.stderr)
    print(made["code"])
