"""`tapeline keys`."""

import sys
from typing import Annotated

from cyclopts import App, Parameter

from tapeline.cli.options import DEFAULT_MODE, AsJson, Mode
from tapeline.cli.output import print_json, print_table

Account = Annotated[str | None, Parameter(help="Whose keys; your own unless told otherwise.")]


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
    from tapeline.cli.client import call_operation

    arguments = {"name": name, "account": account, "scopes": scopes}
    key = call_operation(mode.settings(), "create_key", arguments)
    print(f"Made {key['id']} for the account {key['account']}.", file=sys.stderr)
    print(key["key"])


def list_keys(
    *, account: Account = None, as_json: AsJson = False, mode: Mode = DEFAULT_MODE
) -> None:
    """List keys."""
    from tapeline.cli.client import call_operation

    listed = call_operation(mode.settings(), "list_keys", {"account": account, "limit": 1000})
    if as_json:
        print_json(listed)
    else:
        print_table(listed["data"], ("id", "name", "account", "scopes", "created_at", "revoked_at"))


def revoke(key: str, /, *, account: Account = None, mode: Mode = DEFAULT_MODE) -> None:
    """Revoke a key, and the apps that were approved with it.

    Parameters
    ----------
    key
        Its id or its name.
    """
    from tapeline.cli.client import call_operation

    revoked = call_operation(mode.settings(), "revoke_key", {"key_id": key, "account": account})
    print(f"Revoked {revoked['id']}.")


def code(*, account: Account = None, scopes: str | None = None, mode: Mode = DEFAULT_MODE) -> None:
    """Print a one-time code, to type on the sign-in page in place of a key.

    Parameters
    ----------
    scopes
        The most that an app can be granted with it, with commas between.
    """
    from tapeline.cli.client import call_operation

    arguments = {"account": account, "scopes": scopes}
    made = call_operation(mode.settings(), "create_sign_in_code", arguments)
    print(f"This signs in once as {made['account']}, within 10 minutes.", file=sys.stderr)
    print(made["code"])
