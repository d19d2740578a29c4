"""How a publisher's series and current readings are declared, and the checks that they share."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from tapeline.core.errors import UpstreamError
from tapeline.core.parts import modules_of
from tapeline.core.series import Series, Times
from tapeline.core.settings import Settings
from tapeline.core.times import DAY_MS, HOUR_MS, iso
from tapeline.net import failures
from tapeline.net.network import Network, Rate, Upstream
from tapeline.net.transports import Plain, Transport
from tapeline.sources.probes import Probe

T = TypeVar("T")
BITCOIN_BEGAN_MS = 1_230_768_000_000
_PROBED_MS = 120 * DAY_MS


class Web(NamedTuple):
    network: Network
    settings: Settings

    def now_ms(self) -> int:
        return self.network.clock.now_ms()


@dataclass(frozen=True)
class Publisher:
    title: str
    family: str
    rate: Rate
    fields: tuple[str, ...]
    """Those that it feeds; `*` stands for any ending."""
    licence: str | None = None
    """Terms that an answer must pass on."""
    needs: str | None = None
    """The setting without which it cannot be asked."""
    transport: type[Transport] = Plain

    def upstream(self, web: Web) -> Upstream:
        return web.network.upstream(self.title, self.rate, self.transport)

    async def get(self, web: Web, url: str, shape: type[T], **request: Any) -> T:
        """The reply, if it has this shape. Numbers may come as text."""
        return self.shaped(await self.upstream(web).json(url, **request), shape)

    def shaped(self, reply: Any, shape: type[T]) -> T:
        try:
            return msgspec.convert(reply, shape, strict=False)
        except msgspec.ValidationError as error:
            raise self.invalid(f"a reply of an unknown shape ({str(error)[:160]})") from None

    def invalid(self, what: str) -> UpstreamError:
        return failures.invalid(self.title, what)

    def missing_setting(self, settings: Settings) -> str | None:
        is_missing = self.needs and not getattr(settings, self.needs)
        return f"TAPELINE_{self.needs}".upper() if is_missing else None


def publishers() -> list[Publisher]:
    modules = modules_of("tapeline.sources.publishers")
    return [one for module in modules for one in vars(module).values() if type(one) is Publisher]


Lag = Callable[[Times], Times]


def after(lag_ms: int) -> Lag:
    return lambda times: times + lag_ms


def rows_of(columns: Sequence[str], rows: Sequence[Sequence[float | None]]) -> Series:
    """Rows of a time and a value for each column, in any order. The last of a time counts."""
    table = np.array(rows, np.float64).reshape(-1, 1 + len(columns))
    table = table[::-1][np.unique(table[::-1, 0], return_index=True)[1]]
    times = table[:, 0].astype(np.int64)
    return Series(times, times, dict(zip(columns, table[:, 1:].T.copy(), strict=True)))


def date_ms(day: date) -> int:
    return (day - date(1970, 1, 1)).days * DAY_MS


def day_of(ms: int) -> int:
    return ms - ms % DAY_MS


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """A series whose publisher also serves its past."""

    name: str
    """The key that it is stored under."""
    publisher: Publisher
    fetch: Callable[[Web, int | None], Awaitable[Series]]
    """Its rows; given the time of the newest one held, it may leave out those before."""
    typical: Mapping[str, float]
    """Each column's usual size, which the demo's made-up rows wander around."""
    swing: float = 0.3
    """How far they wander, as a share of that size."""
    published: Lag | None
    """A cautious guess at when each row came out; None if `fetch` gives the true times."""
    step_ms: int = DAY_MS
    settles_ms: int = DAY_MS
    """How long after its time a row is still being added up."""
    refresh_ms: int = HOUR_MS
    is_revised: bool = False
    earliest_ms: int = BITCOIN_BEGAN_MS

    async def final_rows(self, web: Web, held_ms: int | None) -> Series:
        """The checked rows that will not change for the time being."""
        with failures.parsing(self.publisher.title):
            rows = await self.fetch(web, held_ms)
        now_ms, values = web.now_ms(), np.array(list(rows.columns.values()))
        if not len(rows) or np.isnan(values).all():
            raise self.publisher.invalid(f"no rows of {self.name}")
        if rows.time[0] < self.earliest_ms or rows.time[-1] > now_ms + 7 * DAY_MS:
            raise self.publisher.invalid(f"impossible dates for {self.name}")
        if np.isinf(values).any():
            raise self.publisher.invalid(f"an infinite value of {self.name}")
        rows = rows.take(~np.isnan(values).all(axis=0) & (rows.time + self.settles_ms <= now_ms))
        available = self.published(rows.time) if self.published else rows.available
        return Series(rows.time, available, rows.columns)

    @property
    def probe(self) -> Probe:
        async def ask(network: Network, settings: Settings) -> str:
            web = Web(network, settings)
            rows = await self.final_rows(web, web.now_ms() - max(_PROBED_MS, 3 * self.step_ms))
            if not len(rows) or self.is_overdue(rows, web.now_ms()):
                raise UpstreamError("upstream_invalid", self.overdue_message(rows))
            name, column = next(iter(rows.columns.items()))
            return f"{name} {column[-1]:,.6g} on {iso(rows.time[-1])[:10]}"

        return Probe(self.name, self.publisher.family, ask, self.publisher.needs)

    def is_overdue(self, rows: Series, now_ms: int) -> bool:
        """Whether the row after the last should long have come."""
        following = rows.time[-1:] + self.step_ms
        due = self.published(following) if self.published else rows.available[-1:] + self.step_ms
        return bool(now_ms > due[0] + max(4 * DAY_MS, self.step_ms // 2))

    def overdue_message(self, rows: Series) -> str:
        since = f" since {iso(rows.time[-1])[:10]}" if len(rows) else ""
        return f"{self.publisher.title} has published no {self.name}{since}."


class Taken(NamedTuple):
    numbers: Mapping[str, float | None]
    details: Mapping[str, Any] = {}
    """Lists and names, which are shown with the current reading but not recorded."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Gauge:
    """A reading of which the publisher has only the current one."""

    name: str
    publisher: Publisher
    take: Callable[[Web], Awaitable[Taken]]
    typical: Mapping[str, float]
    every_ms: int

    async def checked(self, web: Web) -> Taken:
        with failures.parsing(self.publisher.title):
            return await self.take(web)

    @property
    def probe(self) -> Probe:
        async def ask(network: Network, settings: Settings) -> str:
            numbers = (await self.checked(Web(network, settings))).numbers
            known = (f"{name} {value:,.6g}" for name, value in numbers.items() if value is not None)
            return next(known, "no value")

        return Probe(self.name, self.publisher.family, ask, self.publisher.needs)
