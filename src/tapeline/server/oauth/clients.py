"""Apps as OAuth knows them: by a registration, or by a metadata document at their own URL."""

import re
from typing import Any
from urllib.parse import urlsplit

import msgspec
from cachetools import TTLCache
from mcp.shared.auth import InvalidScopeError, OAuthClientInformationFull
from pydantic import AnyUrl

from tapeline.core.caller import SCOPES
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError, quoted
from tapeline.core.times import MINUTE_MS
from tapeline.net.guarded import GuardedClient

MAX_METADATA_BYTES = 8 * 1024
IGNORED_SCOPES = ("offline_access", "openid", "profile", "email", "claudeai")
"""Some apps ask every server for these."""
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
_MAX_NAME = 100
_DOCUMENT_MS = 10 * MINUTE_MS
_FETCH_S = 5
# Any other scheme is an installed app's own, like cursor: or com.example.app:.
_UNSAFE_SCHEMES = re.compile(
    r"(java|vb|live)script|data|blob|about|file(system)?|view-source|jar|s?ftps?|wss?|mailto|tel"
    r"|sms|smb|ssh|telnet|intent|search(-ms)?|ms-.*|chrome.*|(microsoft-)?edge"
)


class Client(OAuthClientInformationFull):
    @property
    def name(self) -> str:
        """Without the control and direction marks that could make it read as something else."""
        printable = "".join(c if c.isprintable() else " " for c in self.client_name or "")
        return " ".join(printable.split())[:_MAX_NAME] or "An unnamed app"

    def validate_scope(self, requested_scope: str | None) -> list[str]:
        """Any app may ask for any scope, since the person decides."""
        asked = set((requested_scope or "").split())
        for unknown in asked.difference(SCOPES, IGNORED_SCOPES):
            raise InvalidScopeError(f"Unknown scope {quoted(unknown)}. Use: {' '.join(SCOPES)}.")
        known = asked.intersection(SCOPES) or set((self.scope or "").split()).intersection(SCOPES)
        return [scope for scope in SCOPES if scope in known or not known]

    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        """An app on the person's own machine listens on whichever port is free (RFC 8252)."""
        if redirect_uri and redirect_uri.scheme == "http" and not redirect_problem(redirect_uri):
            registered = {_without_port(uri) for uri in self.redirect_uris or ()}
            if _without_port(redirect_uri) in registered:
                return redirect_uri
        return super().validate_redirect_uri(redirect_uri)


def _without_port(uri: AnyUrl) -> tuple[str | None, ...]:
    return uri.scheme, uri.host, uri.path or "/", uri.query


def redirect_problem(uri: AnyUrl) -> str | None:
    if _UNSAFE_SCHEMES.fullmatch(uri.scheme):
        return f"A redirect URI may not start with {uri.scheme}:."
    if uri.scheme == "http" and uri.host not in LOOPBACK_HOSTS:
        return "A redirect URI has to be https, unless it is on localhost."
    if uri.fragment is not None or uri.username or uri.password:
        return "A redirect URI may not have a fragment, a user name or a password."
    return None


def is_document_url(client_id: str) -> bool:
    return client_id.startswith("https://")


class MetadataDocuments:
    def __init__(self, http: GuardedClient, clock: Clock) -> None:
        self._http = http
        self._read: TTLCache[str, Client] = TTLCache(256, _DOCUMENT_MS, timer=clock.now_ms)

    async def client(self, url: str) -> Client:
        if (client := self._read.get(url)) is None:
            try:
                client = self._read[url] = _client(url, await self._fetch(url))
            except (ValueError, RecursionError, TapelineError) as error:
                problem = str(error).partition("\n")[0]
                message = f"The app's metadata document cannot be used: {problem}"
                raise TapelineError("invalid_request", message) from None
        return client

    async def _fetch(self, url: str) -> dict[str, Any]:
        parts = urlsplit(url)
        is_plain = "@" not in parts.netloc and "#" not in url and len(url) <= 1000
        if not is_plain or not parts.path.strip("/") or {".", ".."} & set(parts.path.split("/")):
            raise ValueError("its URL needs a path, and no user name, fragment or dot segment.")
        reply = await self._http.send(
            "GET",
            url,
            headers={"Accept": "application/json"},
            max_bytes=MAX_METADATA_BYTES + 1,
            timeout_s=_FETCH_S,
        )
        if reply.status != 200:
            raise ValueError(f"its URL answered HTTP {reply.status}.")
        if len(reply.content) > MAX_METADATA_BYTES:
            raise ValueError(f"it is over {MAX_METADATA_BYTES // 1024} KB.")
        return msgspec.json.decode(reply.content, type=dict[str, Any])


def _client(url: str, document: dict[str, Any]) -> Client:
    if document.get("client_id") != url:
        raise ValueError("its client_id is not its own URL.")
    methods = document.get("token_endpoint_auth_methods_supported")
    methods = methods if isinstance(methods, list) else []
    if "client_secret" in document or "none" not in (
        document.get("token_endpoint_auth_method") or "none",
        *methods,
    ):
        raise ValueError("it has to describe a public client (token_endpoint_auth_method none).")
    client = Client.model_validate(document)
    if not client.redirect_uris:
        raise ValueError("it has no redirect_uris.")
    for problem in filter(None, map(redirect_problem, client.redirect_uris)):
        raise ValueError(problem)
    return client
