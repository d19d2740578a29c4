"""One rule on the latest bar of many instruments."""

import asyncio
import logging
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tapeline.core.compute import Compute
from tapeline.core.errors import TapelineError
from tapeline.core.interval import Interval
from tapeline.core.series import Floats
from tapeline.core.times import LATEST_MS, MINUTE_MS
from tapeline.language import Latest, Screen
from tapeline.market.symbols import Symbols
from tapeline.research.loader import Loaded, Loader, Window

log = logging.getLogger(__name__)

_FETCHES_PER_VENUE = 12
_BATCH_MARKETS = 250
_BATCH_BARS = 500_000
_UNFINISHED_PER_ACCOUNT = 4
_LONGEST_S = 1800
_KEPT_MS = 5 * MINUTE_MS


class Request(NamedTuple):
    account: str
    symbols: tuple[str, ...]
    interval: Interval
    window: Window
    screen: Screen

    @property
    def key(self) -> Hashable:
        return (*self[:-1], self.screen.where, *self.screen.columns.values())


class Verdict(NamedTuple):
    instrument: str
    time_ms: int
    values: Floats
    """The condition, then each column."""
    is_stale: bool
    is_unsettled: bool
    is_forming: bool


class Skipped(NamedTuple):
    code: str
    reason: str


@dataclass(slots=True)
class Progress:
    """What a scan has found so far, by symbol as it was given."""

    started_ms: int
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    skipped: dict[str, Skipped] = field(default_factory=dict)
    caveats: set[str] = field(default_factory=set)
    valid_until_ms: int = LATEST_MS


class _Scan:
    def __init__(
        self, request: Request, now_ms: int, symbols: Symbols, loader: Loader, compute: Compute
    ) -> None:
        self._request, self._symbols = request, symbols
        self._loader, self._compute = loader, compute
        self._latest = Latest([request.screen.where, *request.screen.columns.values()])
        self._batch: dict[str, Loaded] = {}
        self._batch_bars = 0
        self._judging = asyncio.Lock()
        self.progress = Progress(now_ms)
        self.asked_ms, self.waiting = now_ms, 0
        self.task = asyncio.create_task(self._run())
        # Whoever waits gets the failure from the task; with nobody waiting it needs no telling.
        self.task.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def judge_loaded(self) -> None:
        batch, self._batch, self._batch_bars = self._batch, {}, 0
        async with self._judging:
            if batch:
                verdicts, skipped = await self._compute.run(lambda: self._judge(batch))
                self.progress.verdicts |= verdicts
                self.progress.skipped |= skipped

    async def _run(self) -> None:
        # Each venue has a queue of its own, so that a slow one holds up no other.
        queues: dict[str, list[str]] = {}
        for symbol in self._request.symbols:
            queues.setdefault(symbol.rpartition(":")[0].upper(), []).append(symbol)
        workers = [
            asyncio.create_task(self._work(queue))
            for symbols in queues.values()
            for queue in [iter(symbols)] * min(len(symbols), _FETCHES_PER_VENUE)
        ]
        try:
            async with asyncio.timeout(_LONGEST_S):
                await asyncio.gather(*workers)
                await self.judge_loaded()
        finally:
            for worker in workers:
                worker.cancel()

    async def _work(self, queue: Iterator[str]) -> None:
        account, _, interval, window, screen = self._request
        for symbol in queue:
            try:
                instrument = (await self._symbols.resolve(symbol, account)).instrument
                loaded = await self._loader.load(
                    account, screen.needs, instrument, interval, window
                )
            except TapelineError as error:
                self.progress.skipped[symbol] = Skipped(error.general_code, error.message)
                continue
            except Exception:
                log.exception("A scan could not load %s", symbol)
                reason = "Loading it failed on the server; its log has the cause."
                self.progress.skipped[symbol] = Skipped("internal", reason)
                continue
            self._batch[symbol] = loaded
            self._batch_bars += loaded.bar_count
            if len(self._batch) >= _BATCH_MARKETS or self._batch_bars >= _BATCH_BARS:
                await self.judge_loaded()

    def _judge(self, batch: dict[str, Loaded]) -> tuple[dict[str, Verdict], dict[str, Skipped]]:
        results = self._latest.run([loaded.inputs for loaded in batch.values()])[..., 0]
        verdicts, skipped, progress = {}, {}, self.progress
        states = results[0].tolist()
        for (symbol, loaded), state, values in zip(batch.items(), states, results.T, strict=True):
            bars = loaded.warm.bars
            progress.valid_until_ms = min(progress.valid_until_ms, bars.valid_until_ms)
            if state != state or not len(bars.series.time):
                skipped[symbol] = Skipped("out_of_coverage", self._why_unknown(loaded))
                continue
            is_stale, is_unsettled = _is_behind(loaded), loaded.is_unsettled
            if loaded.others or loaded.fields:
                said = loaded.provenance()
                is_stale = is_stale or "stale" in said
                progress.caveats = progress.caveats | {"simulated", "estimated"} & said.keys()
                progress.valid_until_ms = 0
            time_ms = int(bars.series.time[-1])
            verdicts[symbol] = Verdict(
                bars.instrument.id, time_ms, values, is_stale, is_unsettled, bars.forming > 0
            )
        return verdicts, skipped

    def _why_unknown(self, loaded: Loaded) -> str:
        if reason := loaded.why_unknown([self._request.screen.where]):
            return reason
        if short := loaded.why_short(self._request.screen.needs):
            return f"The condition is unknown. {short}"
        return "The condition is unknown on the latest bar: a value is missing or undefined there."


class Scanner:
    """A scan that outlasts its call goes on, and the same request later takes it up."""

    def __init__(self, symbols: Symbols, loader: Loader, compute: Compute) -> None:
        self._symbols, self._loader, self._compute = symbols, loader, compute
        self._unfinished: dict[str, dict[Hashable, _Scan]] = {}

    async def scan(self, request: Request, now_ms: int, wait_s: float) -> Progress:
        scans, key = self._unfinished.setdefault(request.account, {}), request.key
        for old in [
            k for k, s in scans.items() if s.task.done() and now_ms > s.asked_ms + _KEPT_MS
        ]:
            del scans[old]
        scan = scans.get(key)
        if scan is None:
            scan = scans[key] = _Scan(request, now_ms, self._symbols, self._loader, self._compute)
        scan.asked_ms = now_ms
        scan.waiting += 1
        try:
            await asyncio.wait([scan.task], timeout=wait_s)
        finally:
            scan.waiting -= 1
            unattended = [each for each in scans if not scans[each].waiting]
            for old in unattended[:-_UNFINISHED_PER_ACCOUNT]:
                if old != key:
                    scans.pop(old).task.cancel()
        if not scan.task.done():
            await asyncio.shield(scan.judge_loaded())
            return scan.progress
        if scans.get(key) is scan:
            del scans[key]
        if not scan.task.cancelled() and not isinstance(scan.task.exception(), TimeoutError):
            scan.task.result()
        return scan.progress

    async def aclose(self) -> None:
        tasks = [scan.task for scans in self._unfinished.values() for scan in scans.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _is_behind(loaded: Loaded) -> bool:
    """Whether a later bar should have closed. An imported file ends where it ends."""
    bars = loaded.warm.bars
    if bars.failure or bars.instrument.account:
        return bars.failure is not None
    closed_ms = int(bars.series.available[-1])
    return bars.instrument.calendar.bar_at(closed_ms, bars.interval)[1] <= bars.as_of_ms
