"""One attempt to get a message to an address."""

import asyncio
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

import msgspec

from tapeline.core.clock import Clock
from tapeline.core.errors import TapelineError
from tapeline.core.settings import Settings
from tapeline.core.times import DAY_MS, to_ms
from tapeline.net.guard import AddressGuard
from tapeline.net.guarded import TIMEOUT_S, GuardedClient
from tapeline.net.network import Network
from tapeline.net.transports import Reply
from tapeline.notify.addresses import Address
from tapeline.notify.services import Message, request_for

if TYPE_CHECKING:
    from tapeline.notify.mail import Mailer

_AWAY = (408, 429, 502, 503, 504)
_ADVICE = {
    3: "Redirects are not followed: save the final URL.",
    401: "Check the token.",
    403: "Check the token, and that the bot may write there.",
    404: "Check the URL.",
}


class Failure(NamedTuple):
    reason: str
    is_refusal: bool = False
    """The receiver answered, so this one message may be what it will not take."""
    retry_after_ms: int = 0


class Sender:
    def __init__(self, settings: Settings, network: Network, clock: Clock) -> None:
        self._network, self._clock, self._smtp_url = network, clock, settings.smtp_url
        self._client = GuardedClient(
            AddressGuard(settings.delivery_allow, offline=settings.offline)
        )
        relay_host = None if settings.offline else urlsplit(settings.upstream_relay or "").hostname
        self._relay = GuardedClient(AddressGuard([relay_host])) if relay_host else None

    async def check(self, address: Address) -> None:
        """Refuse an address that nothing could be sent to."""
        if address.service == "mail":
            self._mailer()
        elif not address.has_fixed_host:
            try:
                await self._client.check(address.endpoint)
            except TapelineError as error:
                if error.code != "offline":  # The data folder may be served online later.
                    raise TapelineError("invalid_parameter", error.message, param="url") from None

    async def send(self, address: Address, message: Message, secret: str) -> Failure | None:
        try:
            if address.service == "mail":
                return await self._mail(address, message)
            failure = await self._post(address, message, secret)
            if failure and failure.is_refusal and message.chart and address.service != "webhook":
                # An ntfy server may have attachments off, and a chat may forbid photos.
                failure = await self._post(address, message._replace(chart=None), secret)
        except TapelineError as error:
            return Failure(error.message)
        return failure

    async def aclose(self) -> None:
        for client in filter(None, (self._client, self._relay)):
            await client.aclose()

    async def _post(self, address: Address, message: Message, secret: str) -> Failure | None:
        url, request = request_for(address, message, secret, self._clock.now_ms())
        client = self._client
        if self._relay and address.has_fixed_host:
            client, url = self._relay, self._network.route(url)
        reply = await client.send("POST", url, **request)
        if 200 <= reply.status < 300:
            return None
        # Nothing of the body is kept: it may repeat the URL.
        advice = _ADVICE.get(reply.status) or _ADVICE.get(reply.status // 100, "")
        if address.service == "telegram" and reply.status in (400, 403):
            advice = "Check the chat's id, and write to the bot once first."
        reason = f"It answered HTTP {reply.status}. {advice}".strip()
        asked_ms = min(max(_asked_pause_ms(reply, self._clock.now_ms()), 0), DAY_MS)
        return Failure(reason, reply.status not in _AWAY and not asked_ms, asked_ms)

    def _mailer(self) -> "Mailer":
        from tapeline.notify.mail import Mailer

        return Mailer(self._smtp_url)

    async def _mail(self, address: Address, message: Message) -> Failure | None:
        try:
            await asyncio.to_thread(self._mailer().send, address.endpoint, message, TIMEOUT_S)
        except OSError as error:
            code = getattr(error, "smtp_code", type(error).__name__)
            return Failure(f"The mail server did not take it ({code}).")
        return None


def _asked_pause_ms(reply: Reply, now_ms: int) -> int:
    asked = reply.headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        return round(float(asked) * 1000)
    with suppress(ValueError, OverflowError):
        return to_ms(parsedate_to_datetime(asked)) - now_ms
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return int(msgspec.json.decode(reply.content)["parameters"]["retry_after"]) * 1000
    return 0
