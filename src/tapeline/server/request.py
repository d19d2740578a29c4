"""One HTTP request, read straight from ASGI: the hot path has no time for a framework."""

import math
import secrets
from collections.abc import Iterable
from typing import Any

from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from tapeline.core.errors import TapelineError
from tapeline.core.table import encode

MAX_BODY_BYTES = 3 * 2**20
JSON = b"application/json"
Header = tuple[bytes, bytes]


class Request:
    __slots__ = ("headers", "method", "path", "receive", "reply_headers", "scope", "send")

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.reply_headers: list[Header] = []
        """Sent with whatever the reply turns out to be."""

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    @property
    def query(self) -> QueryParams:
        return QueryParams(self.scope["query_string"])

    @property
    def address(self) -> str:
        return str((self.scope.get("client") or ("unknown",))[0])

    async def body(self, limit: int = MAX_BODY_BYTES) -> bytes:
        parts, size = [], 0
        if int(self.headers.get(b"content-length", 0)) <= limit:
            while size <= limit:
                message = await self.receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                parts.append(message.get("body", b""))
                size += len(parts[-1])
                if size <= limit and not message.get("more_body"):
                    return b"".join(parts)
        raise TapelineError(
            "too_large", f"failed to read body: the request is over {limit // 2**20} MB."
        )

    async def reply(
        self,
        status: int,
        body: bytes = b"",
        media_type: bytes = JSON,
        headers: Iterable[Header] = (),
    ) -> None:
        sent = [*self.reply_headers, *headers]
        if status != 204:
            sent.append((b"content-length", b"%d" % len(body)))
        if body:
            sent.append((b"content-type", media_type))
        await self.send({"type": "http.response.start", "status": status, "headers": sent})
        await self.send({"type": "http.response.body", "body": body})

    async def refuse(self, error: TapelineError, code: str | None = None, **envelope: Any) -> None:
        described = {
            "code": code or error.general_code,
            "message": error.message,
            "details": error.details,
            "request_id": f"req_{secrets.token_hex(8)}",
        }
        if "param" in error.details:
            described["param"] = error.details["param"]
        headers = []
        if error.retry_after_s is not None:
            headers.append((b"retry-after", b"%d" % max(1, math.ceil(error.retry_after_s))))
        await self.reply(error.status, encode(envelope | {"error": described}), headers=headers)
