"""`tapeline backup` and `tapeline restore`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import App

from tapeline.cli.options import DEFAULT_MODE, AsJson, Flag, Mode
from tapeline.cli.output import print_json

if TYPE_CHECKING:
    from tapeline.core.settings import Settings


def register(app: App) -> None:
    app.command(backup)
    app.command(restore)


def backup(to: Path = Path(), /, *, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """Copy this machine's database to one file. A server may go on running.

    Parameters
    ----------
    to
        A new file, or a folder in which to make one.
    """
    from tapeline.store.backup import back_up

    settings, file = mode.settings(), to / _dated("tapeline") if to.is_dir() else to
    rows = back_up(settings.home, settings.database_url, file)
    if as_json:
        return print_json({"file": str(file), "rows": rows})
    size = f"{sum(rows.values()):,} rows, {file.stat().st_size / 2**20:,.1f} MB"
    print(f"Saved {_place(settings)} to {file} ({size}). It holds secrets: keep it private.")


def restore(
    file: Path, /, *, replace: Flag = False, as_json: AsJson = False, mode: Mode = DEFAULT_MODE
) -> None:
    """Put a backup into this machine's database, be that SQLite or PostgreSQL.

    Parameters
    ----------
    replace
        Take the place of the data that is there, which is first saved in the data folder.
    """
    from tapeline.store import backup

    settings = mode.settings()
    before = settings.home / _dated("before-restore")
    displaced_to = before if replace else None
    rows = backup.restore(settings.home, settings.database_url, file, displaced_to=displaced_to)
    if as_json:
        return print_json({"rows": rows, "replaced": str(before) if before.exists() else None})
    print(f"Restored {sum(rows.values()):,} rows to {_place(settings)}.")
    if before.exists():
        print(f"What was there before is in {before}.")


def _dated(name: str) -> str:
    return f"{name}-{datetime.now(UTC):%Y%m%d-%H%M%S}.db"


def _place(settings: "Settings") -> str:
    return "the PostgreSQL database" if settings.database_url else f"the data in {settings.home}"
