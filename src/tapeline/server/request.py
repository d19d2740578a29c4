"""One HTTP request, read straight from ASGI: the hot path has no time for a framework."""

import logging
import math
import re
import secrets
from collections.abc import Iterable
from time import monotonic
from typing import Any, ClassVar

from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from tapeline.core.errors import TapelineError
from tapeline.core.table import encode

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 3 * 2**20
MAX_HELD_BYTES = 512 * 2**20
"""Of all the bodies that one process holds at a time."""
JSON = b"application/json"
Header = tuple[bytes, bytes]
_SMALL_BYTES = 2**14
_PROXYS_ID = re.compile(rb"[\w.-]{8,64}")


def overloaded(what: str) -> TapelineError:
    return TapelineError("busy", f"The server is at capacity: {what}. Try again.", retry_after_s=1)


class Request:
    _held_by_all: ClassVar[int] = 0
    # Most requests leave these as they are.
    operation = "other"
    outcome = "ok"
    """Or an error's code."""
    has_replied = is_over = False
    silent_since_s = math.inf
    """When it began to wait for the next piece of the body, while it does."""
    cut_short: TapelineError | None = None
    """Why its task is being cancelled, if not because the server stops."""
    _id = ""
    _held = 0

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.reply_headers: list[Header] = []
        """Sent with whatever the reply turns out to be."""
        self.began_s = monotonic()

    @property
    def id(self) -> str:
        """Made when first needed, for an error or a log line, and then sent with the reply."""
        if not self._id:
            given = self.headers.get(b"x-request-id", b"")
            is_given = _PROXYS_ID.fullmatch(given)
            self._id = given.decode() if is_given else f"req_{secrets.token_hex(8)}"
            self.reply_headers.append((b"x-request-id", self._id.encode()))
        return self._id

    def close(self) -> None:
        self.is_over = True
        if self._held:
            Request._held_by_all -= self._held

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
                self.silent_since_s = monotonic()
                message = await self.receive()
                self.silent_since_s = math.inf
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                parts.append(message.get("body", b""))
                size += len(parts[-1])
                if size > _SMALL_BYTES:
                    self._hold(len(parts[-1]))
                if size <= limit and not message.get("more_body"):
                    return b"".join(parts)
        raise TapelineError(
            "too_large", f"failed to read body: the request is over {limit // 2**20} MB."
        )

    def _hold(self, size: int) -> None:
        if Request._held_by_all + size > MAX_HELD_BYTES:
            raise overloaded("too many large requests are under way")
        Request._held_by_all += size
        self._held += size

    async def reply(
        self,
        status: int,
        body: bytes = b"",
        media_type: bytes = JSON,
        headers: Iterable[Header] = (),
    ) -> None:
        self.has_replied = True
        sent = [*self.reply_headers, *headers]
        if status != 204:
            sent.append((b"content-length", b"%d" % len(body)))
        if body:
            sent.append((b"content-type", media_type))
        await self.send({"type": "http.response.start", "status": status, "headers": sent})
        await self.send({"type": "http.response.body", "body": body})

    def note(self, error: TapelineError) -> None:
        """Count and log a refusal. A caller's mistake may quote a secret, so only its code is."""
        self.outcome, is_ours = error.code, error.status >= 500
        facts = {"operation": self.operation, "code": error.code, "address": self.address}
        level, said = (logging.WARNING, error.message) if is_ours else (logging.INFO, "Refused")
        log.log(level, "%s", said, extra={"facts": facts})

    async def refuse(self, error: TapelineError, code: str | None = None, **envelope: Any) -> None:
        self.note(error)
        described = {
            "code": code or error.general_code,
            "message": error.message,
            "details": error.details,
            "request_id": self.id,
        }
        if "param" in error.details:
            described["param"] = error.details["param"]
        headers = []
        if error.retry_after_s is not None:
            headers.append((b"retry-after", b"%d" % max(1, math.ceil(error.retry_after_s))))
        await self.reply(error.status, encode(envelope | {"error": described}), headers=headers)
