"""Where a person signs in: to approve an app, or to open the web page.

Nothing is stored before they have. The consent form posts to its own URL, so that the app's
request is checked again with the answer.
"""

import msgspec
from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.provider import AuthorizationParams, construct_redirect_uri
from starlette.requests import Request as SdkRequest

from tapeline.access.failures import Attempts, FailedChecks
from tapeline.access.grants import App, Grants
from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.core.table import encode
from tapeline.net.guarded import GuardedClient
from tapeline.operations.tools import decode_arguments
from tapeline.server.gate import is_same_origin
from tapeline.server.oauth import exchange, page
from tapeline.server.oauth.clients import Client, MetadataDocuments
from tapeline.server.oauth.provider import SignInProvider
from tapeline.server.public import Routes
from tapeline.server.request import Request

SIGN_INS_PER_MINUTE = 120
_MAX_QUERY_BYTES = 8 * 1024


def routes(parts: Parts) -> Routes:
    sign_in = _SignIn(parts)
    return {
        "GET /authorize": sign_in.authorize,
        "POST /authorize": sign_in.authorize,
        "POST /v1/auth/session": sign_in.open_session,
    }


class _SignIn:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._documents = MetadataDocuments(parts[GuardedClient], parts[Clock])
        self._attempts = Attempts(parts[Clock], SIGN_INS_PER_MINUTE, "sign-in requests")

    async def authorize(self, request: Request, base_url: str) -> None:
        request.reply_headers[:] = page.HEADERS  # In place of CORS: no other site reads this.
        try:
            exchange.check_issuer(base_url)
            self._attempts.count(request.address)
            await self._authorize(request, base_url)
        except TapelineError as error:
            if "text/html" not in request.header(b"accept"):
                return await exchange.refuse(request, error)
            await _show(request, page.problem_page(error.message), error)

    async def open_session(self, request: Request, _base_url: str) -> None:
        """Trades a one-time code for the web page's token."""
        self._attempts.count(request.address)
        code = decode_arguments(await exchange.small_body(request)).get("code")
        if not isinstance(code, str):
            raise TapelineError("invalid_request", 'Send {"code": "..."}.')
        session = await self._parts[Grants].open_session(code)
        if session is None:
            raise self._unknown(request, "code")
        await request.reply(200, encode(session), headers=[exchange.NO_STORE])

    async def _authorize(self, request: Request, base_url: str) -> None:
        if request.method == "POST" and not is_same_origin(request, base_url):
            raise TapelineError("forbidden", "This form was sent from another site.")
        if len(request.scope["query_string"]) > _MAX_QUERY_BYTES:
            raise TapelineError("invalid_request", "The sign-in address is over 8 KB long.")
        provider = SignInProvider(self._parts, base_url, self._documents)
        as_get = SdkRequest({**request.scope, "method": "GET"})
        verdict = await AuthorizationHandler(provider).handle(as_get)
        if provider.passed is None:
            if "location" in verdict.headers:
                return await _send_back(request, verdict.headers["location"], iss=base_url)
            said = msgspec.json.decode(verdict.body)["error_description"]
            raise TapelineError("invalid_request", provider.problem or said)
        client, asked = provider.passed
        if request.method != "POST":
            return await _show(request, page.consent_page(client, asked, asked.scopes or ()))
        form = await (await exchange.sdk_request(request, is_form=True)).form()
        back = {"state": asked.state, "iss": base_url}
        if form.get("decision") != "allow":
            return await _send_back(request, str(asked.redirect_uri), error="access_denied", **back)
        ticked = [scope for scope in asked.scopes or () if scope in form.getlist("scope")]
        try:
            code = await self._approve(request, client, asked, ticked, str(form.get("credential")))
        except TapelineError as error:
            return await _show(
                request, page.consent_page(client, asked, ticked, error.message), error
            )
        await _send_back(request, str(asked.redirect_uri), code=code, **back)

    async def _approve(
        self,
        request: Request,
        client: Client,
        asked: AuthorizationParams,
        scopes: list[str],
        proof: str,
    ) -> str:
        if not scopes:
            raise TapelineError("invalid_request", "Tick at least one permission, or choose Deny.")
        kept = {"redirect_uri": str(asked.redirect_uri), "code_challenge": asked.code_challenge}
        assert asked.resource
        app = App(client.client_id, client.name, asked.resource, kept)
        if code := await self._parts[Grants].approve(proof.strip(), app, scopes):
            return code
        raise self._unknown(request, "key or code")

    def _unknown(self, request: Request, what: str) -> TapelineError:
        self._parts[FailedChecks].count(request.address)
        return TapelineError(
            "unauthorized",
            f"That {what} is not valid. A code works once, for 10 minutes; "
            "`tapeline keys code` prints a new one.",
        )


async def _show(request: Request, html: bytes, error: TapelineError | None = None) -> None:
    headers = exchange.retry_after(error) if error else []
    await request.reply(error.status if error else 200, html, page.HTML, headers)


async def _send_back(request: Request, redirect_uri: str, **answer: str | None) -> None:
    location = construct_redirect_uri(redirect_uri, **answer).encode()
    await request.reply(303 if request.method == "POST" else 302, headers=[(b"location", location)])
