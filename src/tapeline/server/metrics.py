"""Prometheus metrics. A request only adds to a tally; all else is done by the scrape."""

import asyncio
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import msgspec
from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import Connection, func, select

from tapeline.alerts.store import IS_ACTIVE
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.notify.log import count_of
from tapeline.research.runs.records import UNFINISHED
from tapeline.server.traffic import BUCKETS_S, Traffic
from tapeline.store.database import Database
from tapeline.store.tables.alerts import alert_feeds, alerts
from tapeline.store.tables.coordination import leases
from tapeline.store.tables.notify import deliveries
from tapeline.store.tables.runs import runs

MEDIA_TYPE = b"text/plain; version=0.0.4; charset=utf-8"
_SHARE_S = 5
_DATABASE_S = 5


class Worker(NamedTuple):
    """One of `serve --workers N`. A scrape may reach any, so they share figures in a folder."""

    number: int
    folder: Path


class _Family(NamedTuple):
    name: str
    documentation: str
    type: str
    samples: list[tuple[str, dict[str, str], float]]


class _Collected(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics


class Metrics:
    def __init__(self, parts: Parts, traffic: Traffic, worker: Worker | None) -> None:
        self._parts, self._traffic, self._worker = parts, traffic, worker

    async def text(self) -> bytes:
        own = self._of_all_workers(self._worker) if self._worker else list(self._of_this_process())
        shared: list[Metric] = []
        with suppress(TapelineError, TimeoutError):
            async with asyncio.timeout(_DATABASE_S):
                shared = await self._parts[Database].read(self._of_the_database)
        up = _gauge("database_up", "Whether the database answered this scrape.", bool(shared))
        return generate_latest(_Collected([*own, up, *shared]))

    async def share(self) -> None:
        while self._worker:
            self._write(self._worker)
            await asyncio.sleep(_SHARE_S)

    def _write(self, worker: Worker) -> None:
        label = {"worker": str(worker.number)}
        families = [
            (
                m.name,
                m.documentation,
                m.type,
                [(s.name, s.labels | label, s.value) for s in m.samples],
            )
            for m in self._of_this_process()
        ]
        draft = worker.folder / f"{os.getpid()}.draft"
        with suppress(OSError):
            draft.write_bytes(msgspec.json.encode(families))
            draft.replace(worker.folder / f"{worker.number}.json")

    def _of_all_workers(self, worker: Worker) -> list[Metric]:
        self._write(worker)  # Its own come from the file too, so that no count ever steps back.
        merged: dict[str, Metric] = {}
        for path in sorted(worker.folder.glob("*.json")):
            for family in msgspec.json.decode(path.read_bytes(), type=list[_Family]):
                metric = merged.setdefault(family.name, Metric(*family[:3]))
                for sample in family.samples:
                    metric.add_sample(*sample)
        return list(merged.values())

    def _of_this_process(self) -> Iterator[Metric]:
        traffic, labels = self._traffic, ["operation", "outcome"]
        about = "Time to answer. The outcome is ok, an error's code, or refused for a tool's error."
        times = HistogramMetricFamily("tapeline_request_seconds", about, labels=labels)
        bounds = [*map(str, BUCKETS_S), "+Inf"]
        for key, (*counts, seconds) in traffic.tallies.items():
            times.add_metric(key, list(zip(bounds, accumulate(counts), strict=True)), seconds)
        yield times
        yield _gauge("requests_under_way", "Requests being answered.", len(traffic.calls))
        yield _gauge("streams_open", "Open notification streams.", len(traffic.streams))
        yield _gauge("loop_lag_seconds", "How late the event loop last woke.", traffic.lag_s)
        yield from ProcessCollector(registry=None).collect()

    def _of_the_database(self, connection: Connection) -> list[Metric]:
        def count(rows: object, *where: object) -> int:
            counted = select(func.count()).select_from(rows).where(*where)  # type: ignore[arg-type]
            return connection.execute(counted).scalar_one()

        is_held = leases.c.expires_ms > self._parts[Clock].now_ms()
        held = GaugeMetricFamily("tapeline_leases_held", "Leases with a holder.", labels=["kind"])
        kinds = Counter[str]()
        for name, is_so in connection.execute(select(leases.c.name, is_held)):
            kinds[name.rpartition("/")[0] or name] += is_so
        for kind, number in sorted(kinds.items()):
            held.add_metric([kind], number)
        feeds = GaugeMetricFamily("tapeline_alert_feeds", "Feeds of alerts.", labels=["state"])
        states = [health["state"] for health in connection.scalars(select(alert_feeds.c.health))]
        for state in sorted({"stale", *states}):
            feeds.add_metric([state], states.count(state))
        unfinished = count(runs, runs.c.status.in_(UNFINISHED))
        return [
            held,
            feeds,
            _gauge("alerts_active", "Active alerts.", count(alerts, IS_ACTIVE)),
            _gauge("newest_notification", "The log's newest number.", count_of(connection)),
            _gauge("deliveries_pending", "Messages not yet taken by a target.", count(deliveries)),
            _gauge("runs_unfinished", "Runs that are queued or running.", unfinished),
        ]


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"tapeline_{name}", about, value=value)
