"""Stored instruments: the venues' listings, looked-up tickers and each account's files."""

from collections.abc import Sequence

import msgspec
from sqlalchemy import Connection, select

from tapeline.core.instrument import Instrument
from tapeline.store.database import upsert
from tapeline.store.tables.market import PUBLIC, instruments, listings

_DECODER = msgspec.json.Decoder(Instrument)


def load(connection: Connection, source: str, account: str = PUBLIC) -> list[Instrument]:
    found = select(instruments.c.details).where(
        instruments.c.source == source, instruments.c.account == account
    )
    return [_DECODER.decode(details) for details in connection.scalars(found)]


def save(connection: Connection, found: Sequence[Instrument]) -> None:
    insert = upsert(connection, instruments)
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=instruments.primary_key, set_={"details": insert.excluded.details}
        ),
        [
            {
                "account": instrument.account or PUBLIC,
                "source": instrument.source,
                "id": instrument.id,
                "details": msgspec.json.encode(instrument).decode(),
            }
            for instrument in sorted(found, key=lambda instrument: instrument.id)
        ],
    )


def listed_ms(connection: Connection, source: str) -> int | None:
    """When the source's whole listing was last saved."""
    saved_ms: int | None = connection.scalar(select(listings.c.fetched_ms).filter_by(source=source))
    return saved_ms


def mark_listed(connection: Connection, source: str, now_ms: int) -> None:
    connection.execute(
        upsert(connection, listings)
        .values(source=source, fetched_ms=now_ms)
        .on_conflict_do_update(index_elements=["source"], set_={"fetched_ms": now_ms})
    )
