"""The order flow of the crypto venues."""

from tapeline.core.clock import Clock
from tapeline.core.parts import Builders
from tapeline.market.backfill import Backfill
from tapeline.market.directory import Directory
from tapeline.market.flow import FlowReader
from tapeline.market.history import History

BUILDERS: Builders = {
    FlowReader: lambda p: FlowReader(p[Directory], p[History], p[Clock]),
    Backfill: Backfill,
}
