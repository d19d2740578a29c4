"""The HTTP request that carries a message to each service."""

from base64 import b64encode
from html import escape
from typing import Any, NamedTuple

import msgspec

from tapeline.core.table import encode
from tapeline.core.times import iso, to_datetime
from tapeline.notify.addresses import Address

_CHART_FILE = "chart.png"


class Message(NamedTuple):
    id: str
    """The same on every attempt, so that a receiver can drop a repeat."""
    event: str
    logged_ms: int
    params: dict[str, Any]
    title: str
    text: str
    chart: bytes | None = None

    @property
    def whole_text(self) -> str:
        return f"{self.title}\n{self.text}".strip()


Post = tuple[str, dict[str, Any]]
"""A URL, and the arguments of the guarded client's `send`."""


def request_for(address: Address, message: Message, signing_secret: str, now_ms: int) -> Post:
    if address.service == "webhook":
        return _webhook(address, message, signing_secret, now_ms)
    write = {"telegram": _telegram, "discord": _discord, "slack": _slack, "ntfy": _ntfy}
    return write[address.service](address, message)


def _webhook(address: Address, message: Message, signing_secret: str, now_ms: int) -> Post:
    from standardwebhooks import Webhook

    payload = {
        "type": message.event,
        "timestamp": iso(message.logged_ms),
        "data": message.params,
        "text": message.whole_text,
    }
    body = encode(payload | {"chart_png": message.chart} if message.chart else payload)
    headers = {
        "content-type": "application/json",
        "webhook-id": message.id,
        "webhook-timestamp": str(now_ms // 1000),
        "webhook-signature": Webhook(signing_secret).sign(message.id, to_datetime(now_ms), body),
    }
    return address.endpoint, {"content": body, "headers": headers}


def _telegram(address: Address, message: Message) -> Post:
    # With no parse_mode, the text stays text.
    chat, text = {"chat_id": address.detail}, message.whole_text
    if message.chart and _fits(text, 1024):
        photo = {"photo": (_CHART_FILE, message.chart, "image/png")}
        return f"{address.endpoint}/sendPhoto", {"data": chat | {"caption": text}, "files": photo}
    return f"{address.endpoint}/sendMessage", {"json": chat | {"text": _cut(text, 4096)}}


def _discord(address: Address, message: Message) -> Post:
    payload = {"content": _cut(message.whole_text, 2000), "allowed_mentions": {"parse": []}}
    if not message.chart:
        return address.endpoint, {"json": payload}
    return address.endpoint, {
        "data": {"payload_json": msgspec.json.encode(payload).decode()},
        "files": {"files[0]": (_CHART_FILE, message.chart, "image/png")},
    }


def _slack(address: Address, message: Message) -> Post:
    # Slack reads <!channel> and <url|label> even with its markup off. Its hooks take no file.
    text = escape(message.whole_text, quote=False)
    return address.endpoint, {"json": {"text": text, "mrkdwn": False}}


def _ntfy(address: Address, message: Message) -> Post:
    headers = {"Title": _header(message.title)}
    if ":" in address.detail:
        headers["Authorization"] = f"Basic {b64encode(address.detail.encode()).decode()}"
    elif address.detail:
        headers["Authorization"] = f"Bearer {address.detail}"
    text = (message.text or message.title).encode()[:4000].decode(errors="ignore")
    if not message.chart:
        return address.endpoint, {"content": text.encode(), "headers": headers}
    headers |= {"Filename": _CHART_FILE, "Message": _header(text)}
    return address.endpoint, {"content": message.chart, "headers": headers}


def _header(text: str) -> str:
    """RFC 2047, which ntfy reads, and which leaves no way to break out of the header."""
    return f"=?UTF-8?B?{b64encode(text.encode()).decode()}?="


def _cut(text: str, units: int) -> str:
    """Chat services count in UTF-16."""
    return text.encode("utf-16-le")[: 2 * units].decode("utf-16-le", errors="ignore")


def _fits(text: str, units: int) -> bool:
    return _cut(text, units) == text
