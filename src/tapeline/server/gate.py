"""Who may come in: the Host, the Origin and the credential."""

from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from tapeline.access.credentials import Credentials
from tapeline.access.failures import FailedChecks
from tapeline.core.caller import Caller
from tapeline.core.errors import TapelineError, quoted
from tapeline.core.login import server_url
from tapeline.core.parts import Parts
from tapeline.core.settings import Settings
from tapeline.server.oauth.resources import canonical, covers, metadata_url
from tapeline.server.request import Request

_APP_ORIGINS = ("https://claude.ai", "https://chatgpt.com")
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_EXPOSED = b"WWW-Authenticate, X-Deny-Reason, Retry-After, MCP-Protocol-Version, X-Request-Id"


def _origin(url: str) -> tuple[str, str, int] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
    except (ValueError, KeyError):
        return None
    return (parts.scheme, parts.hostname, port) if parts.hostname and not parts.username else None


def is_same_origin(request: Request, base_url: str) -> bool:
    """Whether a browser sent it from one of this server's own pages, or no browser did."""
    if request.header(b"sec-fetch-site") not in ("", "same-origin", "none"):
        return False
    return b"origin" not in request.headers or (
        _origin(request.header(b"origin")) == _origin(base_url)
    )


class Gate:
    def __init__(self, parts: Parts) -> None:
        settings = parts[Settings]
        self._credentials, self._failures = parts[Credentials], parts[FailedChecks]
        self._public_url = canonical(server_url(settings.public_url or ""))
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
            origin in self._origins or origin == own or origin[1] in LOOPBACK_NAMES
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

    async def caller(self, request: Request, base_url: str) -> Caller:
        scheme, _, bearer = request.header(b"authorization").partition(" ")
        secret = (bearer if scheme.lower() == "bearer" else request.header(b"x-api-key")).strip()
        problem = (
            "Missing credential. Sign in through your MCP client, or send an API key as "
            "`Authorization: Bearer KEY` or `X-API-KEY: KEY`. `tapeline keys create` makes one."
        )
        if secret:
            problem = "The credential is unknown, expired or revoked."
            if credential := await self._credentials.authenticate(secret):
                if not credential.resource or covers(credential.resource, base_url, request.path):
                    return credential.caller
                problem = f"This token is only for {credential.resource}."
            self._failures.count(request.address)
        challenge = f'Bearer resource_metadata="{metadata_url(base_url, request.path)}"'
        if secret:
            challenge += ', error="invalid_token"'
        request.reply_headers += [
            (b"x-deny-reason", b"invalid_api_key" if secret else b"missing_api_key"),
            (b"www-authenticate", challenge.encode()),
        ]
        raise TapelineError("unauthorized", problem)

    def _check_host(self, header: bytes) -> bool:
        """DNS rebinding needs a name, so any address is safe."""
        origin = _origin(f"http://{header.decode('latin-1')}")
        if origin is None or not header.isascii() or any(mark in header for mark in b'/"?# '):
            return False
        try:
            return origin[1] in self._hosts or bool(ip_address(origin[1]))
        except ValueError:
            return False
