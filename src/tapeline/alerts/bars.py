"""Alerts that are judged when a bar closes, on the loader and evaluator that runs use."""

import asyncio
from abc import abstractmethod
from contextlib import suppress
from functools import partial, reduce
from itertools import groupby
from operator import or_

from tapeline.alerts.conditions import program_of
from tapeline.alerts.feed import Feed, Shift
from tapeline.alerts.firings import bar_firing
from tapeline.alerts.rules import Arm
from tapeline.alerts.squads import Hit, Squad, regrouped, signal_of
from tapeline.core.compute import Compute
from tapeline.core.errors import TapelineError
from tapeline.core.interval import Interval
from tapeline.core.series import Series
from tapeline.core.times import iso
from tapeline.language import Needs, Script
from tapeline.market.live import BarWatch
from tapeline.research.insights import Insights
from tapeline.research.loader import Loaded, Loader, Window
from tapeline.research.scripts import Scripts

_BARS_AT_ONCE = 200
_INSIGHTS_S = 2
"""The longest that firings wait for their insights."""


class BarFeed(Feed):
    """Gives `_judge` each closed bar in order, once all of the scripts' inputs are in for it."""

    _watch: BarWatch | None

    def __init__(self, name: str, shift: Shift) -> None:
        super().__init__(name, shift)
        self._offered_ms = self._waited_ms = 0
        self._turn = asyncio.Lock()

    @abstractmethod
    async def _needs(self) -> Needs | None:
        """None if there is no script to run."""

    @abstractmethod
    async def _judge(self, loaded: Loaded, complete: int) -> None:
        """Of `loaded.shown`, the first `complete` bars."""

    @property
    def until_ms(self) -> int:
        return self._from_ms or 0

    def add(self, arm: Arm, from_ms: int) -> None:
        if not self.arms:
            self.interval = Interval.parse(arm.rule.interval)
            self._account, self._symbols = arm.account, signal_of(arm).symbols
        super().add(arm, from_ms)
        if self._watch and from_ms < self._offered_ms:
            # A bar closed between its commit and now. For the others, a second look is harmless.
            self._watch.close()
            self._from_ms = min(self.until_ms, from_ms)
            self._watch = self._open()

    async def on_bars(self, bars: Series) -> None:
        self._offered_ms = max(self._offered_ms, int(bars.available[-1]))
        watch = self._watch
        async with self._turn:  # A watch that was replaced still runs to its end.
            while self._watch is watch and len(bars := bars.take(bars.available > self.until_ms)):
                await self._take(bars.take(slice(_BARS_AT_ONCE)))

    def _open(self) -> BarWatch:
        self._offered_ms = self.until_ms
        return self._feeds.bars(self.instrument, self.interval, self.on_bars, self.until_ms)

    def _is_late(self, at_ms: int) -> bool:
        return at_ms <= self._waited_ms or super()._is_late(at_ms)

    async def _take(self, bars: Series) -> None:
        closes_ms = until_ms = int(bars.available[-1])
        watch = self._watch
        try:
            if needs := await self._needs():
                window = Window(None, int(bars.time[0]), int(bars.time[-1]) + 1)
                loaded = await self._shift.parts[Loader].load(
                    self._account, needs, self.instrument, self.interval, window, self._symbols
                )
                until_ms = min(closes_ms, loaded.complete_until_ms)
                if complete := len(loaded.shown.known_at(until_ms)):
                    await self._judge(loaded, complete)
            if len(judged := bars.known_at(until_ms)) and self._watch is watch:
                self._from_ms = self.evaluated_ms = int(judged.available[-1])
                self._shift.on_advance(self)
            if until_ms < closes_ms:
                # Raised, so that the feed says so and offers the rest again.
                raise _waiting(loaded, int(bars.available[len(judged)]))
        except TapelineError:
            self._waited_ms = closes_ms
            raise


class ScriptFeed(BarFeed):
    def __init__(self, name: str, shift: Shift) -> None:
        super().__init__(name, shift)
        self._squads: list[Squad] = []
        self._loaded_for: list[Squad] = []
        """The squads whose needs the load under way serves."""
        self._new: dict[Arm, None] = {}
        self._troubled: set[Arm] = set()
        self._has_new_problem = False
        self._preparing: asyncio.Task[None] | None = None

    def add(self, arm: Arm, from_ms: int) -> None:
        super().add(arm, from_ms)
        self._new[arm] = None
        if arm.problem:
            self._troubled.add(arm)

    def start(self) -> None:
        super().start()
        self._prepare()

    def close(self) -> None:
        super().close()
        if self._preparing:
            self._preparing.cancel()

    async def _needs(self) -> Needs | None:
        while preparing := self._prepare():
            await asyncio.shield(preparing)
        self._loaded_for = self._squads
        return reduce(or_, (squad.needs for squad in self._squads)) if self._squads else None

    async def _judge(self, loaded: Loaded, complete: int) -> None:
        bars, hits = loaded.shown, []
        problems: dict[Arm, str] = {}
        for squad in self._loaded_for:
            verdict = await self._shift.parts[Compute].run(
                partial(squad.judge, loaded.inputs, len(bars))
            )
            hits += [hit for hit in verdict.hits if hit.row < complete]
            problems |= verdict.problems
        for arm in self._troubled.union(problems):
            self._note_problem(arm, problems.get(arm))
        hits.sort(key=lambda hit: hit.row)
        with suppress(TimeoutError, TapelineError):
            async with asyncio.timeout(_INSIGHTS_S):
                await self._add_insights(hits, bars)
        for (row, arm), events in groupby(hits, key=lambda hit: hit[:2]):
            self._fire(arm, bars, row, list(events))

    async def _add_insights(self, hits: list[Hit], bars: Series) -> None:
        """What followed similar events, where a study of them is pinned. The newest come first."""
        insights = self._shift.parts[Insights]
        for row, arm, _, fires, more in reversed(hits):
            bar_ms = int(bars.time[row])
            if card := await insights.card(
                arm.account, arm.instrument, self.interval, fires, bar_ms
            ):
                more["insight"] = card

    def _fire(self, arm: Arm, bars: Series, row: int, hits: list[Hit]) -> None:
        closed_ms = int(bars.available[row])
        if arm.is_dropped or closed_ms <= arm.since_ms or not arm.may_fire(closed_ms):
            return
        bar = (float(bars["close"][row]), int(bars.time[row]), closed_ms)
        late = self._is_late(closed_ms)
        notices = [
            bar_firing(arm, hit.event, *bar, late=late, more=hit.more)
            for hit in (hits if arm.rule.repeat else hits[:1])
        ]
        arm.count_firing(closed_ms)
        arm.since_ms, arm.is_armed = closed_ms, arm.rule.repeat
        self._shift.ledger.note(arm, notices)
        if arm.is_done:
            self._shift.on_done(arm)

    def _note_problem(self, arm: Arm, problem: str | None) -> None:
        (self._troubled.add if problem and not arm.is_dropped else self._troubled.discard)(arm)
        if problem != arm.problem:
            arm.problem, self._has_new_problem = problem, True
            self._shift.ledger.note(arm)

    def _prepare(self) -> asyncio.Task[None] | None:
        """Scripts are compiled and planned as they come, not when the bar closes."""
        if self._preparing is None or self._preparing.done():
            is_sparse = sum(len(squad.scripts) for squad in self._squads) > 2 * len(self.arms)
            is_due = self._new or is_sparse or self._has_new_problem
            self._preparing = asyncio.create_task(self._form_squads()) if is_due else None
        return self._preparing

    async def _form_squads(self) -> None:
        while True:
            new, self._has_new_problem = list(self._new), False
            compiled = {arm: script for arm in new if (script := await self._compiled(arm))}
            regroup = partial(regrouped, self._squads, compiled)
            self._squads = await self._shift.parts[Compute].run(regroup)
            for arm in new:
                del self._new[arm]
            if not self._new:
                return

    async def _compiled(self, arm: Arm) -> Script | None:
        try:
            return (
                await program_of(self._shift.parts[Scripts], arm.account, signal_of(arm))
            ).script
        except TapelineError as error:
            if error.status == 429 or error.status >= 500:
                raise
            self._troubled.discard(arm)  # No later bar will clear this.
            arm.problem = f"Its script can no longer be compiled. {error.message}"
            self._shift.ledger.note(arm)
            return None


def _waiting(loaded: Loaded, closed_ms: int) -> TapelineError:
    names = [str(other) for other, it in loaded.others.items() if it.complete_until_ms < closed_ms]
    names += [str(ref) for ref, reading in loaded.fields.items() if reading.provenance.get("stale")]
    awaited = ", ".join(names) or "its own market's history"
    return TapelineError(
        "data_not_ready", f"The bar that closed at {iso(closed_ms)} waits for {awaited}."
    )
