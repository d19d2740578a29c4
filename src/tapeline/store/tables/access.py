from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Connection,
    ForeignKey,
    Index,
    Table,
    Text,
    bindparam,
    false,
    select,
)

from tapeline.store.tables import account_column, metadata

accounts = Table(
    "accounts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("created_ms", BigInteger, nullable=False),
    Column("plan", Text),
    Column("waitlisted", Boolean, nullable=False, server_default=false()),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    account_column(),
    Column("name", Text, nullable=False),
    Column("secret_hash", Text, nullable=False, unique=True),
    Column("scopes", JSON, nullable=False),
    Column("created_ms", BigInteger, nullable=False),
    Column("revoked_ms", BigInteger),
)

# An app registers before anyone has signed in, so it belongs to no account.
oauth_clients = Table(
    "oauth_clients",
    metadata,
    Column("id", Text, primary_key=True),
    Column("secret_hash", Text),
    Column("registration", JSON, nullable=False),
    Column("created_ms", BigInteger, nullable=False),
)

grants = Table(
    "grants",
    metadata,
    Column("id", Text, primary_key=True),
    account_column(),
    # The key that approved it. Revoking that key ends the grant.
    Column("key_id", Text, ForeignKey("api_keys.id")),
    # None for a sign-in code, and for the web page's session that it may become.
    Column("client_id", Text, index=True),
    Column("name", Text, nullable=False),
    Column("scopes", JSON, nullable=False),
    Column("resource", Text, nullable=False),
    Column("request", JSON, nullable=False),
    Column("code_hash", Text, unique=True),
    # Every refresh token of a grant starts alike, so an old one is known without being kept.
    Column("family_hash", Text, unique=True),
    Column("refresh_hash", Text),
    Column("created_ms", BigInteger, nullable=False),
    Column("issued_ms", BigInteger),
    Column("expires_ms", BigInteger, nullable=False),
    Column("revoked_ms", BigInteger),
    Index(None, "account"),
)

access_tokens = Table(
    "access_tokens",
    metadata,
    Column("secret_hash", Text, primary_key=True),
    Column(
        "grant_id", Text, ForeignKey("grants.id", ondelete="CASCADE"), nullable=False, index=True
    ),
    Column("scopes", JSON, nullable=False),
    Column("expires_ms", BigInteger, nullable=False),
)

usage = Table(
    "usage",
    metadata,
    account_column(primary_key=True),
    Column("month_ms", BigInteger, primary_key=True),
    Column("in_month", BigInteger, nullable=False),
    Column("minute_ms", BigInteger, nullable=False),
    Column("in_minute", BigInteger, nullable=False),
)

# Who has reserved requests that it may not have spent yet.
quota_holders = Table(
    "quota_holders",
    metadata,
    account_column(primary_key=True),
    Column("holder", Text, primary_key=True),
    Column("is_recalled", Boolean, nullable=False),
)

places = Table(
    "places",
    metadata,
    account_column(primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("expires_ms", BigInteger, nullable=False),
)


_LOCK = select(accounts.c.name).filter_by(name=bindparam("name")).with_for_update(key_share=True)


def lock_account(connection: Connection, account: str) -> None:
    """Make the account's other writers wait, so that a count still holds at the commit."""
    if connection.dialect.name != "sqlite":  # Which has one writer at a time anyway.
        connection.execute(_LOCK, {"name": account})
