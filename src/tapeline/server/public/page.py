"""The web page's files. They hold no data: the page signs in and calls the REST routes."""

import hashlib
from functools import cache
from typing import NamedTuple

from tapeline.core.errors import TapelineError, quoted
from tapeline.core.parts import Parts
from tapeline.operations.charting.app import WEB_FOLDER
from tapeline.server.public import Routes
from tapeline.server.request import Request

_PREFIX = "/app/"
_MEDIA_TYPES = {
    ".html": b"text/html; charset=utf-8",
    ".js": b"text/javascript; charset=utf-8",
    ".css": b"text/css; charset=utf-8",
    ".svg": b"image/svg+xml",
}
# Trusted Types make the browser refuse to parse any string as HTML.
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    b"require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-cache"),
]


class _File(NamedTuple):
    body: bytes
    media_type: bytes
    tag: bytes


def routes(_parts: Parts) -> Routes:
    return {"GET /": _send, f"GET {_PREFIX}*": _send}


@cache
def _files() -> dict[str, _File]:
    """By URL path, so that no request ever names a file on disk."""
    files = {}
    for path in WEB_FOLDER.rglob("*"):
        if media_type := _MEDIA_TYPES.get(path.suffix):
            body, name = path.read_bytes(), path.relative_to(WEB_FOLDER).as_posix()
            tag = f'"{hashlib.sha256(body).hexdigest()[:20]}"'.encode()
            files["/" if name == "index.html" else _PREFIX + name] = _File(body, media_type, tag)
    return files


async def _send(request: Request, _base_url: str) -> None:
    file = _files().get(request.path)
    if file is None:
        raise TapelineError("not_found", f"No route {quoted(request.path)}.")
    headers = [*_HEADERS, (b"etag", file.tag)]
    if file.tag in request.headers.get(b"if-none-match", b""):
        return await request.reply(304, headers=headers)
    await request.reply(200, file.body, file.media_type, headers)
