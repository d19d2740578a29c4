"""`python -m tapeline.store.migrations "Add alerts"` drafts the next revision from the tables."""

import sys

from alembic import command
from sqlalchemy import create_engine

from tapeline.core.parts import modules_of
from tapeline.store.migrations import alembic_config, known_revisions, upgrade

modules_of("tapeline.store.tables")
with create_engine("sqlite://").begin() as connection:
    upgrade(connection)
    number = f"{len(known_revisions()) + 1:04}"
    command.revision(alembic_config(connection), sys.argv[1], autogenerate=True, rev_id=number)
