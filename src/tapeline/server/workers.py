"""`serve --workers N`: processes on one port, which work together only through the database."""

import logging
import multiprocessing
import signal
import socket
import sys
import threading
import time
from contextlib import ExitStack, suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory

from tapeline.core import logs
from tapeline.core.settings import Settings
from tapeline.server.http import serve
from tapeline.server.metrics import Worker

log = logging.getLogger(__name__)

_RESTART_S = 1


def sockets_for(listener: socket.socket, count: int) -> list[socket.socket]:
    """One for each worker. Linux deals connections out evenly among sockets that share a port.

    `listener` was bound without sharing, which proved that no other server has the port.
    """
    if count == 1 or sys.platform != "linux":
        return [listener] * count
    address, family = listener.getsockname(), listener.family
    listener.close()
    return [
        socket.create_server(address, family=family, backlog=2048, reuse_port=True)
        for _ in range(count)
    ]


def serve_on(settings: Settings, listeners: list[socket.socket]) -> None:
    """Until told to stop. A worker that dies is started again, and its connections wait for it."""
    if len(listeners) == 1:
        return serve(settings, listeners[0])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    spawn = multiprocessing.get_context("spawn")
    with TemporaryDirectory(prefix="tapeline-") as folder, ExitStack() as leaving:

        def start(number: int) -> BaseProcess:
            given = (settings, listeners[number], Worker(number, Path(folder)))
            (process := spawn.Process(target=_work, args=given)).start()
            return process

        processes: list[BaseProcess] = []
        leaving.callback(_stop, processes, listeners)
        with suppress(KeyboardInterrupt):
            processes += map(start, range(len(listeners)))
            while wait([process.sentinel for process in processes]):
                time.sleep(_RESTART_S)
                for number, process in enumerate(processes):
                    if not process.is_alive():
                        log.error(
                            "Worker %d ended with %s, and starts again", number, process.exitcode
                        )
                        processes[number] = start(number)


def _stop(processes: list[BaseProcess], listeners: list[socket.socket]) -> None:
    for listener in listeners:
        listener.close()
    for process in processes:
        process.terminate()
    for process in processes:
        process.join()


def _work(settings: Settings, listener: socket.socket, worker: Worker) -> None:
    logs.configure(settings.log_level, settings.log_format)
    threading.Thread(target=_leave_with_the_parent, daemon=True).start()
    with suppress(KeyboardInterrupt):
        serve(settings, listener, worker)


def _leave_with_the_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)
