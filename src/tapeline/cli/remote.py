"""A command's calls to the server at TAPELINE_URL."""

import re
from base64 import b64decode
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from tapeline.core.errors import CODES, TapelineError
from tapeline.core.login import server_url
from tapeline.core.settings import Settings
from tapeline.core.table import encode
from tapeline.operations.registry import Operation, Picture
from tapeline.operations.tools import decode_arguments

if TYPE_CHECKING:
    import httpx2

_TIMEOUT_S = 300
_CODE_BY_NAME = {code.general_name or name: name for name, code in CODES.items()} | {
    name: name for name in CODES
}


def call_route(settings: Settings, operation: Operation, arguments: Mapping[str, Any]) -> Any:
    rest = {name: value for name, value in arguments.items() if value is not None}
    path = re.sub(r"\{(\w+)[^}]*}", lambda match: quote(str(rest.pop(match[1]))), operation.path)
    sent: dict[str, Any] = {"json": rest}
    if operation.method in ("GET", "DELETE") or operation.upload_bytes:
        files = [("files", tuple(upload)) for upload in rest.pop("files", ())]
        query = {k: v if isinstance(v, str) else encode(v).decode() for k, v in rest.items()}
        sent = {"params": query, "files": files or None}
    reply = send(settings, operation.method, path, **sent)
    media_type = reply.headers.get("content-type", "")
    if media_type.startswith("image/"):
        return Picture(reply.content, media_type)
    if media_type.startswith("text/"):
        return reply.text
    result = reply.json()
    if isinstance(result, dict) and "media_type" in result:
        return Picture(b64decode(result.pop("image")), result.pop("media_type"), result)
    return result


def call_tool(settings: Settings, name: str, arguments: bytes) -> list[dict[str, str]]:
    params = {"name": name, "arguments": decode_arguments(arguments)}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    answer = send(settings, "POST", "/v1/mcp", json=message).json()
    if "error" in answer:
        raise TapelineError("invalid_request", answer["error"]["message"])
    content: list[dict[str, str]] = answer["result"]["content"]
    if answer["result"]["isError"]:
        raise _error(*content[0]["text"].removeprefix("Error ").split(": ", 1))
    return content


def send(settings: Settings, method: str, path: str, **sent: Any) -> "httpx2.Response":
    import httpx2

    url = server_url(settings.url or "")
    headers = {"accept": "application/json, text/event-stream"}
    if settings.token:
        if not (settings.token.isascii() and settings.token.strip().isprintable()):
            raise TapelineError("unauthorized", "The key has characters that no key has.")
        headers["authorization"] = f"Bearer {settings.token.strip()}"
    try:
        reply = httpx2.request(method, url + path, headers=headers, timeout=_TIMEOUT_S, **sent)
    except (httpx2.TransportError, httpx2.InvalidURL) as error:
        raise TapelineError("service_unavailable", f"Cannot reach {url}: {error}") from None
    if reply.is_success:
        return reply
    try:
        error_body = reply.json()["error"]
        raise _error(error_body["code"], error_body["message"])
    except (ValueError, KeyError, TypeError):
        raise TapelineError(
            "service_unavailable", f"{url} answered HTTP {reply.status_code}, not as tapeline does."
        ) from None


def _error(code: str, message: str) -> TapelineError:
    return TapelineError(_CODE_BY_NAME.get(code, "internal_error"), message)
