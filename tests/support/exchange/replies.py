"""A reply of the stand-in, and the ones that any host may send instead of data."""

from dataclasses import dataclass, field

import msgspec
from aiohttp import web


@dataclass(eq=False)
class Reply:
    body: object
    """Text and bytes go as they are, anything else as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)

    def response(self):
        body, kind = self.body, "application/json"
        if isinstance(body, str):
            body, kind = body.encode(), "text/html" if body.startswith("<") else "text/plain"
        elif not isinstance(body, bytes):
            body = msgspec.json.encode(body)
        return web.Response(body=body, status=self.status, headers=self.headers, content_type=kind)


def _page(text):
    return f"<!DOCTYPE html><html><body><h1>{text}</h1></body></html>"


FAULTS = {
    "restricted": lambda _: Reply(
        {"code": 0, "msg": "Service unavailable from a restricted location."}, 451
    ),
    "geo_block": lambda _: Reply(_page("Configured to block access from your country."), 403),
    "firewall": lambda _: Reply(_page("403 Forbidden"), 403),
    "rate_limit": lambda seconds: Reply("Too Many Requests", 429, {"Retry-After": str(seconds)}),
    "ban": lambda seconds: Reply({"code": -1003}, 418, {"Retry-After": str(seconds)}),
    "unavailable": lambda _: Reply(_page("503 Service Unavailable"), 503),
    "html": lambda _: Reply(_page("Checking your browser")),
    "shape": lambda _: Reply({"rows": [{"when": "today"}]}),
}
