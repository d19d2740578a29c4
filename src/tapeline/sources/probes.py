"""One question for each upstream route, answered through the parser that serves it."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from tapeline.core.parts import modules_of
from tapeline.core.settings import Settings
from tapeline.net.network import Network


class Probe(NamedTuple):
    """Any module of this package may list its own in `PROBES`. Sources of bars need none."""

    name: str
    family: str
    ask: Callable[[Network, Settings], Awaitable[str]]
    """Says in a few words what came back, or raises `UpstreamError`."""
    needs: str | None = None
    """The setting without which it is not asked."""


def declared_probes() -> list[Probe]:
    modules = [*modules_of("tapeline.sources"), *modules_of("tapeline.sources.publishers")]
    return [probe for module in modules for probe in getattr(module, "PROBES", ())]
