from sqlalchemy import BigInteger, Column, LargeBinary, Table, Text

from tapeline.store.tables import account_column, metadata

exports = Table(
    "exports",
    metadata,
    Column("token_hash", Text, primary_key=True),
    account_column(),
    Column("body", LargeBinary, nullable=False),
    Column("expires_ms", BigInteger, nullable=False, index=True),
)

idempotent_requests = Table(
    "idempotent_requests",
    metadata,
    account_column(primary_key=True),
    Column("key", Text, primary_key=True),
    Column("request_hash", Text, nullable=False),
    Column("body", LargeBinary),
    Column("expires_ms", BigInteger, nullable=False, index=True),
)
