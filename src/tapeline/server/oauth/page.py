"""The sign-in and consent page. It runs no script, and `Markup` escapes what goes into it."""

from base64 import b64encode
from collections.abc import Collection
from hashlib import sha256
from importlib.resources import files
from urllib.parse import urlsplit

from markupsafe import Markup
from mcp.server.auth.provider import AuthorizationParams

from tapeline.core.caller import Scope
from tapeline.server.oauth.clients import LOOPBACK_HOSTS, Client, is_document_url

_STYLE = files(__package__).joinpath("page.css").read_text("utf-8")
_STYLE_HASH = b64encode(sha256(_STYLE.encode()).digest())
HTML = b"text/html; charset=utf-8"
HEADERS = [
    # No form-action: browsers apply it to the redirect back to the app as well.
    (
        b"content-security-policy",
        b"default-src 'none'; style-src 'sha256-%b'; base-uri 'none'; frame-ancestors 'none'"
        % _STYLE_HASH,
    ),
    (b"x-frame-options", b"DENY"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
MEANINGS: dict[Scope, str] = {
    "market:read": "Read market data, indicators and charts",
    "market:write": "Import data and change watchlists",
    "scripts:read": "Read your scripts and their results",
    "scripts:write": "Save and change scripts",
    "runs:write": "Start and cancel backtests and studies",
    "alerts:read": "Read your alerts and notifications",
    "alerts:write": "Set and cancel alerts",
    "paper:read": "See your paper orders and positions",
    "paper:write": "Place and cancel paper orders",
}

_PAGE = Markup("""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in to tapeline</title>
<style>{style}</style>
<main><p class="brand">tapeline</p>{body}</main>
</html>
""")
_CONSENT = Markup("""
<h1>Connect <bdi id="app">{name}</bdi>?</h1>
<p>{vouched} If you allow it, its access goes to <strong id="destination">{destination}</strong>.
Go on only if you started this yourself, just now.</p>
<p class="small uri">{redirect_uri}</p>
<form method="post">
<fieldset><legend>It may</legend>{scopes}</fieldset>
<label for="credential">API key or one-time code</label>
<input id="credential" name="credential" type="password" autocomplete="off" required autofocus>
{problem}
<p class="small"><code>tapeline keys code</code> prints a code. The app never sees what you type
here, and gets no scope that your key or code lacks.</p>
<div class="buttons">
<button name="decision" value="allow">Allow</button>
<button name="decision" value="deny" formnovalidate>Deny</button>
</div>
</form>
""")
_SCOPE = Markup(
    '<label><input type="checkbox" name="scope" value="{scope}"{checked}> '
    "<span>{meaning}</span> <code>{scope}</code></label>"
)
_PROBLEM = Markup('<p role="alert">{}</p>')


def consent_page(
    client: Client, asked: AuthorizationParams, ticked: Collection[str], problem: str | None = None
) -> bytes:
    uri = asked.redirect_uri
    destination = uri.host
    if uri.scheme not in ("http", "https"):
        destination = f"the program on this device that opens {uri.scheme}: links"
    elif uri.host in LOOPBACK_HOSTS:
        destination = f"a program on this device ({uri.host})"
    vouched = "The app chose this name itself."
    if is_document_url(client.client_id):
        host = urlsplit(client.client_id).netloc.encode("ascii", "backslashreplace").decode()
        vouched = f"This name is published by {host}."
    scopes = Markup("\n").join(
        _SCOPE.format(scope=scope, meaning=meaning, checked=" checked" * (scope in ticked))
        for scope, meaning in MEANINGS.items()
        if scope in (asked.scopes or ())
    )
    body = _CONSENT.format(
        name=client.name,
        vouched=vouched,
        destination=destination,
        redirect_uri=str(uri),
        scopes=scopes,
        problem=_PROBLEM.format(problem) if problem else "",
    )
    return _page(body)


def problem_page(problem: str) -> bytes:
    advice = Markup("<p>Nothing was granted. Remove the connection in the app and add it anew.</p>")
    return _page(Markup("<h1>This sign-in cannot go on</h1>") + _PROBLEM.format(problem) + advice)


def _page(body: Markup) -> bytes:
    return _PAGE.format(style=Markup(_STYLE), body=body).encode()
