from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from tapeline.store.tables import account_column, metadata

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    account_column(),
    Column("number", BigInteger, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("script", Text),
    Column("label", Text),
    Column("request", Text, nullable=False),
    Column("phase", Text, nullable=False),
    Column("pct", Integer, nullable=False),
    Column("summary", Text),
    Column("layout", JSON),
    Column("failure", JSON),
    Column("created_ms", BigInteger, nullable=False),
    Column("finished_ms", BigInteger),
    Column("expires_ms", BigInteger),
    Column("holder", Text),
    Column("held_until_ms", BigInteger, nullable=False),
    Column("attempts", Integer, nullable=False),
    Index(None, "account", "number"),
)

run_results = Table(
    "run_results",
    metadata,
    Column("run", Text, ForeignKey("runs.id"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("expires_ms", BigInteger, nullable=False, index=True),
    Column("data", LargeBinary, nullable=False),
)

collected_events = Table(
    "collected_events",
    metadata,
    account_column(primary_key=True),
    Column("script", Text, primary_key=True),
    Column("instrument", Text, primary_key=True),
    Column("timeframe", Text, primary_key=True),
    Column("rewrites", BigInteger, nullable=False),
    Column("covered", JSON, nullable=False),
    Column("caveats", JSON, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

insights = Table(
    "insights",
    metadata,
    Column("id", Text, primary_key=True),
    account_column(),
    Column("name", Text, nullable=False),
    Column("description", Text),
    Column("definition", Text, nullable=False),
    Column("instruments", JSON, nullable=False),
    Column("timeframe", Text, nullable=False),
    Column("is_active", Boolean, nullable=False),
    Column("pinned", Text, nullable=False),
    Column("created_ms", BigInteger, nullable=False),
    Index(None, "account"),
)
