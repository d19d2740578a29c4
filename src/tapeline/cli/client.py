"""Runs operations for a command: on the local data folder, or on the server at TAPELINE_URL."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import Any, TypeVar

import msgspec

from tapeline import app
from tapeline.cli import remote
from tapeline.core.caller import LOCAL_OWNER
from tapeline.core.parts import Parts
from tapeline.core.settings import Settings
from tapeline.core.table import encode
from tapeline.operations.dispatch import perform
from tapeline.operations.registry import Call, Picture, operation_named
from tapeline.operations.tools import Tools, find_tool

T = TypeVar("T")


def call_operation(settings: Settings, name: str, arguments: Mapping[str, Any]) -> Any:
    """The operation's whole result: plain JSON values, text, or a Picture."""
    operation = operation_named(name)
    assert operation, name
    if settings.url:
        return remote.call_route(settings, operation, arguments)
    result = locally(
        settings, lambda parts: perform(Call(LOCAL_OWNER, parts), operation, arguments, None)
    )
    if isinstance(result, Picture):
        return result._replace(data=_plain(result.data))
    return result if isinstance(result, str) else _plain(result)


def call_tool(settings: Settings, name: str, arguments: bytes) -> list[dict[str, str]]:
    """The content of the tool's result, as an MCP client gets it."""
    tool = find_tool(name)
    if settings.url:
        return remote.call_tool(settings, name, arguments)
    content = locally(
        settings, lambda parts: parts[Tools].call(LOCAL_OWNER, tool, arguments, wait_s=None)
    )
    return msgspec.json.decode(content, type=list[dict[str, str]])


def locally(settings: Settings, work: Callable[[Parts], Awaitable[T]]) -> T:
    async def run() -> T:
        async with aclosing(app.build(settings)) as parts:
            return await work(parts)

    return asyncio.run(run())


def _plain(result: Any) -> Any:
    return msgspec.json.decode(encode(result))
