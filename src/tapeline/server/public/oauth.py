"""OAuth 2.1: discovery, registration, tokens and revocation, on the SDK's handlers."""

from collections.abc import Awaitable, Callable

from mcp.server.auth.handlers.register import RegistrationHandler
from mcp.server.auth.handlers.revoke import RevocationHandler
from mcp.server.auth.handlers.token import TokenHandler
from mcp.server.auth.middleware.client_auth import ClientAuthenticator
from mcp.server.auth.provider import TokenError
from mcp.server.auth.settings import ClientRegistrationOptions
from starlette.requests import Request as SdkRequest
from starlette.responses import Response

from tapeline.access.failures import Attempts, FailedChecks
from tapeline.core.caller import SCOPES
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError, quoted
from tapeline.core.parts import Parts
from tapeline.core.settings import Settings
from tapeline.core.table import encode
from tapeline.server.oauth.exchange import check_issuer, refuse, relay, sdk_request
from tapeline.server.oauth.provider import Provider
from tapeline.server.oauth.resources import METADATA_PATH, RESOURCE_PATHS
from tapeline.server.public import Handler, Routes
from tapeline.server.request import Request

REGISTRATIONS_PER_MINUTE = 20
# "none" is last, as some apps take the first method even when they have a secret.
_AUTH_METHODS = ["client_secret_post", "client_secret_basic", "none"]


def routes(parts: Parts) -> Routes:
    oauth = _OAuth(parts)
    return {
        f"GET {METADATA_PATH}*": _resource_metadata,
        "GET /.well-known/oauth-authorization-server*": oauth.server_metadata,
        "GET /.well-known/*": _nothing_else,
        "POST /register": _with_oauth_errors(oauth.register),
        "POST /token": _with_oauth_errors(oauth.token),
        "POST /revoke": _with_oauth_errors(oauth.revoke),
    }


async def _resource_metadata(request: Request, base_url: str) -> None:
    path = request.path.removeprefix(METADATA_PATH).rstrip("/")
    if path not in RESOURCE_PATHS:
        return await _nothing_else(request, base_url)
    metadata = {
        "resource": base_url + (path or "/mcp"),
        "resource_name": "tapeline",
        "authorization_servers": [base_url],
        "scopes_supported": SCOPES,
        "bearer_methods_supported": ["header"],
    }
    await request.reply(200, encode(metadata))


async def _nothing_else(request: Request, _base_url: str) -> None:
    """Apps try several addresses in turn, and go on to the next after a 404."""
    raise TapelineError("not_found", f"No route {quoted(request.path)}.")


def _with_oauth_errors(handle: Callable[[Request, str], Awaitable[Response]]) -> Handler:
    async def handler(request: Request, base_url: str) -> None:
        try:
            check_issuer(base_url)
            await relay(request, await handle(request, base_url))
        except TapelineError as error:
            await refuse(request, error)

    return handler


class _OAuth:
    def __init__(self, parts: Parts) -> None:
        self._parts, clock = parts, parts[Clock]
        self._registrations = Attempts(clock, REGISTRATIONS_PER_MINUTE, "registrations")

    async def server_metadata(self, request: Request, base_url: str) -> None:
        check_issuer(base_url)
        metadata = {
            "issuer": base_url,
            "authorization_endpoint": f"{base_url}/authorize",
            "token_endpoint": f"{base_url}/token",
            "registration_endpoint": f"{base_url}/register",
            "revocation_endpoint": f"{base_url}/revoke",
            "scopes_supported": SCOPES,
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": _AUTH_METHODS,
            "revocation_endpoint_auth_methods_supported": _AUTH_METHODS,
            "authorization_response_iss_parameter_supported": True,
            # An offline server could not fetch the document, so apps had better register.
            "client_id_metadata_document_supported": not self._parts[Settings].offline,
        }
        await request.reply(200, encode(metadata))

    async def register(self, request: Request, base_url: str) -> Response:
        self._registrations.count(request.address)
        options = ClientRegistrationOptions(enabled=True)
        handler = RegistrationHandler(Provider(self._parts, base_url), options)
        return await handler.handle(await sdk_request(request))

    async def token(self, request: Request, base_url: str) -> Response:
        asked, provider = await self._form(request, base_url)
        handler = TokenHandler(provider, ClientAuthenticator(provider))
        try:
            response: Response = await handler.handle(asked)
        except TokenError as error:
            problem = {"error": error.error, "error_description": error.error_description}
            response = Response(encode(problem), 400, media_type="application/json")
        return self._counted(request, response)

    async def revoke(self, request: Request, base_url: str) -> Response:
        asked, provider = await self._form(request, base_url)
        handler = RevocationHandler(provider, ClientAuthenticator(provider))
        return self._counted(request, await handler.handle(asked))

    async def _form(self, request: Request, base_url: str) -> tuple[SdkRequest, Provider]:
        asked = await sdk_request(request, is_form=True)
        authorization = request.header(b"authorization")
        return asked, Provider(self._parts, base_url, await asked.form(), authorization)

    def _counted(self, request: Request, response: Response) -> Response:
        if response.status_code != 200:
            self._parts[FailedChecks].count(request.address)
        return response
