"""What an account may do and how much, as the operator wrote it in `config.toml`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, NonNegativeInt, with_config

from tapeline.core.errors import TapelineError
from tapeline.core.interval import HOUR, Interval
from tapeline.core.times import EARLIEST_MS, LATEST_MS, iso, parse_span

Limit = NonNegativeInt | None
"""None is no limit."""
Concurrent = Literal["heavy_calls", "waits", "runs", "streams"]
Countable = Concurrent | Literal["alerts", "run_bars", "run_events", "run_settings"]

_NOUNS: dict[Countable, str] = {
    "heavy_calls": "heavy calls at once",
    "waits": "waits at once",
    "runs": "runs at once",
    "streams": "open streams",
    "alerts": "alerts",
    "run_bars": "bars in a run",
    "run_events": "events in a run",
    "run_settings": "settings in a sweep",
}
_RETRY_S: dict[Countable, int] = {"heavy_calls": 1, "waits": 1, "runs": 5, "streams": 30}


def _read_depths(given: Any) -> dict[str, int | None]:
    if not isinstance(given, Mapping):
        raise ValueError('write it like { 1m = "1d", 1h = "30d", 1d = "all" }')
    words = {"all": None, "none": 0}
    try:
        return {
            str(Interval.parse(key)) if key[:1].isdigit() else key: (
                words[span] if span in words else parse_span(span)
            )
            for key, span in ((key, str(span)) for key, span in given.items())
        }
    except TapelineError as error:
        raise ValueError(error.message.rstrip(".")) from None


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    name: str
    mcp: bool = True
    requests_per_minute: Limit = None
    requests_per_month: Limit = None
    heavy_calls: Limit = None
    waits: Limit = None
    runs: Limit = None
    run_bars: Limit = None
    run_events: Limit = None
    run_settings: Limit = None
    alerts: Limit = None
    streams: Limit = None
    families: tuple[str, ...] | None = None
    history: Annotated[dict[str, int | None], BeforeValidator(_read_depths)] = field(
        default_factory=dict
    )
    """Milliseconds back from now: for a field, or for a timeframe and those up to the next."""
    rows: dict[str, NonNegativeInt] = field(default_factory=dict)
    """The most rows of a field in one answer."""

    def has_family(self, family: str) -> bool:
        return self.families is None or family in self.families

    def check_family(self, family: str) -> None:
        if not self.has_family(family):
            raise TapelineError(
                "plan_family",
                f"The {self.name} plan does not include {family}. "
                f"It has: {', '.join(self.families or ['no family'])}.",
                family=family,
            )

    def check_count(self, what: Countable, count: int) -> None:
        """Refuse `count` of something, the new one included, if the plan allows fewer."""
        limit = getattr(self, what)
        if limit is None or count <= limit:
            return
        message = f"The {self.name} plan's limit on {_NOUNS[what]} is {limit}."
        if limit and (retry_s := _RETRY_S.get(what)):
            message += f" Retry when one has ended, in {retry_s} s or so."
            raise TapelineError("busy", message, retry_after_s=retry_s, limit=limit)
        raise TapelineError("plan_limit", f"{message} This would make {count}.", limit=limit)

    def depth_ms(self, step: Interval | None, field_name: str | None = None) -> int | None:
        """How far back from now a series may be read. One without a step is judged as hourly."""
        if field_name in self.history:
            return self.history[field_name]
        steps = sorted(Interval.parse(key) for key in self.history if key[:1].isdigit())
        if not steps:
            return None
        reached = [each for each in steps if each <= (step or HOUR)]
        return self.history[str(reached[-1] if reached else steps[0])]

    def earliest_ms(self, step: Interval | None, now_ms: int, field_name: str | None = None) -> int:
        depth_ms = self.depth_ms(step, field_name)
        return EARLIEST_MS if depth_ms is None else now_ms - depth_ms

    def check_history(
        self,
        step: Interval | None,
        now_ms: int,
        *,
        since_ms: int | None = None,
        until_ms: int | None = None,
        count: int = 1,
        field_name: str | None = None,
    ) -> None:
        """Refuse a read from `since_ms`, or else of `count` steps up to `until_ms` (or `as_of`).

        The newest point is always allowed, and bars that only warm up an indicator do not count.
        """
        if field_name in self.rows and count > (most := self.rows[field_name]):
            message = f"The {self.name} plan gives at most {most} rows of {field_name}."
            raise TapelineError("history_depth", message, max_limit=most)
        depth_ms = self.depth_ms(step, field_name) if self.history else None
        if depth_ms is None:
            return
        if since_ms is None:
            since_ms = min(now_ms, LATEST_MS if until_ms is None else until_ms)
            since_ms -= count * step.ms if step and count > 1 else 0
        if since_ms >= now_ms - depth_ms:
            return
        most = max(1, depth_ms // (step or HOUR).ms)
        of = field_name if field_name in self.history or step is None else f"{step} data"
        raise TapelineError(
            "history_depth",
            f"The {self.name} plan reads {of or 'this'} back to {iso(now_ms - depth_ms)}"
            + (f", or {most} points. Ask for less, or for a longer timeframe." if step else "."),
            window_s=depth_ms // 1000,
            earliest_ms=now_ms - depth_ms,
            max_limit=most,
        )


UNLIMITED = Plan(name="unlimited")


def _named(plans: Any) -> Any:
    if not isinstance(plans, Mapping):
        return plans
    return {
        name: {**plan, "name": name} if isinstance(plan, Mapping) else plan
        for name, plan in plans.items()
    }


Plans = Annotated[dict[str, Plan], BeforeValidator(_named)]
