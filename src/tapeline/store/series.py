"""Stored series: their rows, and which ranges of time are held, known-empty ones included."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    and_,
    bindparam,
    delete,
    func,
    select,
    text,
    update,
)

from tapeline.core.ranges import Range, Ranges, united
from tapeline.core.series import Series
from tapeline.core.times import EARLIEST_MS, LATEST_MS
from tapeline.store.changes import bump
from tapeline.store.chunks import pack, split, unpack
from tapeline.store.tables.market import PUBLIC, chunks, series

REWRITES = "series"
"""The topic that is bumped when held rows change. Adding rows leaves what others cached true."""

Merge = Callable[[Series, Series], Series]


class SeriesKey(NamedTuple):
    dataset: str
    target: str
    interval: str = ""
    adjustment: str = "none"
    account: str = PUBLIC


@dataclass(frozen=True, slots=True)
class Holding:
    """What the store has of one series."""

    id: int | None = None
    coverage: Ranges = ()
    notes: dict[str, Any] = field(default_factory=dict)
    first_ms: int | None = None
    last_ms: int | None = None


def _of_series(column: ColumnElement[Any]) -> ColumnElement[Any]:
    return select(column).where(chunks.c.series_id == series.c.id).scalar_subquery()


_IS_KEY = and_(*(series.c[name] == bindparam(name) for name in SeriesKey._fields))
_HOLDINGS = select(
    series,
    _of_series(func.min(chunks.c.first_ms)).label("first_ms"),
    select(chunks.c.last_ms)
    .where(chunks.c.series_id == series.c.id)
    .order_by(chunks.c.first_ms.desc())
    .limit(1)
    .scalar_subquery()
    .label("last_ms"),
)
_HOLDING = _HOLDINGS.where(_IS_KEY)
_IN_SERIES = chunks.c.series_id == bindparam("id")
# The chunk that starts last at or before the range may reach into it.
_FROM = select(func.max(chunks.c.first_ms)).where(_IN_SERIES, chunks.c.first_ms <= bindparam("lo"))
_TOUCHED = and_(
    _IN_SERIES,
    chunks.c.first_ms >= func.coalesce(_FROM.correlate(None).scalar_subquery(), bindparam("lo")),
    chunks.c.first_ms < bindparam("hi"),
)
_READ = select(chunks.c.data).where(_TOUCHED).order_by(chunks.c.first_ms)
_SIZE = select(func.length(chunks.c.data)).where(_TOUCHED)
_DELETE = delete(chunks).where(_TOUCHED)
_DESCRIBE = update(series).where(series.c.id == bindparam("series_id"))
_LOCK = text(
    'INSERT INTO series (dataset, target, "interval", adjustment, account, coverage, notes) '
    "VALUES (:dataset, :target, :interval, :adjustment, :account, '[]', '{}') "
    'ON CONFLICT (dataset, target, "interval", adjustment, account) '
    "DO UPDATE SET dataset = excluded.dataset"
)
_OPEN_CHUNK_BYTES = 16_000


def holding(connection: Connection, key: SeriesKey) -> Holding:
    row = connection.execute(_HOLDING, key._asdict()).first()
    return _holding(row) if row else Holding()


def holdings(
    connection: Connection, dataset: str, targets: Iterable[str], account: str = PUBLIC
) -> dict[SeriesKey, Holding]:
    """Every stored series of these targets that is public or the account's own."""
    found = _HOLDINGS.where(
        series.c.account.in_({PUBLIC, account}),
        series.c.dataset == dataset,
        series.c.target.in_(targets),
    )
    return {_key(row): _holding(row) for row in connection.execute(found)}


def public_holdings(connection: Connection, prefix: str) -> dict[SeriesKey, Holding]:
    """Every public series whose dataset begins with `prefix`."""
    found = _HOLDINGS.where(series.c.account == PUBLIC, series.c.dataset.startswith(prefix))
    return {_key(row): _holding(row) for row in connection.execute(found)}


def size_bytes(connection: Connection, prefix: str) -> int:
    sizes = select(func.sum(func.length(chunks.c.data))).select_from(chunks.join(series))
    return int(connection.scalar(sizes.where(series.c.dataset.startswith(prefix))) or 0)


def read(
    connection: Connection, held: Holding, start_ms: int = EARLIEST_MS, end_ms: int = LATEST_MS
) -> Series:
    """The rows of a range, and the others in the same chunks."""
    found = connection.scalars(_READ, {"id": held.id, "lo": start_ms, "hi": end_ms})
    return Series.joined([unpack(data) for data in found])


def add(
    connection: Connection,
    key: SeriesKey,
    rows: Series,
    covered: Iterable[Range],
    *,
    merge: Merge = Series.merged,
    notes: dict[str, Any] | None = None,
) -> None:
    """Store rows, and the ranges that are now held whole. `merge` joins stored and new rows.

    Whoever changes rows inside a range that was already held must also bump `REWRITES`.
    """
    held = lock(connection, key)
    if len(rows) and merge is Series.merged and _opens_a_chunk(connection, held, rows):
        _insert(connection, held, rows)
    elif len(rows):
        bounds = {"id": held.id, "lo": int(rows.time[0]), "hi": int(rows.time[-1]) + 1}
        stored = read(connection, held, int(rows.time[0]), int(rows.time[-1]) + 1)
        connection.execute(_DELETE, bounds)
        _insert(connection, held, merge(stored, rows))
    _describe(connection, held, [*held.coverage, *covered], notes)


def replace(
    connection: Connection,
    key: SeriesKey,
    rows: Series,
    covered: Iterable[Range],
    *,
    notes: dict[str, Any] | None = None,
) -> None:
    """Put these rows in place of the whole series, and have every process drop its copy."""
    held = lock(connection, key)
    connection.execute(delete(chunks).where(_IN_SERIES), {"id": held.id})
    _insert(connection, held, rows)
    _describe(connection, held, covered, notes)
    bump(connection, REWRITES)


def drop_before(connection: Connection, key: SeriesKey, start_ms: int) -> None:
    """Forget the rows before a time. Only for series that no process keeps in memory."""
    held = lock(connection, key)
    older = and_(_IN_SERIES, chunks.c.first_ms < start_ms)
    kept = read(connection, held, start_ms, start_ms).between(start_ms, LATEST_MS)
    connection.execute(delete(chunks).where(older), {"id": held.id})
    _insert(connection, held, kept)
    _describe(connection, held, [(max(a, start_ms), b) for a, b in held.coverage], None)


def lock(connection: Connection, key: SeriesKey) -> Holding:
    """Make the series if need be, and keep other writers from it until the commit."""
    connection.execute(_LOCK, key._asdict())
    return holding(connection, key)


def _opens_a_chunk(connection: Connection, held: Holding, rows: Series) -> bool:
    """Rows after all the others do not rewrite a long chunk: each closing bar would pay for it."""
    if held.last_ms is None:
        return True
    last = {"id": held.id, "lo": held.last_ms, "hi": held.last_ms + 1}
    return bool(rows.time[0] > held.last_ms) and connection.scalar(_SIZE, last) > _OPEN_CHUNK_BYTES


def _insert(connection: Connection, held: Holding, rows: Series) -> None:
    values = [
        {
            "series_id": held.id,
            "first_ms": int(run.time[0]),
            "last_ms": int(run.time[-1]),
            "data": pack(run),
        }
        for run in split(rows)
    ]
    if values:
        connection.execute(chunks.insert(), values)


def _describe(
    connection: Connection, held: Holding, covered: Iterable[Range], notes: dict[str, Any] | None
) -> None:
    coverage = [[int(start), int(end)] for start, end in united(covered)]
    said = {"coverage": coverage, "notes": held.notes | (notes or {})}
    connection.execute(_DESCRIBE, {"series_id": held.id} | said)


def _key(row: Any) -> SeriesKey:
    return SeriesKey(*(row._mapping[name] for name in SeriesKey._fields))


def _holding(row: Any) -> Holding:
    coverage = tuple((start, end) for start, end in row.coverage)
    return Holding(row.id, coverage, row.notes, row.first_ms, row.last_ms)
