"""Answers the SDK's OAuth handlers, for one request, from the stored grants."""

import math
import secrets
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    RegistrationError,
    TokenError,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyUrl, ValidationError

from tapeline.access.grants import ACCESS_TOKEN_MS, Grants, Tokens
from tapeline.access.keys import secret_hash
from tapeline.access.registrations import Registrations
from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.server.oauth.clients import (
    IGNORED_SCOPES,
    Client,
    MetadataDocuments,
    is_document_url,
    redirect_problem,
)
from tapeline.server.oauth.resources import covers, own_resource

_REGISTERED = {"client_name", "redirect_uris", "token_endpoint_auth_method", "grant_types", "scope"}
_CHALLENGE_LENGTH = 43  # SHA-256 in base64url.


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(
        self, parts: Parts, base_url: str, form: Mapping[str, Any] = {}, authorization: str = ""
    ) -> None:
        self._parts, self._base_url, self._form = parts, base_url, form
        self._grants, self._authorization = parts[Grants], authorization
        self._grant: Any = None
        self.passed: tuple[Client, AuthorizationParams] | None = None
        """The authorization request, once the SDK has found nothing wrong with it."""

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        for problem in filter(None, map(redirect_problem, client_info.redirect_uris or ())):
            raise RegistrationError("invalid_redirect_uri", problem)
        registration = client_info.model_dump(mode="json", include=_REGISTERED)
        await self._parts[Registrations].add(
            client_info.client_id, client_info.client_secret, registration
        )

    async def get_client(self, client_id: str) -> Client | None:
        if is_document_url(client_id):
            # It was read at the sign-in. A refresh must not depend on the app's site being up.
            return Client(client_id=client_id, token_endpoint_auth_method="none")
        found = await self._parts[Registrations].find(client_id)
        if found is None:
            return None
        client = Client(client_id=client_id, **found.registration)
        if found.secret_hash:
            client.client_secret = self._secret_with(found.secret_hash)
            # Apps do not always send it in the way that they registered.
            way = "post" if self._form.get("client_secret") else "basic"
            client.token_endpoint_auth_method = f"client_secret_{way}"
        return client

    async def authorize(
        self, client: OAuthClientInformationFull, params: AuthorizationParams
    ) -> str:
        assert isinstance(client, Client)
        if len(params.code_challenge) != _CHALLENGE_LENGTH:
            raise AuthorizeError("invalid_request", "code_challenge is not an S256 challenge.")
        params.resource = own_resource(params.resource, self._base_url)
        if params.resource is None:
            raise AuthorizeError("invalid_target", f"This server is {self._base_url}/mcp.")
        self.passed = client, params
        return self._base_url

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        grant = self._grant = await self._grants.of_code(authorization_code)
        if grant is None or grant.client_id != client.client_id:
            return None
        redirect_uri, sent = AnyUrl(grant.request["redirect_uri"]), self._form.get("redirect_uri")
        with suppress(ValidationError):
            if sent and AnyUrl(sent) != redirect_uri:
                raise TokenError("invalid_grant", "The code was issued for another redirect_uri.")
        return AuthorizationCode(
            code=authorization_code,
            scopes=grant.scopes,
            expires_at=math.inf,  # Judged already, by the server's own clock.
            client_id=grant.client_id,
            code_challenge=grant.request["code_challenge"],
            redirect_uri=redirect_uri,
            redirect_uri_provided_explicitly=bool(sent),
        )

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        self._check_resource()
        return _answer(await self._grants.redeem(self._grant), "code")

    async def load_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: str
    ) -> RefreshToken | None:
        grant = self._grant = await self._grants.of_refresh_token(refresh_token)
        return grant and RefreshToken(
            token=refresh_token, client_id=grant.client_id, scopes=[*grant.scopes, *IGNORED_SCOPES]
        )

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        self._check_resource()
        narrowed = set(scopes).intersection(self._grant.scopes) or self._grant.scopes
        tokens = await self._grants.rotate(self._grant, refresh_token.token, narrowed)
        return _answer(tokens, "refresh token")

    async def load_access_token(self, token: str) -> AccessToken | None:
        grant = self._grant = await self._grants.of_access_token(token)
        return grant and AccessToken(token=token, client_id=grant.client_id or "", scopes=[])

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        await self._grants.end(self._grant.id)

    def _check_resource(self) -> None:
        if asked := self._form.get("resource"):
            resource = own_resource(asked, self._base_url)
            if resource is None or not covers(self._grant.resource, resource, ""):
                raise TokenError("invalid_target", f"This grant is for {self._grant.resource}.")

    def _secret_with(self, stored_hash: str) -> str:
        """The SDK compares secrets, and only a hash is kept: so, the one sent if it is right."""
        sent = [str(self._form.get("client_secret", ""))]
        with suppress(ValueError):
            pair = b64decode(self._authorization.removeprefix("Basic ")).decode()
            sent.append(unquote(pair.partition(":")[2]))
        right = (secret for secret in sent if secret_hash(secret) == stored_hash)
        return next(right, secrets.token_hex(32))


class SignInProvider(Provider):
    """Also reads an app's metadata document, for its name and its redirect URIs."""

    def __init__(self, parts: Parts, base_url: str, documents: MetadataDocuments) -> None:
        super().__init__(parts, base_url)
        self._documents = documents
        self.problem: str | None = None
        """Why the app is not known, where there is more to say than the SDK does."""

    async def get_client(self, client_id: str) -> Client | None:
        try:
            if is_document_url(client_id):
                return await self._documents.client(client_id)
            return await super().get_client(client_id)
        except TapelineError as error:
            self.problem = error.message
            return None


def _answer(tokens: Tokens | None, what: str) -> OAuthToken:
    if tokens is None:
        message = f"This {what} was used before, so its grant is revoked. Sign in again."
        raise TokenError("invalid_grant", message)
    return OAuthToken(
        access_token=tokens.access,
        refresh_token=tokens.refresh,
        expires_in=ACCESS_TOKEN_MS // 1000,
        scope=" ".join(tokens.scopes),
    )
