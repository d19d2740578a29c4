"""How a feed is doing."""

import logging
from typing import Any, Literal, NamedTuple

from tapeline.core.errors import TapelineError
from tapeline.core.times import iso

log = logging.getLogger(__name__)


class Health(NamedTuple):
    state: Literal["starting", "live", "polling", "stale", "closed"]
    last_ms: int | None = None
    """The time of the last trade, or the close of the last bar."""
    delay_ms: int | None = None
    """How long after that it arrived."""
    waiting: str | None = None
    """What it is waiting for, as a sentence."""

    def describe(self) -> dict[str, Any]:
        return {
            "state": self.state,
            "last_tick": None if self.last_ms is None else iso(self.last_ms),
            "delay_ms": self.delay_ms,
            "waiting": self.waiting,
        }


def reason_for(error: Exception) -> str:
    """Why a feed failed. No failure ends one, so one that was not foreseen is logged."""
    if isinstance(error, TapelineError):
        return error.message.removesuffix(" Try again later.").removesuffix(" Try again.")
    log.error("A live feed failed, and goes on", exc_info=error)
    return "The feed met an internal error, which is in the server's log."
