"""Live feeds. They do nothing until something is watched."""

from tapeline.core.clock import Clock
from tapeline.core.parts import Builders
from tapeline.core.settings import Settings
from tapeline.market.bars import BarReader
from tapeline.market.demand import Demand
from tapeline.market.directory import Directory
from tapeline.market.fetching import StreamedBars
from tapeline.market.history import History
from tapeline.market.live import Feeds
from tapeline.store.database import Database

BUILDERS: Builders = {
    Demand: lambda _: Demand(),
    StreamedBars: lambda p: StreamedBars(p[Database], p[History]),
    Feeds: lambda p: Feeds(
        p[Directory], p[BarReader], p[StreamedBars], p[Clock], p[Settings].feed_silence_s
    ),
}
