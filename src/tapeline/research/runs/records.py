"""Runs in the database, which is also their queue."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec
from cachetools import LRUCache
from sqlalchemy import ColumnElement, Connection, Row, delete, func, select, update

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError, quoted
from tapeline.core.plans import Plan
from tapeline.core.series import Series
from tapeline.core.table import encode
from tapeline.core.times import DAY_MS, iso
from tapeline.research.runs.request import RunRequest
from tapeline.research.runs.work import Progress, Result
from tapeline.store.changes import bump
from tapeline.store.chunks import pack, unpack
from tapeline.store.database import Database
from tapeline.store.tables.access import lock_account
from tapeline.store.tables.runs import run_results, runs

RUNS = "runs"
"""The topic that is bumped when a run is added or ends."""
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = ("queued", "running")
HOLD_MS = 15_000
"""How long a run stays with a process that has stopped reporting on it."""
RESULTS_KEPT_MS = 30 * DAY_MS
MOST_UNFINISHED = 200
_PART_ROWS = 16_384
_CACHE_BYTES = 256 << 20
_REQUEST = msgspec.json.Decoder(RunRequest)


class Run(NamedTuple):
    id: str
    account: str
    kind: str
    script: str | None
    """The saved version; None for text."""
    label: str | None
    request: RunRequest
    created_ms: int
    number: int = 0
    status: Status = "queued"
    phase: str = "queued"
    pct: int = 0
    summary: Mapping[str, Any] = {}
    layout: Mapping[str, Any] = {}
    failure: Mapping[str, Any] | None = None
    finished_ms: int | None = None
    expires_ms: int | None = None
    holder: str | None = None
    """New for each attempt, so that a process that was paused cannot write on waking."""
    held_until_ms: int = 0
    attempts: int = 0

    @property
    def is_finished(self) -> bool:
        return self.status not in UNFINISHED


def new_run_id() -> str:
    return f"run_{secrets.token_hex(8)}"


def packed(result: Result) -> list[dict[str, Any]]:
    """Call it off the event loop."""
    return [
        {"name": name, "part": part, "data": pack(rows.take(slice(start, start + _PART_ROWS)))}
        for name, rows in result.tables.items()
        for part, start in enumerate(range(0, len(rows), _PART_ROWS))
    ]


class Runs:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock
        self._tables: LRUCache[tuple[str, str], Series] = LRUCache(
            _CACHE_BYTES, getsizeof=lambda rows: min(rows.nbytes + 1000, _CACHE_BYTES)
        )

    async def add(self, run: Run, plan: Plan, *, is_taken: bool) -> Run:
        """`is_taken` if this process starts it at once."""
        run = run._replace(**self._taken(), attempts=1) if is_taken else run
        unfinished = select(func.count()).where(
            runs.c.account == run.account, runs.c.status.in_(UNFINISHED)
        )

        def work(connection: Connection) -> Run:
            lock_account(connection, run.account)
            count = connection.execute(unfinished).scalar_one() + 1
            plan.check_count("runs", count)
            if count > MOST_UNFINISHED:
                message = f"{MOST_UNFINISHED} of this account's runs are waiting. Let some end."
                raise TapelineError("busy", message, retry_after_s=5)
            added = run._replace(number=bump(connection, RUNS))
            written = {"request": encode(run.request).decode(), "summary": None, "layout": None}
            connection.execute(runs.insert(), added._asdict() | written)
            return added

        return await self._database.write(work)

    async def find(self, account: str, run_id: str) -> Run:
        query = select(runs).filter_by(account=account, id=run_id.strip())
        if row := await self._database.read(lambda db: db.execute(query).first()):
            return _run(row)
        raise TapelineError("not_found", f"No run {quoted(run_id)}. list_runs has them all.")

    async def listed(
        self,
        account: str,
        limit: int,
        *,
        before: int | None = None,
        script: str | None = None,
        **equal: str | None,
    ) -> list[Run]:
        """Newest first, those numbered under `before`. A script with no version is any of them."""
        given = {name: value for name, value in equal.items() if value}
        query = select(runs).filter_by(account=account, **given)
        if script:
            versions = runs.c.script.startswith(f"{script}@", autoescape=True)
            query = query.where(versions | (runs.c.script == script))
        if before:
            query = query.where(runs.c.number < before)
        query = query.order_by(runs.c.number.desc()).limit(limit)
        return await self._database.read(lambda db: list(map(_run, db.execute(query))))

    async def table(self, run: Run, name: str) -> Series:
        """`trades`, `equity`, `grid`, `events`, `path` or `outputs`, with no rows left out."""
        self.require_results(run)
        if name not in run.layout["tables"]:
            has = ", ".join(run.layout["tables"])
            raise TapelineError("not_found", f"A run of this {run.kind} has {has}, and no {name}.")
        if (rows := self._tables.get((run.id, name))) is None:
            query = select(run_results.c.data).filter_by(run=run.id, name=name).order_by("part")
            rows = self._tables[run.id, name] = await self._database.read(
                lambda db: Series.joined([unpack(data) for data in db.scalars(query)])
            )
        return rows

    def require_results(self, run: Run) -> None:
        if not run.is_finished:
            message = f"{run.id} is {run.status}, at {run.pct} %. Wait for it with get_run."
            raise TapelineError("run_not_finished", message, retry_after_s=1)
        if run.failure:
            raise TapelineError("run_failed", f"{run.id} has no results. {run.failure['message']}")
        if run.expires_ms and run.expires_ms <= self._clock.now_ms():
            message = f"The rows of {run.id} were kept until {iso(run.expires_ms)}. Run it again."
            raise TapelineError("not_found", message)

    async def cancel(self, run: Run) -> Run:
        """One that has ended stays as it is."""
        failure = {"kind": "cancelled", "message": "It was cancelled.", "retryable": True}
        ended = self._ended("cancelled") | {"failure": failure}
        await self._change(ended, runs.c.id == run.id, runs.c.status.in_(UNFINISHED))
        return await self.find(run.account, run.id)

    async def claim(self, run_id: str | None = None) -> Run | None:
        """The oldest run that is queued, or whose process has gone."""
        free = select(runs.c.id).where(
            runs.c.status.in_(UNFINISHED), runs.c.held_until_ms <= self._clock.now_ms()
        )
        free = free.filter_by(id=run_id) if run_id else free.order_by(runs.c.number).limit(1)

        def work(connection: Connection) -> Run | None:
            if found := connection.scalar(free.with_for_update(skip_locked=True)):
                take = update(runs).filter_by(id=found).returning(runs)
                values = self._taken() | {"attempts": runs.c.attempts + 1}
                return _run(connection.execute(take.values(values)).one())
            return None

        # Looking first keeps idle processes from queueing for the write lock.
        is_any = await self._database.read(lambda db: db.scalar(free))
        return await self._database.write(work) if is_any else None

    async def report(self, run: Run, progress: Progress) -> bool:
        """Keep the run, and note its progress. False if it was cancelled or taken over."""
        values = {"phase": progress.phase, "pct": progress.pct}
        renew = update(runs).where(*_held(run)).values(values | self._renewed())
        return await self._database.write(lambda db: db.execute(renew).rowcount == 1)

    async def release(self, run: Run) -> None:
        """Put it back in the queue, because this process is stopping. That is not an attempt."""
        queued = {"status": "queued", "phase": "queued", "pct": 0, "held_until_ms": 0}
        await self._change(queued | {"attempts": run.attempts - 1}, *_held(run))

    async def fail(self, run: Run, failure: Mapping[str, Any]) -> None:
        await self._change(self._ended("failed") | {"failure": failure}, *_held(run))

    async def succeed(
        self, run: Run, result: Result, parts: Sequence[dict[str, Any]]
    ) -> Run | None:
        """None if the run is no longer this process's."""
        now_ms = self._clock.now_ms()
        expiry = {"expires_ms": now_ms + RESULTS_KEPT_MS}
        layout = result.layout | {"tables": list(result.tables)}
        values: dict[str, Any] = {
            **self._ended("succeeded"),
            **expiry,
            "pct": 100,
            "layout": layout,
        }
        finish = update(runs).where(*_held(run))

        def work(connection: Connection) -> Run | None:
            summary = {"summary": encode(result.summary).decode()}
            if not connection.execute(finish, values | summary).rowcount:
                return None
            if parts:
                rows = [part | expiry | {"run": run.id} for part in parts]
                connection.execute(run_results.insert(), rows)
            bump(connection, RUNS)
            return run._replace(**values, summary=result.summary)

        return await self._database.write(work)

    async def drop_expired(self) -> None:
        expired = delete(run_results).where(run_results.c.expires_ms <= self._clock.now_ms())
        await self._database.write(lambda db: db.execute(expired))

    async def _change(self, values: Mapping[str, Any], *where: ColumnElement[bool]) -> None:
        def work(connection: Connection) -> None:
            if connection.execute(update(runs).where(*where).values(**values)).rowcount:
                bump(connection, RUNS)

        await self._database.write(work)

    def _taken(self) -> dict[str, Any]:
        started = {"status": "running", "phase": "loading", "pct": 0}
        return started | {"holder": secrets.token_hex(8)} | self._renewed()

    def _renewed(self) -> dict[str, Any]:
        return {"held_until_ms": self._clock.now_ms() + HOLD_MS}

    def _ended(self, status: Status) -> dict[str, Any]:
        return {"status": status, "phase": "ended", "finished_ms": self._clock.now_ms()}


def _held(run: Run) -> tuple[ColumnElement[bool], ...]:
    return runs.c.id == run.id, runs.c.holder == run.holder, runs.c.status == "running"


def _run(row: Row[Any]) -> Run:
    read = {
        "request": _REQUEST.decode(row.request),
        "summary": msgspec.json.decode(row.summary or "{}"),
        "layout": row.layout or {},
    }
    return Run(**row._asdict() | read)
