"""Asks every source once, through the parser that serves it, and says what works from here."""

import asyncio
import logging
import time
from collections.abc import Iterable
from typing import Any

from pydantic import Field

from tapeline.core.caller import SCOPES
from tapeline.core.errors import TapelineError, did_you_mean, quoted
from tapeline.core.interval import DAY
from tapeline.core.settings import Settings
from tapeline.core.times import DAY_MS, iso
from tapeline.market import names
from tapeline.market.directory import Directory, with_calendar
from tapeline.net import failures
from tapeline.net.network import Network
from tapeline.operations.arguments import Arguments, Symbol
from tapeline.operations.dispatch import MAX_WAIT_S
from tapeline.operations.registry import Call, operation
from tapeline.sources.probes import Probe, declared_probes
from tapeline.sources.source import Source

log = logging.getLogger(__name__)

_PATIENCE_S = MAX_WAIT_S - 1
_PROBED_DAYS = 10
_STATES = {
    "offline": "offline",
    "upstream_restricted": "restricted",
    "rate_limited": "rate_limited",
    "upstream_invalid": "changed",
}


class DoctorArguments(Arguments):
    only: list[Symbol] = Field([], max_length=50, description="Words in a check's name or family")


@operation(route="GET /v1/doctor", scope=SCOPES, open_world=True, heavy=True, example={})
async def check_sources(call: Call, args: DoctorArguments) -> dict[str, Any]:
    """Ask each source once, and check its reply against what the parser expects."""
    settings, network = call.parts[Settings], call.parts[Network]
    sources = call.parts[Directory].sources.values()
    probes = [_of_bars(one) for one in sources if (one.venue == "SIM") == settings.demo]
    probes += [] if settings.demo else declared_probes()
    checks = await asyncio.gather(
        *(_check(probe, network, settings) for probe in _chosen(probes, args.only))
    )
    failed = sum(check["state"] not in ("ok", "not_configured") for check in checks)
    return {"state": "degraded" if failed else "ok", "failed_count": failed, "data": checks}


def _chosen(probes: list[Probe], words: Iterable[str]) -> list[Probe]:
    chosen: list[Probe] = []
    for word in words:
        found = [
            one for one in probes if word.strip().lower() in f"{one.name} {one.family}".lower()
        ]
        if not found:
            known = {name.partition("/")[0] for one in probes for name in (one.name, one.family)}
            message = f"only: No check has {quoted(word)} in its name.{did_you_mean(word, known)}"
            raise TapelineError("invalid_parameter", message, param="only")
        chosen += found
    return [probe for probe in probes if probe in chosen] if chosen else probes


async def _check(probe: Probe, network: Network, settings: Settings) -> dict[str, Any]:
    began, state = time.monotonic(), "ok"
    try:
        if probe.needs and not getattr(settings, probe.needs):
            state, detail = "not_configured", f"Set TAPELINE_{probe.needs.upper()}."
        else:
            async with asyncio.timeout(_PATIENCE_S):
                detail = await probe.ask(network, settings)
    except TimeoutError:
        state, detail = "unreachable", failures.timed_out(probe.name, _PATIENCE_S).message
    except TapelineError as error:
        state, detail = _STATES.get(error.code, "unreachable"), error.message
    except Exception as error:
        log.exception("Checking %s failed", probe.name)
        state, detail = "changed", f"Its reply could not be read ({type(error).__name__})."
    return {
        "check": probe.name,
        "family": probe.family,
        "state": state,
        "took_ms": round(1000 * (time.monotonic() - began)),
        "detail": detail,
    }


def _of_bars(source: Source) -> Probe:
    async def ask(network: Network, _settings: Settings) -> str:
        listed = await source.instruments()
        usual = (m for m in listed if m.active and m.asset == "BTC" and m.quote in names.DOLLARS)
        market = next(usual, None) if source.has_listing else await source.find("SPY")
        if market is None:
            raise failures.invalid(source.name, "a listing without its best-known market")
        market, now_ms = await with_calendar(market), network.clock.now_ms()
        start_ms = (now_ms // DAY_MS - _PROBED_DAYS) * DAY_MS
        bars = await source.bars(market, DAY, start_ms, now_ms)
        if not len(bars):
            raise failures.invalid(source.name, f"no recent bars of {market.id}")
        said = f"{market.id} {bars['close'][-1]:,.6g} on {iso(bars.time[-1])[:10]}"
        return f"{len(listed)} markets; {said}" if listed else said

    return Probe(f"{source.name}/bars", "price_volume", ask)
