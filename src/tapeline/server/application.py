"""The ASGI application: which surface a request is for, once the gate has let it in."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import ClientDisconnect
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from tapeline import __version__, app
from tapeline.access.exports import Exports
from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.core.table import encode
from tapeline.operations.tabular import FORMATS
from tapeline.server.dialects import PLAIN, VERSIONED
from tapeline.server.edge import Edge
from tapeline.server.gate import Gate
from tapeline.server.openapi import openapi_document
from tapeline.server.request import Request
from tapeline.server.rest import Rest, send_as

log = logging.getLogger(__name__)

_ENDPOINTS = {"/mcp": PLAIN, "/mcp/": PLAIN, "/v1/mcp": VERSIONED, "/v1/mcp/": VERSIONED}
_EXPORTS = "/v1/exports/"
_HEALTH = encode({"status": "ok", "version": __version__})


class Application:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._gate, self._edge, self._rest = Gate(parts), Edge(parts), Rest(parts)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await Router(lifespan=self._lifespan)(scope, receive, send)
        request = Request(scope, receive, send)
        try:
            self._gate.admit(request)
            await self._route(request)
        except TapelineError as error:
            await request.refuse(error)
        except ClientDisconnect:
            log.debug("The client left before its request was read")

    async def _route(self, request: Request) -> None:
        path, gate = request.path, self._gate
        if request.method == "OPTIONS" and b"access-control-request-method" in request.headers:
            return await gate.answer_preflight(request)
        dialect = PLAIN if path == "/sse" and request.method == "GET" else _ENDPOINTS.get(path)
        if dialect:
            caller = await gate.caller(request)
            return await self._edge.handle(request, caller, dialect, gate.base_url(request))
        if request.method == "GET":
            if path in ("/health", "/v1/health"):
                return await request.reply(200, _HEALTH)
            if path == "/v1/openapi.json":
                return await request.reply(200, openapi_document())
            if path.startswith(_EXPORTS):
                return await self._export(request)
        await self._rest.handle(request, await gate.caller(request))

    async def _export(self, request: Request) -> None:
        token, _, extension = request.path.removeprefix(_EXPORTS).partition(".")
        body = await self._parts[Exports].open(token)
        await send_as(self._parts, request, body, extension if extension in FORMATS else "json")

    @asynccontextmanager
    async def _lifespan(self, _app: object) -> AsyncIterator[None]:
        async with app.running(self._parts), self._edge.sessions.run():
            yield
