"""Requests and replies on their way to and from the SDK's handlers."""

import math
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException
from starlette.requests import Request as SdkRequest
from starlette.responses import Response
from starlette.types import Message

from tapeline.core.errors import TapelineError
from tapeline.core.table import encode
from tapeline.server.gate import LOOPBACK_NAMES
from tapeline.server.oauth.clients import MAX_METADATA_BYTES
from tapeline.server.request import Request

NO_STORE = (b"cache-control", b"no-store")
_FORM = "application/x-www-form-urlencoded"


def check_issuer(base_url: str) -> None:
    url = urlsplit(base_url)
    if url.scheme != "https" and url.hostname not in LOOPBACK_NAMES:
        raise TapelineError(
            "forbidden",
            f"Signing in needs https or localhost, and this server is reached at {base_url}. Use "
            "an API key, or have the operator give its https address in --public-url.",
        )


async def small_body(request: Request) -> bytes:
    try:
        return await request.body(MAX_METADATA_BYTES)
    except TapelineError:
        message = f"The request is over {MAX_METADATA_BYTES // 1024} KB."
        raise TapelineError("too_large", message) from None


async def sdk_request(request: Request, *, is_form: bool = False) -> SdkRequest:
    body = await small_body(request)

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    converted = SdkRequest(request.scope, receive)
    if is_form:
        if not request.header(b"content-type").lower().startswith(_FORM):
            raise TapelineError("invalid_request", f"Send the parameters as {_FORM}.")
        try:
            await converted.form()
        except (HTTPException, MultiPartException):
            raise TapelineError("invalid_request", "The form cannot be read.") from None
    return converted


async def relay(request: Request, response: Response) -> None:
    challenge = [header for header in response.raw_headers if header[0] == b"www-authenticate"]
    await request.reply(response.status_code, bytes(response.body), headers=[NO_STORE, *challenge])


async def refuse(request: Request, error: TapelineError) -> None:
    """In OAuth's shape, which is the one that apps read here."""
    code = "invalid_request" if error.retry_after_s is None else "temporarily_unavailable"
    body = encode({"error": code, "error_description": error.message})
    await request.reply(error.status, body, headers=[NO_STORE, *retry_after(error)])


def retry_after(error: TapelineError) -> list[tuple[bytes, bytes]]:
    seconds = error.retry_after_s
    return [] if seconds is None else [(b"retry-after", b"%d" % math.ceil(seconds))]
