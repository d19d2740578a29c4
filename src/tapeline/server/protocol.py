"""The answers to MCP's methods, for HTTP and stdio alike."""

from collections.abc import Callable
from typing import NamedTuple

import mcp_types as types
import msgspec
from mcp.shared.exceptions import MCPError

from tapeline.core.caller import Caller
from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.core.table import encode
from tapeline.operations import resources
from tapeline.operations.fitting import fit_text
from tapeline.operations.registry import Call, Operation
from tapeline.operations.tools import Tools, find_tool, listed_tools, text_content
from tapeline.server import listen, prompts
from tapeline.server.dialects import Dialect
from tapeline.server.methods import Context


class Client(NamedTuple):
    """Who is on the other end of a message, and how they came in."""

    caller: Caller
    dialect: Dialect
    toolsets: frozenset[str]
    base_url: str | None = None


async def tool_result(
    tools: Tools, client: Client, tool: Operation, arguments: bytes
) -> tuple[bytes, bool]:
    """The JSON of `content`, and whether the call was refused."""
    try:
        return await tools.call(client.caller, tool, arguments, client.base_url), False
    except TapelineError as error:
        return text_content(fit_text(client.dialect.refusal(error))), True


class Protocol:
    def __init__(self, parts: Parts, client_of: Callable[[Context], Client]) -> None:
        self._parts, self._client_of = parts, client_of

    list_prompts = staticmethod(prompts.list_prompts)
    get_prompt = staticmethod(prompts.get_prompt)

    async def list_tools(self, context: Context, _params: object) -> types.ListToolsResult:
        client = self._client_of(context)
        tools = listed_tools(client.caller, client.toolsets)
        return types.ListToolsResult.model_validate({"tools": tools})

    async def call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            tool = find_tool(params.name)
        except TapelineError as error:
            raise MCPError(types.INVALID_PARAMS, error.message) from None
        content, is_error = await tool_result(
            self._parts[Tools], self._client_of(context), tool, encode(params.arguments)
        )
        result = {"content": msgspec.json.decode(content), "isError": is_error}
        return types.CallToolResult.model_validate(result)

    async def list_resources(self, context: Context, _params: object) -> types.ListResourcesResult:
        call = Call(self._client_of(context).caller, self._parts)
        return types.ListResourcesResult.model_validate({"resources": await resources.listed(call)})

    async def list_resource_templates(
        self, context: Context, _params: object
    ) -> types.ListResourceTemplatesResult:
        templates = resources.templates(self._client_of(context).caller)
        return types.ListResourceTemplatesResult.model_validate({"resourceTemplates": templates})

    async def read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        client = self._client_of(context)
        try:
            contents = await resources.read(Call(client.caller, self._parts), params.uri)
        except TapelineError as error:
            code = types.INVALID_PARAMS if error.status < 500 else types.INTERNAL_ERROR
            raise MCPError(code, client.dialect.refusal(error), {"uri": params.uri}) from None
        return types.ReadResourceResult.model_validate({"contents": [contents]})

    async def subscriptions_listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        client = self._client_of(context)
        try:
            return await listen.serve(self._parts, client.caller, context, params)
        except TapelineError as error:
            raise MCPError(types.INVALID_REQUEST, client.dialect.refusal(error)) from None
