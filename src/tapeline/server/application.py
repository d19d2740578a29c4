"""The ASGI application: which surface a request is for, once the gate has let it in."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import ClientDisconnect
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from tapeline import app
from tapeline.core.caller import OWNER, Caller
from tapeline.core.errors import TapelineError
from tapeline.core.logs import current_request
from tapeline.core.parts import Parts
from tapeline.core.settings import Settings
from tapeline.core.tasks import SharedTasks
from tapeline.notify.log import count_of
from tapeline.server.dialects import PLAIN, VERSIONED
from tapeline.server.edge import Edge
from tapeline.server.gate import Gate
from tapeline.server.metrics import MEDIA_TYPE, Metrics, Worker
from tapeline.server.public import PublicRoutes
from tapeline.server.request import Request
from tapeline.server.rest import Rest
from tapeline.server.traffic import Traffic, stopping
from tapeline.store.database import Database

log = logging.getLogger(__name__)

_ENDPOINTS = {"/mcp": PLAIN, "/mcp/": PLAIN, "/v1/mcp": VERSIONED, "/v1/mcp/": VERSIONED}
_NEVER_SHED = frozenset({"/health", "/metrics"})
_LISTEN = b"subscriptions/listen"
_PROBE_S = 3


class Application:
    def __init__(self, parts: Parts, worker: Worker | None = None) -> None:
        self._parts, self._database = parts, parts[Database]
        self._gate, self._edge, self._rest = Gate(parts), Edge(parts), Rest(parts)
        self._public = PublicRoutes(parts)
        self.traffic = Traffic(parts[Settings])
        self._metrics, self._probes = Metrics(parts, self.traffic, worker), SharedTasks()

    def is_outdated(self) -> bool:
        return self._database.was_restored

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await Router(lifespan=self._lifespan)(scope, receive, send)
        request = Request(scope, receive, send)
        current_request.set(request)
        try:
            if request.path not in _NEVER_SHED:
                self.traffic.begin(request)
            self._gate.admit(request)
            await self._route(request)
        except TapelineError as error:
            await request.refuse(error)
        except ClientDisconnect:
            request.outcome = "client_left"
        except (Exception, asyncio.CancelledError) as error:
            await self._break_off(request, error)
        finally:
            self.traffic.end(request)

    async def _break_off(self, request: Request, cause: BaseException) -> None:
        error = request.cut_short or stopping()
        if isinstance(cause, Exception):
            log.error("A request failed", exc_info=cause)
            error = TapelineError(
                "internal_error", "It failed on the server; its log has the cause."
            )
        if not request.has_replied and request not in self.traffic.streams:
            request.reply_headers.append((b"connection", b"close"))
            await request.refuse(error)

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
            request.operation = "mcp"
            if request.method == "GET" or request.headers.get(b"mcp-method") == _LISTEN:
                self.traffic.keep_open(request)
            return await self._edge.handle(request, caller, dialect, base_url)
        if handler := self._public.find(request):
            return await handler(request, base_url)
        if path == "/ready":
            return await self._answer_probe(request)
        caller = await gate.caller(request, base_url)
        if path == "/metrics":
            return await self._answer_scrape(request, caller)
        await self._rest.handle(request, caller)

    async def _answer_probe(self, request: Request) -> None:
        request.operation = "ready"
        if self.traffic.is_stopping:
            raise stopping()
        try:
            # Anyone may ask, so those who ask at once share one look.
            async with asyncio.timeout(_PROBE_S):
                await self._probes.join(None, lambda: self._database.read(count_of))
        except TimeoutError:
            message = "The database does not answer."
            raise TapelineError("service_unavailable", message, retry_after_s=1) from None
        await request.reply(200, b'{"status":"ready"}')

    async def _answer_scrape(self, request: Request, caller: Caller) -> None:
        request.operation = "metrics"
        if caller.account != OWNER or caller.is_app:
            raise TapelineError("forbidden", "Metrics need a key of the owner's account.")
        await request.reply(200, await self._metrics.text(), MEDIA_TYPE)

    @asynccontextmanager
    async def _lifespan(self, _app: object) -> AsyncIterator[None]:
        async with app.running(self._parts), self._edge.sessions.run():
            tasks = [
                asyncio.create_task(job()) for job in (self.traffic.watch, self._metrics.share)
            ]
            try:
                yield
            finally:
                for task in tasks:
                    task.cancel()
