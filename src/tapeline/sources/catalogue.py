"""Every source of bars."""

from tapeline.core.clock import Clock
from tapeline.core.settings import Settings
from tapeline.net.network import Network
from tapeline.sources.binance import BinancePerpetuals, BinanceSpot
from tapeline.sources.sim.source import Simulated
from tapeline.sources.source import Source

_VENUES = (BinanceSpot, BinancePerpetuals)


def build_sources(network: Network, settings: Settings, clock: Clock) -> list[Source]:
    """Nothing is imported or contacted until a source is used. A demo has only simulated ones."""
    if settings.demo:
        return [Simulated(clock)]
    return [*(venue(network) for venue in _VENUES), Simulated(clock)]
