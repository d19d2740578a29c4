"""A server in a process of its own, on a clock that the test's process moves."""

import json
import logging
import mmap
import subprocess
import sys
from pathlib import Path

from tapeline import app
from tapeline.core.settings import load_settings
from tapeline.server.http import http_server, listen
from tests.support.clock import ManualClock


class SharedClock(ManualClock):
    """Held in a file. Give `now_ms` in the process that makes it."""

    def __init__(self, path, now_ms=None):
        self.path = Path(path)
        if now_ms is not None:
            self.path.write_bytes(now_ms.to_bytes(8, sys.byteorder))
        with self.path.open("r+b") as file:
            self._cell = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")

    @property
    def _now_ms(self):
        return self._cell[0]

    @_now_ms.setter
    def _now_ms(self, now_ms):
        self._cell[0] = now_ms


def start_server(clock, **settings):
    command = [sys.executable, "-m", __name__, str(clock.path), json.dumps(settings, default=str)]
    return subprocess.Popen(command, cwd=Path(__file__).parents[2])


if __name__ == "__main__":
    settings = load_settings(**json.loads(sys.argv[2]))
    logging.basicConfig(level=settings.log_level.upper())
    http_server(app.build(settings, SharedClock(sys.argv[1]))).run([listen(settings)])
