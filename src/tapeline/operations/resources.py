"""Operations as MCP resources. Reading one is a call of its operation, with the same checks."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from tapeline.core.caller import Caller
from tapeline.core.errors import TapelineError, quoted
from tapeline.core.table import encode
from tapeline.operations.dispatch import admit, perform
from tapeline.operations.registry import Call, Operation, Resources, operations


def _families(caller: Caller | None = None) -> Iterator[tuple[Operation, Resources]]:
    for operation in operations().values():
        if caller is None or operation.scopes <= caller.scopes:
            yield from ((operation, family) for family in operation.resources)


async def listed(call: Call) -> list[dict[str, Any]]:
    return [
        resource._asdict() | {"mimeType": family.media_type}
        for _, family in _families(call.caller)
        for resource in await family.listing(call)
    ]


def templates(caller: Caller) -> list[dict[str, Any]]:
    return [
        {"uriTemplate": family.template, "name": operation.name, "mimeType": family.media_type}
        for operation, family in _families(caller)
        if "{" in family.template
    ]


async def read(call: Call, uri: str) -> dict[str, Any]:
    for operation, family in _families():
        prefix, _, name = family.template.removesuffix("}").partition("{")
        if uri.startswith(prefix) if name else uri == prefix:
            await admit(call, operation)
            named = {name: unquote(uri.removeprefix(prefix))} if name else {}
            result = await perform(call, operation, {**family.arguments, **named})
            text = result if isinstance(result, str) else encode(result).decode()
            return {"uri": uri, "mimeType": family.media_type, "text": str(text)}
    raise TapelineError("not_found", f"No resource {quoted(uri)}. resources/list has them all.")
