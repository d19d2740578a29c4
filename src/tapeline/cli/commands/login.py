"""`tapeline login`, `logout`, `whoami` and `usage`."""

import re
import sys
from getpass import getpass
from typing import TYPE_CHECKING

from cyclopts import App

from tapeline.cli.options import DEFAULT_MODE, Account, AsJson, Mode
from tapeline.cli.output import print_json, print_table
from tapeline.core.errors import TapelineError
from tapeline.core.login import forget_login, save_login, saved_login, server_url

if TYPE_CHECKING:
    from tapeline.core.settings import Settings

_LOOPBACK = re.compile(r"(http://)?(localhost|127\.0\.0\.1|\[::1])(:\d+)?(/|$)")


def register(app: App) -> None:
    for command in (login, logout, whoami, usage):
        app.command(command)


def login(
    url: str, key: str | None = None, /, *, token: str | None = None, as_json: AsJson = False
) -> None:
    """Make the other commands work on a server, until `tapeline logout`.

    Parameters
    ----------
    url
        Like https://markets.example.com.
    key
        One of your API keys there. Left out, it is asked for or read from standard input, which
        keeps it out of the shell's history.
    token
        The same as KEY.
    """
    is_here = bool(_LOOPBACK.match(url := url.strip()))
    url = server_url(url if "://" in url else f"{'http' if is_here else 'https'}://{url}")
    key = key or token or (getpass("API key: ") if sys.stdin.isatty() else sys.stdin.readline())
    if not (key := key.strip()):
        raise TapelineError(
            "invalid_request", "No key was given. `tapeline keys create` makes one."
        )
    settings = DEFAULT_MODE.settings(url=url, token=key)
    if url.startswith("http:") and not is_here:
        print("This is not https: whoever is on the network can read the key.", file=sys.stderr)
    _print_caller(settings, as_json)
    save_login(settings.home, url, key)


def logout() -> None:
    """Forget the saved server and key. The key stays good until `tapeline keys revoke`."""
    home = DEFAULT_MODE.settings().home
    saved = saved_login(home)
    forget_login(home)
    print(f"Logged out of {saved['url']}." if saved else "Not logged in.")


def whoami(*, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """Show where commands run, and as whom."""
    _print_caller(mode.settings(), as_json)


def usage(*, account: Account = None, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """Show what is used of the plan's limits."""
    used = mode.call("get_usage", account=account)
    if as_json:
        return print_json(used)
    rows = [{"what": f"requests this {name}", **of} for name, of in used["requests"].items()]
    rows += [
        {"what": name.replace("_", " "), "used": used[name]["in_use"], **used[name]}
        for name in ("heavy_calls", "waits", "streams")
    ]
    print(f"{used['account']} is on the plan {used['plan']}.")
    for row in rows:
        row["used"] = "not counted" if row["used"] is None else row["used"]
        row["limit"] = "no limit" if row["limit"] is None else row["limit"]
    print_table(rows, ("what", "used", "limit", "resets_at"))


def _print_caller(settings: "Settings", as_json: bool) -> None:
    from tapeline.cli.client import call_operation

    me = call_operation(settings, "get_me", {})
    if as_json:
        return print_json({"url": settings.url, **me})
    row = me | {"where": settings.url or settings.home, "plan": me["plan"]["name"]}
    print_table([row], ("where", "account", "plan", "connection", "scopes"))
