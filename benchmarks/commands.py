"""Wall time of whole commands, each in a new process, on a demo folder that holds the bars."""

import subprocess
import sys
import time

from benchmarks.measure import median_s
from benchmarks.report import Row
from tests.support.command import TAPELINE, environment

EMPTY = [sys.executable, "-c", "from cyclopts import App; App('empty', 'Nothing.')()", "--help"]


def _wall_s(command, repeat=5):
    def run():
        subprocess.run(command, env=environment(demo=1), stdout=subprocess.DEVNULL, check=True)

    return median_s(run, repeat, time.perf_counter)


def rows():
    ours, empty = _wall_s([*TAPELINE, "--help"], 15), _wall_s(EMPTY, 15)
    yield Row("`tapeline --help`", ours, "s", "An empty cyclopts program", empty, 1 / 1.5)
    for command in (
        "candles BTCUSDT -n 100",
        "candles BTCUSDT -n 10000 --csv",
        "data funding_rate fear_greed --symbol BTCUSDT",
    ):
        yield Row(f"`tapeline {command}`", _wall_s([*TAPELINE, *command.split()]))
