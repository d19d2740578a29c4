"""The ASGI application: which surface a request is for, once the gate has let it in."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import ClientDisconnect
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from tapeline import app
from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.server.dialects import PLAIN, VERSIONED
from tapeline.server.edge import Edge
from tapeline.server.gate import Gate
from tapeline.server.public import PublicRoutes
from tapeline.server.request import Request
from tapeline.server.rest import Rest

log = logging.getLogger(__name__)

_ENDPOINTS = {"/mcp": PLAIN, "/mcp/": PLAIN, "/v1/mcp": VERSIONED, "/v1/mcp/": VERSIONED}


class Application:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._gate, self._edge, self._rest = Gate(parts), Edge(parts), Rest(parts)
        self._public = PublicRoutes(parts)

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
        base_url = gate.base_url(request)
        if dialect:
            caller = await gate.caller(request, base_url)
            if not caller.plan.mcp:
                message = f"The {caller.plan.name} plan does not include MCP. REST is under /v1."
                raise TapelineError("plan_limit", message)
            return await self._edge.handle(request, caller, dialect, base_url)
        if handler := self._public.find(request):
            return await handler(request, base_url)
        await self._rest.handle(request, await gate.caller(request, base_url))

    @asynccontextmanager
    async def _lifespan(self, _app: object) -> AsyncIterator[None]:
        async with app.running(self._parts), self._edge.sessions.run():
            yield
