"""Does runs in this process. Any number of processes share the queue."""

import asyncio
import logging
from contextlib import suppress
from math import inf
from typing import Any

from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.core.plans import Plan
from tapeline.research.runs.execute import execute
from tapeline.research.runs.records import RUNS, Run, Runs, packed
from tapeline.research.runs.work import Progress, RunCompute
from tapeline.store.database import Database

log = logging.getLogger(__name__)

MOST_ATTEMPTS = 3
_REPORT_S = 0.25
_LOOK_S = 1.0
_TIDY_S = 3600
_KINDS = {
    "insufficient_data": "out_of_coverage",
    "invalid_symbol": "out_of_coverage",
    "timeframe_not_served": "out_of_coverage",
    "depth_too_large": "plan_limit",
    "plan_limit": "plan_limit",
    "busy": "busy",
    "upstream_timeout": "timeout",
    "internal_error": "internal",
}
_RETRYABLE_EXIT = 5


class Worker:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._runs, self._compute = parts, parts[Runs], parts[RunCompute]
        self._room = max(4, self._compute.workers)
        self._tasks: dict[str, asyncio.Task[Run | None]] = {}
        self._changed = asyncio.Event()
        self.is_serving = False
        """False in a single command, which does only the run that it waits for."""
        parts[Database].changes.watch(RUNS, self._wake)

    async def submit(self, run: Run, plan: Plan, *, will_wait: bool) -> Run:
        starts_now = (self.is_serving or will_wait) and len(self._tasks) < self._room
        run = await self._runs.add(run, plan, is_taken=starts_now)
        if starts_now:
            self._start(run)
        return run

    async def wait(self, run: Run, seconds: float) -> Run:
        """The run as it stands when it has ended, or after so long."""
        now = asyncio.get_running_loop().time
        deadline = now() + seconds
        while not run.is_finished and (left := deadline - now()) > 0:
            changed = self._changed
            if not self.is_serving and run.id not in self._tasks:
                self._start(await self._runs.claim(run.id))
            if task := self._tasks.get(run.id):
                await asyncio.wait([task], timeout=None if left == inf else left)
                if task.done() and not task.cancelled() and (ended := task.result()):
                    return ended
            elif not (run := await self._runs.find(run.account, run.id)).is_finished:
                await _until(changed, min(left, _LOOK_S))
            run = await self._runs.find(run.account, run.id)
        return run

    async def serve(self) -> None:
        """Take runs from the queue for as long as there is room."""
        self.is_serving = True
        now, tidy_at = asyncio.get_running_loop().time, 0.0
        while True:
            changed = self._changed
            if now() >= tidy_at:
                await self._runs.drop_expired()
                tidy_at = now() + _TIDY_S
            while len(self._tasks) < self._room and (run := await self._runs.claim()):
                self._start(run)
            await _until(changed, _LOOK_S)

    async def aclose(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def _start(self, run: Run | None) -> None:
        def forget(task: asyncio.Task[Run | None]) -> None:
            if run and self._tasks.get(run.id) is task:
                del self._tasks[run.id]
            if len(self._tasks) + 1 >= self._room:
                self._wake()

        if run:
            self._tasks[run.id] = asyncio.create_task(self._hold(run))
            self._tasks[run.id].add_done_callback(forget)

    async def _hold(self, run: Run) -> Run | None:
        """Report on the run while it is done, and stop it if it is no longer ours."""
        progress = Progress()
        work = asyncio.create_task(self._do(run, progress))
        try:
            while not (await asyncio.wait([work], timeout=_REPORT_S))[0]:
                # With the database away, the work goes on: nobody can take it over either.
                with suppress(TapelineError):
                    if not await self._runs.report(run, progress):
                        return None
            return work.result()
        except TapelineError as error:
            log.warning("%s could not be saved, and will be run again: %s", run.id, error)
            return None
        except asyncio.CancelledError:
            work.cancel()
            with suppress(TapelineError):
                await self._runs.release(run)
            raise
        finally:
            progress.is_stopped = True
            work.cancel()

    async def _do(self, run: Run, progress: Progress) -> Run | None:
        try:
            if run.attempts > MOST_ATTEMPTS:
                raise TapelineError(
                    "internal_error",
                    f"The process ended during this run {MOST_ATTEMPTS} times, perhaps for lack of "
                    "memory. Try a shorter window.",
                )
            result = await execute(self._parts, run.account, run.request, progress)
            progress.reach("saving", 0)
            parts = await self._compute.run(lambda: packed(result))
        except TapelineError as error:
            await self._runs.fail(run, _failure(error))
        except Exception:
            log.exception("%s failed", run.id)
            message = "The run failed on the server; its log has the cause."
            await self._runs.fail(run, _failure(TapelineError("internal_error", message)))
        else:
            return await self._runs.succeed(run, result, parts)
        return None


def _failure(error: TapelineError) -> dict[str, Any]:
    is_retryable = error.exit_code == _RETRYABLE_EXIT
    kind = "plan_limit" if "limit" in error.details else _KINDS.get(error.code)
    return {
        "kind": kind or ("data_not_ready" if is_retryable else "script"),
        "code": error.code,
        "message": error.message,
        "retryable": is_retryable,
    }


async def _until(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
