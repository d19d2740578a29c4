"""Runs the application on uvicorn."""

import socket

import uvicorn

from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.core.settings import Settings
from tapeline.server.application import Application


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


def http_server(parts: Parts) -> uvicorn.Server:
    proxies = list(parts[Settings].trusted_proxies)
    config = uvicorn.Config(
        Application(parts),
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,  # An export's link is a secret, and a line for each call is slow.
        server_header=False,
        proxy_headers=bool(proxies),
        forwarded_allow_ips=proxies,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,  # Streams never end by themselves.
    )
    return uvicorn.Server(config)
