"""The health check, the OpenAPI document, and the links to whole results."""

from tapeline import __version__
from tapeline.access.exports import Exports
from tapeline.core.parts import Parts
from tapeline.core.table import encode
from tapeline.operations.tabular import FORMATS
from tapeline.server.openapi import openapi_document
from tapeline.server.public import Routes
from tapeline.server.request import Request
from tapeline.server.rest import send_as

_EXPORTS = "/v1/exports/"
_HEALTH = encode({"status": "ok", "version": __version__})


def routes(parts: Parts) -> Routes:
    async def export(request: Request, _base_url: str) -> None:
        token, _, extension = request.path.removeprefix(_EXPORTS).partition(".")
        body = await parts[Exports].open(token)
        await send_as(parts, request, body, extension if extension in FORMATS else "json")

    return {
        "GET /health": _health,
        "GET /v1/health": _health,
        "GET /v1/openapi.json": lambda request, _: request.reply(200, openapi_document()),
        f"GET {_EXPORTS}*": export,
    }


async def _health(request: Request, _base_url: str) -> None:
    await request.reply(200, _HEALTH)
