from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
)

from tapeline.store.tables import account_column, metadata

notifications = Table(
    "notifications",
    metadata,
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    account_column(),
    Column("key", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("instrument", Text, nullable=False),
    Column("logged_ms", BigInteger, nullable=False, index=True),
    Column("is_read", Boolean, nullable=False),
    Column("params", Text, nullable=False),  # JSON, as it is pushed
    Column("extras", Text, nullable=False),  # JSON: what polling and delivery add
    UniqueConstraint("account", "key"),
    Index(None, "account", "seq"),
    Index(None, "account", "is_read", "seq"),
)

subscriptions = Table(
    "subscriptions",
    metadata,
    account_column(primary_key=True),
    Column("connection", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False, index=True),
    Column("filters", JSON, nullable=False),  # Oldest first; none once unsubscribed.
    Column("sent_seq", BigInteger, nullable=False),
    Column("connected_until_ms", BigInteger, nullable=False),
)

targets = Table(
    "targets",
    metadata,
    Column("id", Text, primary_key=True),
    account_column(),
    Column("name", Text, nullable=False),
    Column("url", Text, nullable=False),
    Column("signing_secret", Text, nullable=False),
    Column("grant", Text),  # Of the app that gave the URL, which ends with it.
    Column("is_default", Boolean, nullable=False),
    Column("with_chart", Boolean, nullable=False),
    Column("created_ms", BigInteger, nullable=False),
    Column("due_ms", BigInteger, index=True),  # Null while nothing is pending.
    Column("held_until_ms", BigInteger, nullable=False, default=0),  # By a claim or Retry-After.
    Column("claim", Text),
    Column("failures", Integer, nullable=False, default=0),
    Column("given_up", Integer, nullable=False, default=0),
    Column("last_error", Text),
    Column("delivered_ms", BigInteger),
    UniqueConstraint("account", "name"),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("target", Text, ForeignKey("targets.id", ondelete="CASCADE"), primary_key=True),
    Column(
        "seq",
        BigInteger,
        ForeignKey("notifications.seq", ondelete="CASCADE"),
        primary_key=True,
        index=True,
    ),
    Column("refusals", Integer, nullable=False, default=0),
    Column("first_tried_ms", BigInteger),
)
