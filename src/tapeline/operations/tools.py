"""Operations as tools: what is listed, and a call's result within the size cap."""

from base64 import b64encode
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, NamedTuple

import msgspec
from cachetools import LRUCache

from tapeline.access.exports import Exports
from tapeline.core.caller import Caller
from tapeline.core.errors import TapelineError, did_you_mean, quoted
from tapeline.core.parts import Parts
from tapeline.core.table import encode
from tapeline.core.times import MINUTE_MS
from tapeline.operations.dispatch import MAX_WAIT_S, admit, perform
from tapeline.operations.fitting import MAX_TEXT_BYTES, fit_json, fit_text
from tapeline.operations.registry import (
    TOOLSETS,
    Call,
    Operation,
    Picture,
    operation_named,
    operations,
)
from tapeline.operations.schemas import input_schema
from tapeline.store.database import Database
from tapeline.store.series import REWRITES

_REPEATS_BYTES = 32 * 2**20
_REPEAT_MS = MINUTE_MS
_ARGUMENTS = msgspec.json.Decoder(dict[str, Any] | None)


class _Kept(NamedTuple):
    content: bytes
    valid_until_ms: int


def parse_toolsets(text: str | None) -> frozenset[str]:
    names = frozenset(filter(None, map(str.strip, (text or "").lower().split(","))))
    for name in names.difference(TOOLSETS):
        raise TapelineError(
            "invalid_request",
            f"Unknown toolset {quoted(name)}.{did_you_mean(name, TOOLSETS)} "
            f"Toolsets: {', '.join(TOOLSETS)}.",
        )
    return names or frozenset(TOOLSETS)


def find_tool(name: str) -> Operation:
    found = operation_named(name)
    if found is None or found.toolset is None:
        tools = [each.name for each in operations().values() if each.toolset]
        raise TapelineError("not_found", f"Unknown tool {quoted(name)}.{did_you_mean(name, tools)}")
    return found


def listed_tools(caller: Caller, toolsets: Collection[str]) -> list[dict[str, Any]]:
    # By module, since they are declared in the order in which they were first needed.
    every = sorted(operations().values(), key=lambda each: each.function.__module__)
    return [
        _definition(each)
        for toolset in TOOLSETS
        for each in every
        if each.toolset == toolset and toolset in toolsets and each.scopes <= caller.scopes
    ]


@cache
def _definition(tool: Operation) -> dict[str, Any]:
    hints = {"readOnlyHint": tool.effect == "read", "openWorldHint": tool.open_world}
    hints["idempotentHint"] = tool.effect in ("read", "set", "destroy")
    hints["destructiveHint"] = tool.effect in ("set", "destroy")
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": input_schema(tool.arguments),
        "annotations": hints,
        **({"_meta": {"ui": {"resourceUri": tool.app}}} if tool.app else {}),
    }


def text_content(text: bytes) -> bytes:
    return encode([{"type": "text", "text": text.decode()}])


class Tools:
    """Results are the JSON of MCP's `content`, so that a repeated read is sent as it was kept."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._repeats = self._no_repeats()
        self._is_watching = False

    async def call(
        self,
        caller: Caller,
        tool: Operation,
        arguments: bytes,
        base_url: str | None = None,
        wait_s: float | None = MAX_WAIT_S,
    ) -> bytes:
        """`base_url` is where the caller reaches this server, for the link to a cut result."""
        call = Call(caller, self._parts)
        await admit(call, tool)
        repeats, key, now_ms = self._repeats, (caller, tool, arguments), call.now_ms()
        kept = repeats.get(key)
        if kept and now_ms < kept.valid_until_ms:
            return kept.content
        if not self._is_watching:
            self._parts[Database].changes.watch(REWRITES, self._forget)
            self._is_watching = True
        result = await perform(call, tool, decode_arguments(arguments), wait_s)
        content = await self._content(call, result, base_url)
        if call.valid_until_ms > now_ms and len(arguments) < MAX_TEXT_BYTES:
            repeats[key] = _Kept(content, min(call.valid_until_ms, now_ms + _REPEAT_MS))
        return content

    async def _content(self, call: Call, result: Any, base_url: str | None) -> bytes:
        if not isinstance(result, Picture):
            return text_content(await self._text(call, result, base_url))
        items = [{"type": "image", "data": b64encode(result.image).decode()}]
        items[0]["mimeType"] = result.media_type
        if result.data is not None:
            text = await self._text(call, result.data, base_url)
            items.append({"type": "text", "text": text.decode()})
        return encode(items)

    async def _text(self, call: Call, result: Any, base_url: str | None) -> bytes:
        if isinstance(result, str):
            return fit_text(result)
        whole = encode(result)
        if len(whole) <= MAX_TEXT_BYTES:
            return whole
        call.valid_until_ms, link = 0, None
        if base_url:
            token = await self._parts[Exports].keep(call.account, whole)
            link = f"{base_url}/v1/exports/{token}.csv"
        return fit_json(result, link)

    def _forget(self) -> None:
        # A new cache, so that a call that is under way fills the old one.
        self._repeats = self._no_repeats()

    @staticmethod
    def _no_repeats() -> LRUCache[tuple[Caller, Operation, bytes], _Kept]:
        return LRUCache(_REPEATS_BYTES, getsizeof=lambda kept: len(kept.content) + MAX_TEXT_BYTES)


def decode_arguments(arguments: bytes) -> Mapping[str, Any]:
    try:
        return _ARGUMENTS.decode(arguments) or {}
    except (msgspec.DecodeError, RecursionError) as error:
        message = f"The arguments must be one JSON object ({error})."
        raise TapelineError("invalid_request", message) from None
