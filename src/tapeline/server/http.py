"""Runs the application on uvicorn."""

import gc
import logging
import socket

import uvicorn

from tapeline import app
from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.core.settings import Settings
from tapeline.server.application import Application
from tapeline.server.metrics import Worker

log = logging.getLogger(__name__)


def listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise TapelineError(
            "conflict",
            f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. "
            "Is tapeline running already? --port chooses another.",
        ) from None


class HttpServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, application: Application) -> None:
        super().__init__(config)
        self.application = application
        self.kept: socket.socket | None = None
        """The listener, if it stopped only to start afresh."""

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self.application.is_outdated()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.application.traffic.end_streams()
        if sockets and not self.should_exit:
            self.kept = sockets[0].dup()
        await super().shutdown(sockets)


def http_server(parts: Parts, worker: Worker | None = None) -> HttpServer:
    settings, application = parts[Settings], Application(parts, worker)
    config = uvicorn.Config(
        application,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,  # An export's link is a secret, and a line for each call is slow.
        server_header=False,
        proxy_headers=bool(settings.trusted_proxies),
        forwarded_allow_ips=list(settings.trusted_proxies),
        timeout_keep_alive=75,
        timeout_lame_duck=settings.drain_s,
        timeout_graceful_shutdown=settings.shutdown_s,
    )
    return HttpServer(config, application)


def serve(settings: Settings, listener: socket.socket, worker: Worker | None = None) -> None:
    """Until a signal stops it. After a restore it starts afresh, and the port stays open."""
    while True:
        server = http_server(app.build(settings), worker)
        gc.freeze()  # A full pass over all that the imports made would stall every caller.
        server.run([listener])
        if server.should_exit or not server.kept:
            return
        gc.unfreeze()
        listener = server.kept
        log.warning("A backup was restored, so the server starts afresh")
