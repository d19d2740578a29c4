"""One rule on the latest bar of many instruments."""

import asyncio
import logging
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from tapeline.core.compute import Compute
from tapeline.core.errors import TapelineError
from tapeline.core.times import MINUTE_MS
from tapeline.language import Screen
from tapeline.research.loader import Loaded
from tapeline.research.scan_inputs import Market, ScanInputs, Setting

log = logging.getLogger(__name__)

_FETCHES_PER_VENUE = 12
_BATCH_BARS = 500_000
_UNFINISHED_PER_ACCOUNT = 4
_LAST_BATCH_S = 2
_LONGEST_S = 1800
_KEPT_MS = 5 * MINUTE_MS


class Request(NamedTuple):
    setting: Setting
    symbols: tuple[str, ...]
    screen: Screen

    @property
    def key(self) -> Hashable:
        return (*self[:-1], self.screen.where, *self.screen.columns.values())


class Skipped(NamedTuple):
    code: str
    reason: str


@dataclass(slots=True)
class Progress:
    """What a scan has found so far, by symbol as it was given."""

    started_ms: int
    judged: dict[str, Market] = field(default_factory=dict)
    matches: dict[str, list[float]] = field(default_factory=dict)
    """Their columns."""
    skipped: dict[str, Skipped] = field(default_factory=dict)


class _Scan:
    def __init__(self, request: Request, now_ms: int, inputs: ScanInputs, compute: Compute) -> None:
        self._request, self._compute = request, compute
        self._source = inputs.source(request.screen.needs, request.setting)
        self._batch: dict[str, tuple[Market, Loaded]] = {}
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
                found = await self._compute.run(lambda: self._judge(batch))
                self.progress.judged |= found.judged
                self.progress.matches |= found.matches
                self.progress.skipped |= found.skipped

    async def _run(self) -> None:
        self._batch = self._source.held(self._request.symbols, self.progress.started_ms)
        # Each venue has a queue of its own, so that a slow one holds up no other.
        queues: dict[str, list[str]] = {}
        for symbol in self._request.symbols:
            if symbol not in self._batch:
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
        for symbol in queue:
            try:
                market, loaded = await self._source.load(symbol)
            except TapelineError as error:
                self.progress.skipped[symbol] = Skipped(error.general_code, error.message)
            except Exception:
                log.exception("A scan could not load %s", symbol)
                reason = "Loading it failed on the server; its log has the cause."
                self.progress.skipped[symbol] = Skipped("internal", reason)
            else:
                self._batch[symbol] = market, loaded
                self._batch_bars += market.bar_count
                if self._batch_bars >= _BATCH_BARS:
                    await self.judge_loaded()

    def _judge(self, batch: dict[str, tuple[Market, Loaded]]) -> Progress:
        found = Progress(self.progress.started_ms)
        states, columns = self._request.screen.judge([each.inputs for _, each in batch.values()])
        rows = iter(columns.tolist())
        for (symbol, (market, loaded)), state in zip(batch.items(), states.tolist(), strict=True):
            if state != state:
                found.skipped[symbol] = Skipped("out_of_coverage", self._why_unknown(loaded))
                continue
            found.judged[symbol] = market
            if state:
                found.matches[symbol] = next(rows)
        return found

    def _why_unknown(self, loaded: Loaded) -> str:
        if reason := loaded.why_unknown([self._request.screen.where]):
            return reason
        if short := loaded.why_short(self._request.screen.needs):
            return f"The condition is unknown. {short}"
        return "The condition is unknown on the latest bar: a value is missing or undefined there."


class Scanner:
    """A scan that outlasts its call goes on, and the same request later takes it up."""

    def __init__(self, inputs: ScanInputs, compute: Compute) -> None:
        self._inputs, self._compute = inputs, compute
        self._unfinished: dict[str, dict[Hashable, _Scan]] = {}

    async def scan(self, request: Request, now_ms: int, wait_s: float) -> Progress:
        scans, key = self._unfinished.setdefault(request.setting.account, {}), request.key
        for old in [
            k for k, s in scans.items() if s.task.done() and now_ms > s.asked_ms + _KEPT_MS
        ]:
            del scans[old]
        scan = scans.get(key)
        if scan is None:
            scan = scans[key] = _Scan(request, now_ms, self._inputs, self._compute)
        scan.asked_ms = now_ms
        scan.waiting += 1
        try:
            await asyncio.wait([scan.task], timeout=wait_s)
        finally:
            scan.waiting -= 1
            unattended = [each for each in scans if not scans[each].waiting and each != key]
            for old in unattended[: 1 - _UNFINISHED_PER_ACCOUNT]:
                scans.pop(old).task.cancel()
        if not scan.task.done():
            # With every worker busy, what is loaded but not judged yet is reported as pending.
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(scan.judge_loaded()), _LAST_BATCH_S)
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
