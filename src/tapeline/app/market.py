"""Instruments and their bars."""

from tapeline.core.clock import Clock
from tapeline.core.parts import Builders
from tapeline.core.settings import Settings
from tapeline.market.bars import BarReader
from tapeline.market.directory import Directory
from tapeline.market.history import History
from tapeline.market.symbols import Symbols
from tapeline.market.venues import Venues
from tapeline.market.warmup import WarmReader
from tapeline.net.network import Network
from tapeline.sources.catalogue import build_sources
from tapeline.store.database import Database

BUILDERS: Builders = {
    Directory: lambda p: Directory(
        build_sources(p[Network], p[Settings], p[Clock]), p[Database], p[Clock]
    ),
    Symbols: lambda p: Symbols(p[Directory], p[Settings], p[Clock]),
    Venues: lambda p: Venues(p[Directory], p[Symbols]),
    History: lambda p: History(p[Database], p[Clock], p[Settings].cache_mb * 2**20),
    BarReader: lambda p: BarReader(p[Directory], p[History], p[Database], p[Clock]),
    WarmReader: lambda p: WarmReader(p[BarReader], p[Database]),
}
