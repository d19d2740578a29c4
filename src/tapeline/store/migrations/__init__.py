"""Brings a database to this release's schema. Revisions are `versions/NNNN_name.py`."""

from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect, text

from tapeline.core.errors import TapelineError

if TYPE_CHECKING:
    from alembic.config import Config

_FOLDER = Path(__file__).parent
_POSTGRES_LOCK = 0x7461_7065


def known_revisions() -> list[str]:
    # Read from the file names, since importing Alembic would slow every start.
    return sorted(path.name[:4] for path in _FOLDER.glob("versions/[0-9]*.py"))


def is_current(connection: Connection) -> bool:
    if not inspect(connection).has_table("alembic_version"):
        return False
    stored = connection.scalar(text("SELECT version_num FROM alembic_version"))
    known = known_revisions()
    if stored is not None and stored not in known:
        raise TapelineError(
            "conflict",
            f"The database has schema {stored}, from a newer tapeline; this one knows up to "
            f"{known[-1]}. Nothing was changed. Upgrade tapeline.",
        )
    return bool(stored == known[-1])


def upgrade(connection: Connection) -> None:
    """Run inside a write transaction, which on SQLite is the lock."""
    from alembic import command

    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _POSTGRES_LOCK})
    command.upgrade(alembic_config(connection), "head")


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    return config
