"""Every source of bars."""

from tapeline.core.clock import Clock
from tapeline.core.settings import Settings
from tapeline.net.network import Network
from tapeline.sources.binance import BinancePerpetuals, BinanceSpot
from tapeline.sources.bybit import BybitPerpetuals, BybitSpot
from tapeline.sources.coinbase import Coinbase
from tapeline.sources.hyperliquid import Hyperliquid
from tapeline.sources.kraken import Kraken
from tapeline.sources.okx import OkxPerpetuals, OkxSpot
from tapeline.sources.sim.source import Simulated
from tapeline.sources.source import Source
from tapeline.sources.yahoo.source import Yahoo

VENUES = (
    BinanceSpot,
    BinancePerpetuals,
    Coinbase,
    Hyperliquid,
    BybitSpot,
    BybitPerpetuals,
    OkxSpot,
    OkxPerpetuals,
    Kraken,
)


def build_sources(network: Network, settings: Settings, clock: Clock) -> list[Source]:
    """Nothing is imported or contacted until a source is used. A demo has only simulated ones."""
    if settings.demo:
        return [Simulated(clock)]
    return [*(venue(network) for venue in VENUES), Yahoo(network), Simulated(clock)]
