"""The requests under way in this process: how many may be, and how each one ends."""

import asyncio
import logging
from bisect import bisect_left
from collections import defaultdict
from time import monotonic
from typing import Any

from tapeline.core.errors import TapelineError
from tapeline.core.settings import Settings
from tapeline.server.request import Request, overloaded

log = logging.getLogger(__name__)

BUCKETS_S = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0)
BODY_SILENCE_S = 30
BACKLOG_S, BACKLOG_REQUESTS = 1.0, 256
"""Requests queue in their sockets, where they cannot be counted. But if one turn of the loop has
begun this many and taken this long, the rest of that turn has waited as long, and is refused."""
CROWD = 64
"""With more than this under way, no more is taken on while the loop is `BACKLOG_S` late."""
_TICK_S = 0.1


def stopping() -> TapelineError:
    return TapelineError(
        "service_unavailable", "The server is stopping. Try again.", retry_after_s=1
    )


class Traffic:
    def __init__(self, settings: Settings) -> None:
        self._most_calls, self._most_streams = settings.max_requests, settings.max_streams
        self.calls: dict[Request, asyncio.Task[Any] | None] = {}
        self.streams: dict[Request, asyncio.Task[Any] | None] = {}
        self.tallies: defaultdict[tuple[str, str], list[float]] = defaultdict(
            lambda: [0] * (len(BUCKETS_S) + 2)
        )
        """By operation and outcome: the count in each bucket and past the last, then seconds."""
        self.lag_s = 0.0
        self.is_stopping = False
        self._ticked_s, self._begun = monotonic(), 0

    def begin(self, request: Request) -> None:
        self._begun += 1
        is_late = request.began_s - self._ticked_s > BACKLOG_S
        if (is_late and self._begun > BACKLOG_REQUESTS) or (
            (is_late or self.lag_s > BACKLOG_S) and len(self.calls) >= CROWD
        ):
            raise overloaded("requests come faster than it can answer")
        if len(self.calls) >= self._most_calls:
            raise overloaded(f"{self._most_calls} requests are under way")
        self.calls[request] = asyncio.current_task()

    def keep_open(self, request: Request) -> None:
        """Count a request as a stream, which does not end by itself."""
        if self.is_stopping:
            raise stopping()
        if len(self.streams) >= self._most_streams:
            raise overloaded(f"{self._most_streams} streams are open")
        self.streams[request], request.operation = self.calls.pop(request), "stream"

    def end(self, request: Request) -> None:
        if self.calls.pop(request, None) is None:
            self.streams.pop(request, None)
        seconds = monotonic() - request.began_s
        tally = self.tallies[request.operation, request.outcome]
        tally[bisect_left(BUCKETS_S, seconds)] += 1
        tally[-1] += seconds
        if log.isEnabledFor(logging.DEBUG):
            # Not its path or query, which may hold a secret.
            facts = {"operation": request.operation, "outcome": request.outcome}
            log.debug("Answered", extra={"facts": facts | {"ms": round(seconds * 1000, 1)}})
        request.close()

    def end_streams(self) -> None:
        """Their clients reconnect, to another replica if there is one."""
        self.is_stopping = True
        for task in self.streams.values():
            if task:
                task.cancel()

    async def watch(self) -> None:
        while True:
            self._ticked_s, self._begun = monotonic(), 0
            await asyncio.sleep(_TICK_S)
            self.lag_s = max(0.0, monotonic() - self._ticked_s - _TICK_S)
            for request, task in self.calls.items():
                if task and request.silent_since_s < self._ticked_s - BODY_SILENCE_S:
                    message = f"No more of the request's body came for {BODY_SILENCE_S} s."
                    request.cut_short = TapelineError("invalid_request", message)
                    task.cancel()
