from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ForeignKeyConstraint,
    Integer,
    Table,
    Text,
)

from tapeline.store.tables import account_column, metadata

scripts = Table(
    "scripts",
    metadata,
    account_column(primary_key=True),
    Column("slug", Text, primary_key=True),
    Column("name", Text),
    Column("is_public", Boolean, nullable=False),
    Column("latest", Integer, nullable=False),
)

script_versions = Table(
    "script_versions",
    metadata,
    Column("account", Text, primary_key=True),
    Column("slug", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("source", Text, nullable=False),
    Column("uses", JSON, nullable=False),
    Column("kind", Text, nullable=False),
    Column("description", Text, nullable=False),
    Column("change_summary", Text),
    Column("created_ms", BigInteger, nullable=False),
    ForeignKeyConstraint(["account", "slug"], ["scripts.account", "scripts.slug"]),
)

watchlists = Table(
    "watchlists",
    metadata,
    account_column(primary_key=True),
    Column("name", Text, primary_key=True),
    Column("members", JSON, nullable=False),
    Column("updated_ms", BigInteger, nullable=False),
)
