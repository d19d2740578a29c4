from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Index, Integer, Table, Text

from tapeline.store.tables import account_column, metadata

alerts = Table(
    "alerts",
    metadata,
    Column("id", Text, primary_key=True),
    account_column(),
    Column("number", BigInteger, nullable=False),  # Its first revision, which orders a list.
    Column("revision", BigInteger, nullable=False, index=True),  # Of the `alerts` topic.
    Column("version", Integer, nullable=False),  # Goes up when it is armed afresh.
    Column("status", Text, nullable=False),  # active, fired, expired or cancelled
    Column("rule", Text, nullable=False),  # JSON
    Column("watchlist", Text, index=True),
    Column("created_ms", BigInteger, nullable=False),
    Column("changed_ms", BigInteger, nullable=False),
    Column("expires_ms", BigInteger),
    Index(None, "account", "status", "number"),
    Index(None, "status", "expires_ms"),
)

# One for each market of an alert.
arms = Table(
    "alert_arms",
    metadata,
    Column("alert_id", Text, ForeignKey("alerts.id", ondelete="CASCADE"), primary_key=True),
    Column("instrument", Text, primary_key=True),
    Column("feed", Text, nullable=False),
    Column("since_ms", BigInteger, nullable=False),
    Column("bars_from_ms", BigInteger, nullable=False),
    Column("is_armed", Boolean, nullable=False),
    Column("fired_count", Integer, nullable=False),
    Column("fired_ms", BigInteger),
    Column("problem", Text),
)

# How far the arms that share a feed have been judged, as of a revision of the alerts.
alert_feeds = Table(
    "alert_feeds",
    metadata,
    Column("feed", Text, primary_key=True),
    Column("until_ms", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("health", JSON, nullable=False),
)
