from sqlalchemy import BigInteger, Column, Table, Text

from tapeline.store.tables import metadata

counters = Table(
    "counters",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("value", BigInteger, nullable=False),
)

leases = Table(
    "leases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("fence", BigInteger, nullable=False),
    Column("expires_ms", BigInteger, nullable=False),
)

allowances = Table(
    "allowances",
    metadata,
    Column("name", Text, primary_key=True),
    Column("drained_us", BigInteger, nullable=False),
    Column("paused_until_ms", BigInteger, nullable=False),
)
