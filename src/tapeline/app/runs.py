"""Runs, and what is made of them."""

from tapeline.core.clock import Clock
from tapeline.core.parts import Builders, Job
from tapeline.research.insights import Insights
from tapeline.research.runs.collected import Collector
from tapeline.research.runs.records import Runs
from tapeline.research.runs.work import RunCompute
from tapeline.research.runs.worker import Worker
from tapeline.store.database import Database

BUILDERS: Builders = {
    Runs: lambda p: Runs(p[Database], p[Clock]),
    RunCompute: lambda _: RunCompute(),
    Worker: Worker,
    Insights: Insights,
    Collector: Collector,
}
JOBS: list[Job] = [lambda p: p[Worker].serve()]
