from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from tapeline.store.tables import metadata

PUBLIC = ""
"""In place of an account, for what the venues publish to everyone."""

listings = Table(
    "listings",
    metadata,
    Column("source", Text, primary_key=True),
    Column("fetched_ms", BigInteger, nullable=False),
)

instruments = Table(
    "instruments",
    metadata,
    Column("account", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("details", Text, nullable=False),
)

series = Table(
    "series",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("account", Text, nullable=False),
    Column("dataset", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("interval", Text, nullable=False),
    Column("adjustment", Text, nullable=False),
    Column("coverage", JSON, nullable=False),
    Column("notes", JSON, nullable=False),
    UniqueConstraint("account", "dataset", "target", "interval", "adjustment"),
)

chunks = Table(
    "chunks",
    metadata,
    Column("series_id", Integer, ForeignKey("series.id"), primary_key=True),
    Column("first_ms", BigInteger, primary_key=True),
    Column("last_ms", BigInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

origins = Table(
    "origins",
    metadata,
    Column("account", Text, primary_key=True),
    Column("instrument", Text, primary_key=True),
    Column("interval", Text, primary_key=True),
    Column("time_ms", BigInteger, nullable=False),
)
