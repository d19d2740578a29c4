"""Studies pinned to a definition, so that each later event shows what followed similar ones."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from sqlalchemy import Connection, delete, select, update

from tapeline.core.compute import Compute
from tapeline.core.errors import TapelineError, quoted
from tapeline.core.interval import Interval
from tapeline.core.parts import Parts
from tapeline.core.series import Flags
from tapeline.core.table import encode
from tapeline.core.times import LATEST_MS, iso
from tapeline.language import Node, Script
from tapeline.language.graph import ordered
from tapeline.language.script import Study
from tapeline.market.symbols import Symbols
from tapeline.research.loader import Loaded, Loader, Window
from tapeline.research.runs.groups import Grouping
from tapeline.research.runs.study import Observations, outcome_figures
from tapeline.research.runs.work import tidy
from tapeline.research.scripts import Scripts
from tapeline.store.changes import bump
from tapeline.store.database import Database
from tapeline.store.tables.access import lock_account
from tapeline.store.tables.runs import insights

log = logging.getLogger(__name__)

INSIGHTS = "insights"
MOST_INSIGHTS = 500
_RECORD_BARS = 100_000
"""The out-of-sample record reaches back this far at most."""
_LEAD_BARS = 200
"""How long before `valid_from` the event may lie whose condition still holds."""
_FIGURES = ("horizon", "n", "mean_pct", "median_pct", "hit_rate_pct")
_COMPARED = ("difference_pct", "interval_pct", "significant")


class Pinned(msgspec.Struct, frozen=True):
    """A copy of all that is needed of the study, which outlives the run's own results."""

    run: str
    source: str
    uses: dict[str, str]
    settings: dict[str, Any]
    cuts: dict[str, list[float]]
    rows: list[dict[str, Any]]
    """The study's figures for each horizon: overall, then with a `group`."""
    valid_from_ms: int
    """Where the study's data ends, and the out-of-sample period begins."""
    simulated: bool = False

    def in_sample(self, group: Mapping[str, Any] | None) -> list[dict[str, Any]]:
        rows = (row for row in self.rows if row.get("group") == group)
        return [{name: row[name] for name in (*_FIGURES, *_COMPARED)} for row in rows]


class Insight(NamedTuple):
    id: str
    account: str
    name: str
    description: str | None
    definition: str
    instruments: Sequence[str]
    timeframe: str
    is_active: bool
    pinned: Pinned
    created_ms: int

    def competes_with(self, other: "Insight") -> bool:
        is_alike = (self.definition, self.timeframe) == (other.definition, other.timeframe)
        return is_alike and not set(self.instruments).isdisjoint(other.instruments)


class Insights:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._database = parts, parts[Database]
        self._known: dict[str, list[Insight]] = {}
        self._database.changes.watch(INSIGHTS, self._forget)

    async def listed(self, account: str) -> list[Insight]:
        """Newest first."""
        known = self._known
        if account not in known:
            known[account] = await self._database.read(lambda db: _read(db, account))
        return known[account]

    async def find(self, account: str, insight_id: str) -> Insight:
        for insight in await self.listed(account):
            if insight.id == insight_id.strip():
                return insight
        raise TapelineError("not_found", f"No insight {quoted(insight_id)}.")

    async def save(self, insight: Insight, *, replace: bool = False) -> None:
        """Add or change one. If it is active, no other for its definition and markets stays so."""

        def work(connection: Connection) -> None:
            lock_account(connection, insight.account)
            others = [each for each in _read(connection, insight.account) if each.id != insight.id]
            namesakes = [
                each.id
                for each in others
                if each.name == insight.name and each.competes_with(insight)
            ]
            if namesakes and not replace:
                message = f"{namesakes[0]} is called {quoted(insight.name)} already."
                raise TapelineError("conflict", f"{message} Replace it, or choose another name.")
            if len(others) - len(namesakes) >= MOST_INSIGHTS:
                raise TapelineError("too_large", f"An account may have {MOST_INSIGHTS} insights.")
            rivals = [e.id for e in others if insight.is_active and e.competes_with(insight)]
            connection.execute(
                update(insights).where(insights.c.id.in_(rivals)), {"is_active": False}
            )
            connection.execute(delete(insights).where(insights.c.id.in_([insight.id, *namesakes])))
            row = insight._asdict() | {"pinned": encode(insight.pinned).decode()}
            connection.execute(insights.insert(), row)
            bump(connection, INSIGHTS)

        await self._database.write(work)

    async def remove(self, insight: Insight) -> None:
        def work(connection: Connection) -> None:
            connection.execute(delete(insights).filter_by(id=insight.id))
            bump(connection, INSIGHTS)

        await self._database.write(work)

    async def card(
        self, account: str, instrument: str, interval: Interval, condition: Node, time_ms: int
    ) -> dict[str, Any] | None:
        """What followed events like the one on this bar, if a study of them is pinned.

        `condition` is a scan's `where` or an alert's event. Equal computations are one node, so
        an insight follows its event into any script that holds it. This never raises: a firing
        must go out even if its insight cannot be worked out.
        """
        try:
            for insight in await self.listed(account):
                is_here = instrument in insight.instruments and insight.timeframe == str(interval)
                if not (insight.is_active and is_here):
                    continue
                script = await self._script(insight)
                if script.study and _condition(script.study) in ordered([condition]):
                    loaded = await self._load(insight, script, instrument, time_ms + 1)
                    compute = self._parts[Compute]
                    if card := await compute.run(lambda: _card(insight, script, loaded, time_ms)):  # noqa: B023
                        return card
        except Exception:
            log.exception("An insight on %s could not be worked out", instrument)
        return None

    async def record(self, insight: Insight) -> list[dict[str, Any]]:
        """What has followed the events since the study ended, on all of its instruments."""
        script = await self._script(insight)
        every = [await self._load(insight, script, each, LATEST_MS) for each in insight.instruments]
        markets = [loaded for loaded in every if len(loaded.shown)]

        def work() -> list[dict[str, Any]]:
            assert script.study
            seen = Observations(script.study, markets)
            return _out_of_sample(insight, seen, seen.events)

        return await self._parts[Compute].run(work) if markets else []

    async def _script(self, insight: Insight) -> Script:
        pinned = insight.pinned
        program = await self._parts[Scripts].compile(
            insight.account, source=pinned.source, settings=pinned.settings, uses=pinned.uses
        )
        return program.script

    async def _load(self, insight: Insight, script: Script, name: str, end_ms: int) -> Loaded:
        instrument = (await self._parts[Symbols].resolve(name, insight.account)).instrument
        interval = Interval.parse(insight.timeframe)
        start_ms = instrument.calendar.bars_back(insight.pinned.valid_from_ms, _LEAD_BARS, interval)
        window = Window(_RECORD_BARS, start_ms, end_ms)
        return await self._parts[Loader].load(
            insight.account, script.needs, instrument, interval, window
        )

    def _forget(self) -> None:
        self._known = {}


def _condition(study: Study) -> Node:
    """What turns true. A study of a named event has that event, not its condition, as `state`."""
    return next(iter(study.events.fires.args), study.events.fires)


def _card(insight: Insight, script: Script, loaded: Loaded, time_ms: int) -> dict[str, Any] | None:
    study, bars, pinned = script.study, loaded.shown, insight.pinned
    # Before the study's end, its figures would tell the future.
    if not study or not len(bars) or bars.time[-1] != time_ms:
        return None
    if bars.available[-1] < pinned.valid_from_ms:
        return None
    seen = Observations(study, [loaded])
    rows = np.flatnonzero(seen.events[0])
    if not len(rows) or seen.of(_condition(study))[0, -1] != 1:
        return None
    grouping, latest = Grouping(study.by, pinned.cuts), rows[-1]
    group = grouping.group_at({name: each[0, latest] for name, each in seen.dimensions.items()})
    group = group if group and pinned.in_sample(group) else None
    similar = seen.events
    if group:
        groups = grouping.split(seen.dimensions, seen.events)
        similar = next(mask for labels, mask in groups if labels == group)
    card = {
        "id": insight.id,
        "name": insight.name,
        "event_time": iso(bars.time[latest]),
        "group": group,
        "in_sample": pinned.in_sample(group),
        "valid_from": iso(pinned.valid_from_ms),
        "out_of_sample": _out_of_sample(insight, seen, similar),
    }
    return card | {"text": _sentence(card)} | ({"simulated": True} if pinned.simulated else {})


def _out_of_sample(insight: Insight, seen: Observations, events: Flags) -> list[dict[str, Any]]:
    later = events & (seen.times >= insight.pinned.valid_from_ms)
    rows = (
        {"horizon": h} | outcome_figures(seen.returns(h), *seen.excursions(h), later)
        for h in seen.study.horizons
    )
    return [tidy({name: row[name] for name in _FIGURES}, 6) for row in rows]


def _sentence(card: Mapping[str, Any]) -> str:
    """At the longest horizon, for a push message."""
    before, since = card["in_sample"][-1], card["out_of_sample"][-1]
    if not before["n"]:
        return "The pinned study has no finished event like this one."
    text = (
        f"{before['horizon']} bars after {before['n']} similar events: mean "
        f"{before['mean_pct']:+.2f}%, up in {before['hit_rate_pct']:.0f}% of them"
        f"{'' if before['significant'] else ', not distinguishable from chance'}."
    )
    if since["n"]:
        text += f" Since the study: mean {since['mean_pct']:+.2f}% (n={since['n']})."
    return text


def _read(connection: Connection, account: str) -> list[Insight]:
    query = select(insights).filter_by(account=account).order_by(insights.c.created_ms.desc(), "id")
    return [
        Insight(**row._asdict())._replace(pinned=msgspec.json.decode(row.pinned, type=Pinned))
        for row in connection.execute(query)
    ]
