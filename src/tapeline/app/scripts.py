"""Scripts, what they run on, and watchlists."""

from tapeline.core.clock import Clock
from tapeline.core.compute import Compute
from tapeline.core.parts import Builders, Job, Parts
from tapeline.market.demand import Demand
from tapeline.market.symbols import Symbols
from tapeline.research.library import Library
from tapeline.research.loader import Loader
from tapeline.research.scan_inputs import ScanInputs
from tapeline.research.scans import Scanner
from tapeline.research.scripts import Scripts
from tapeline.research.watchlists import BuiltInLists, Watchlists
from tapeline.store.database import Database


async def _record_watchlists(parts: Parts) -> None:
    parts[Demand].provide("watchlists", parts[Watchlists].demand)


JOBS: list[Job] = [_record_watchlists]
BUILDERS: Builders = {
    Library: lambda p: Library(p[Database], p[Clock]),
    Scripts: lambda p: Scripts(p[Library]),
    Loader: Loader,
    ScanInputs: lambda p: ScanInputs(p[Symbols], p[Loader], p[Database].changes),
    Scanner: lambda p: Scanner(p[ScanInputs], p[Compute]),
    Watchlists: lambda p: Watchlists(p[Database], p[Clock], p[Symbols], p[BuiltInLists]),
}
