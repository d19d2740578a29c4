"""Who may come in: the Host, the Origin and the credential."""

from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from tapeline.access.failures import FailedChecks
from tapeline.access.keys import Keys
from tapeline.core.caller import Caller
from tapeline.core.errors import TapelineError, quoted
from tapeline.core.parts import Parts
from tapeline.core.settings import Settings
from tapeline.server.request import Request
from tapeline.store.database import Database

_APP_ORIGINS = ("https://claude.ai", "https://chatgpt.com")
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_EXPOSED = b"WWW-Authenticate, X-Deny-Reason, Retry-After, MCP-Protocol-Version"


def _origin(url: str) -> tuple[str, str, int] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
    except (ValueError, KeyError):
        return None
    return (parts.scheme, parts.hostname, port) if parts.hostname and not parts.username else None


class Gate:
    def __init__(self, parts: Parts) -> None:
        settings = parts[Settings]
        self._keys, self._failures = parts[Keys], parts[FailedChecks]
        self._changes = parts[Database].changes
        self._public_url = (settings.public_url or "").rstrip("/")
        configured = [url if "://" in url else f"https://{url}" for url in settings.allowed_origins]
        self._origins = set(map(_origin, [*_APP_ORIGINS, self._public_url, *configured])) - {None}
        self._hosts = {"localhost", settings.host.lower(), urlsplit(self._public_url).hostname}
        self._hosts |= {host.lower() for host in settings.allowed_hosts}
        self._is_own_host = lru_cache(maxsize=64)(self._check_host)

    def base_url(self, request: Request) -> str:
        return self._public_url or f"{request.scope['scheme']}://{request.header(b'host')}"

    def admit(self, request: Request) -> None:
        """Refuse what a web page on another site could have sent."""
        if not self._is_own_host(request.headers.get(b"host", b"")):
            raise TapelineError(
                "forbidden",
                f"This server does not answer to the host {quoted(request.header(b'host'))}. "
                "Its operator can name it in --public-url or TAPELINE_ALLOWED_HOSTS.",
            )
        if b"origin" not in request.headers:
            return
        origin = _origin(request.header(b"origin"))
        own = _origin(self.base_url(request))
        if not origin or not (
            origin in self._origins or origin == own or origin[1] in _LOOPBACK_NAMES
        ):
            raise TapelineError(
                "forbidden",
                f"The origin {quoted(request.header(b'origin'))} is not allowed. "
                "The operator can add it to TAPELINE_ALLOWED_ORIGINS.",
            )
        request.reply_headers += [
            (b"access-control-allow-origin", request.headers[b"origin"]),
            (b"access-control-expose-headers", _EXPOSED),
            (b"vary", b"Origin"),
        ]

    async def answer_preflight(self, request: Request) -> None:
        asked = request.headers.get(b"access-control-request-headers", b"authorization")
        allowed = [
            (b"access-control-allow-methods", b"GET, POST, PUT, PATCH, DELETE"),
            (b"access-control-allow-headers", asked),
            (b"access-control-max-age", b"600"),
        ]
        await request.reply(204, headers=allowed)

    async def caller(self, request: Request) -> Caller:
        scheme, _, bearer = request.header(b"authorization").partition(" ")
        secret = (bearer if scheme.lower() == "bearer" else request.header(b"x-api-key")).strip()
        if secret:
            self._changes.check()  # A key that another process revoked stops working at once.
            if caller := await self._keys.authenticate(secret):
                return caller
            self._failures.count(request.address)
        metadata = f"{self.base_url(request)}/.well-known/oauth-protected-resource"
        request.reply_headers += [
            (b"x-deny-reason", b"invalid_api_key" if secret else b"missing_api_key"),
            (b"www-authenticate", f'Bearer resource_metadata="{metadata}"'.encode()),
        ]
        raise TapelineError(
            "unauthorized",
            "The credential is unknown or revoked."
            if secret
            else "Missing credential. Send an API key as `Authorization: Bearer KEY` or "
            "`X-API-KEY: KEY`; `tapeline keys create NAME` makes one.",
        )

    def _check_host(self, header: bytes) -> bool:
        """DNS rebinding needs a name, so any address is safe."""
        origin = _origin(f"http://{header.decode('latin-1')}")
        if origin is None or not header.isascii() or any(mark in header for mark in b'/"?# '):
            return False
        try:
            return origin[1] in self._hosts or bool(ip_address(origin[1]))
        except ValueError:
            return False
