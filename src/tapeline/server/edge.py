"""MCP over HTTP: the transport's rules and well-formed tool calls. The SDK answers the rest."""

from functools import lru_cache, partial
from typing import Any, Literal

import msgspec
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.inbound import InboundModernRoute, classify_inbound_request
from mcp_types import INVALID_REQUEST, PARSE_ERROR, SERVER_INFO_META_KEY
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.datastructures import QueryParams
from starlette.types import Message

from tapeline.core.caller import Caller
from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.core.table import encode
from tapeline.operations.registry import operations
from tapeline.operations.tools import Tools, parse_toolsets
from tapeline.server.dialects import Dialect
from tapeline.server.methods import SERVER_INFO, Context, mcp_server
from tapeline.server.protocol import Client, Protocol, tool_result
from tapeline.server.request import Request
from tapeline.server.stream import notification_stream, while_connected

_BOTH_TYPES = b"application/json, text/event-stream"
_HANDSHAKE_VERSIONS = {b"", *(version.encode() for version in HANDSHAKE_PROTOCOL_VERSIONS)}
_MODERN_KEYS = b',"resultType":"complete","_meta":' + encode({SERVER_INFO_META_KEY: SERVER_INFO})


class _Params(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    arguments: msgspec.Raw = msgspec.Raw(b"{}")
    meta: dict[str, Any] | None = msgspec.field(default=None, name="_meta")


class _ToolCall(msgspec.Struct, forbid_unknown_fields=True):
    jsonrpc: Literal["2.0"]
    id: int | str
    method: Literal["tools/call"]
    params: _Params


class _AnyMessage(msgspec.Struct):
    jsonrpc: Literal["2.0"]
    id: int | str | msgspec.UnsetType = msgspec.UNSET


_TOOL_CALL = msgspec.json.Decoder(_ToolCall)
_ANY_MESSAGE = msgspec.json.Decoder(_AnyMessage)


class Edge:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._tools = parts, parts[Tools]
        self.sessions = StreamableHTTPSessionManager(
            mcp_server(partial(getattr, Protocol(parts, _client_of))),
            json_response=True,
            stateless=True,
        )

    async def handle(
        self, request: Request, caller: Caller, dialect: Dialect, base_url: str
    ) -> None:
        client = Client(caller, dialect, _toolsets(request.scope["query_string"]), base_url)
        if request.method == "POST":
            await self._post(request, client)
        elif request.method == "GET" and dialect.has_stream:
            await notification_stream(self._parts, request, caller)
        elif request.method == "DELETE" and b"mcp-session-id" in request.headers:
            await request.reply(204)
        else:
            request.reply_headers.append(
                (b"allow", b"GET, POST" if dialect.has_stream else b"POST")
            )
            raise TapelineError("method_not_allowed", "Send MCP messages with POST.")

    async def _post(self, request: Request, client: Client) -> None:
        if not _is_acceptable(request.headers.get(b"accept", b""), client.dialect.strict_accept):
            raise TapelineError("invalid_request", f"Send `Accept: {_BOTH_TYPES.decode()}`.")
        body = await request.body()
        try:
            message = _TOOL_CALL.decode(body)
        except (ValueError, RecursionError):
            return await self._pass_to_sdk(request, client, body)
        tool, arguments = operations().get(message.params.name), bytes(message.params.arguments)
        is_modern = request.headers.get(b"mcp-protocol-version", b"") not in _HANDSHAKE_VERSIONS
        if (
            not (tool and tool.toolset)
            or not arguments.startswith(b"{")
            or (is_modern and not _is_sound_modern_call(request, message))
        ):
            return await self._pass_to_sdk(request, client, body)
        request.operation = tool.name
        result = tool_result(self._tools, client, tool, arguments)
        if tool.effect == "drain":  # What is drained for a client that has left would go unread.
            async with while_connected(request):
                content, is_error = await result
        else:
            content, is_error = await result
        if is_error:
            request.outcome = "refused"
        await request.reply(
            200,
            b'{"jsonrpc":"2.0","id":%b,"result":{"content":%b,"isError":%b%b}}'
            % (encode(message.id), content, encode(is_error), _MODERN_KEYS if is_modern else b""),
        )

    async def _pass_to_sdk(self, request: Request, client: Client, body: bytes) -> None:
        try:
            _ANY_MESSAGE.decode(body)  # The SDK would take a request with a bad id for a notice.
        except (ValueError, RecursionError) as error:
            code = INVALID_REQUEST if isinstance(error, msgspec.ValidationError) else PARSE_ERROR
            problem = {"code": code, "message": f"Send one JSON-RPC 2.0 message: {error}"}
            return await request.reply(
                400, encode({"jsonrpc": "2.0", "id": None, "error": problem})
            )
        # The dialect has already judged these two headers, more kindly than the SDK does.
        judged = {b"accept": _BOTH_TYPES, b"content-type": b"application/json"}
        headers = [header for header in request.scope["headers"] if header[0] not in judged]
        scope = {**request.scope, "headers": [*headers, *judged.items()], "tapeline": client}
        unread = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        async def send(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *request.reply_headers]
            await request.send(message)

        await self.sessions.handle_request(scope, receive, send)


def _client_of(context: Context) -> Client:
    assert context.request is not None
    client: Client = context.request.scope["tapeline"]
    return client


@lru_cache(maxsize=64)
def _toolsets(query_string: bytes) -> frozenset[str]:
    return parse_toolsets(",".join(QueryParams(query_string).getlist("toolsets")))


@lru_cache(maxsize=64)
def _is_acceptable(accept: bytes, strict: bool) -> bool:
    types = {part.partition(b";")[0].strip().lower() for part in accept.split(b",")}
    if strict:
        return {b"application/json", b"text/event-stream"} <= types
    return not types.isdisjoint({b"", b"*/*", b"application/*", b"application/json"})


def _is_sound_modern_call(request: Request, message: _ToolCall) -> bool:
    if len(request.headers) != len(request.scope["headers"]):
        return False  # A repeated header, which the SDK knows how to judge.
    names = (b"mcp-protocol-version", b"mcp-method", b"mcp-name")
    params = {"name": message.params.name, "_meta": message.params.meta}
    route = classify_inbound_request(
        {"method": message.method, "params": params},
        headers={name.decode(): request.header(name) for name in names},
    )
    return isinstance(route, InboundModernRoute) and isinstance(route.client_capabilities, dict)
