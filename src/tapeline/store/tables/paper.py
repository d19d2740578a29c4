"""Amounts are decimal text inside each row's JSON `body`: SQLite has no exact number type."""

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Index, Table, Text, UniqueConstraint

from tapeline.store.tables import account_column, metadata


def _book_column(*, primary_key: bool) -> Column[str]:
    of_book = ForeignKey("paper_books.id", ondelete="CASCADE")
    return Column("book_id", Text, of_book, nullable=False, primary_key=primary_key)


books = Table(
    "paper_books",
    metadata,
    Column("id", Text, primary_key=True),  # New at each reset.
    account_column(),
    Column("name", Text, nullable=False),
    Column("alert_id", Text, index=True),  # While a strategy runs in it.
    Column("body", Text, nullable=False),
    UniqueConstraint("account", "name"),
)

orders = Table(
    "paper_orders",
    metadata,
    Column("id", Text, primary_key=True),
    _book_column(primary_key=False),
    Column("number", BigInteger, nullable=False),
    Column("client_order_id", Text),
    Column("instrument", Text, nullable=False),
    Column("is_open", Boolean, nullable=False),
    Column("reduce_only", Boolean, nullable=False),
    Column("revision", BigInteger, nullable=False),  # Of the `paper` topic.
    Column("body", Text, nullable=False),
    UniqueConstraint("book_id", "number"),
    UniqueConstraint("book_id", "client_order_id"),
    Index(None, "instrument", "revision"),
    Index(None, "instrument", "is_open", "book_id", "reduce_only"),
)

positions = Table(
    "paper_positions",
    metadata,
    _book_column(primary_key=True),
    Column("instrument", Text, primary_key=True),
    Column("is_open", Boolean, nullable=False),
    Column("changed_ms", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("body", Text, nullable=False),
    Index(None, "instrument", "revision"),
)

entries = Table(
    "paper_entries",
    metadata,
    _book_column(primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("time_ms", BigInteger, nullable=False),
    Column("instrument", Text),
    Column("body", Text, nullable=False),
    Index(None, "book_id", "time_ms"),
)

# A strategy's state on one market.
simulations = Table(
    "paper_simulations",
    metadata,
    _book_column(primary_key=True),
    Column("instrument", Text, primary_key=True),
    Column("until_ms", BigInteger, nullable=False),
    Column("body", Text, nullable=False),
)

# How far each market has been settled, for all books.
markets = Table(
    "paper_markets",
    metadata,
    Column("instrument", Text, primary_key=True),
    Column("is_watched", Boolean, nullable=False),
    Column("revision", BigInteger, nullable=False, index=True),  # Of its last changed row.
    Column("heard_revision", BigInteger, nullable=False),  # Rows up to this were judged ...
    Column("heard_ms", BigInteger, nullable=False),  # ... on every price up to this.
    Column("checked_ms", BigInteger, nullable=False),  # When it was last known to be up to date.
    Column("funded_ms", BigInteger, nullable=False),
    Column("split_ms", BigInteger, nullable=False),
)
