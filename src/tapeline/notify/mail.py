"""Mail, through the server that the operator names."""

import smtplib
import ssl
from email.message import EmailMessage
from email.utils import formatdate
from urllib.parse import parse_qs, unquote, urlsplit

from tapeline.core.errors import TapelineError
from tapeline.notify.services import Message

_PORTS = {"smtp": 587, "smtps": 465}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Mailer:
    def __init__(self, smtp_url: str | None) -> None:
        try:
            self._url = url = urlsplit(smtp_url or "")
            self._host, self._port = url.hostname or "", url.port or _PORTS[url.scheme]
        except (ValueError, KeyError):
            raise TapelineError(
                "invalid_parameter",
                "Mail needs the server's operator to set TAPELINE_SMTP_URL, like "
                "smtp://USER:PASSWORD@HOST:587?from=ADDRESS.",
            ) from None
        self._user = unquote(url.username or "")
        usual = self._user if "@" in self._user else f"tapeline@{self._host}"
        self._sender = parse_qs(url.query).get("from", [usual])[0]

    def send(self, mailbox: str, message: Message, timeout_s: float) -> None:
        """It blocks, and raises OSError, which smtplib's errors are."""
        with self._connect(timeout_s) as smtp:
            smtp.ehlo()
            # A password never crosses a network in the clear.
            needs_tls = self._user or smtp.has_extn("starttls")
            if self._url.scheme == "smtp" and needs_tls and self._host not in _LOOPBACK:
                smtp.starttls(context=ssl.create_default_context())
            if self._user:
                smtp.login(self._user, unquote(self._url.password or ""))
            smtp.send_message(self._written(mailbox, message))

    def _connect(self, timeout_s: float) -> smtplib.SMTP:
        if self._url.scheme == "smtp":
            return smtplib.SMTP(self._host, self._port, timeout=timeout_s)
        context = ssl.create_default_context()
        return smtplib.SMTP_SSL(self._host, self._port, timeout=timeout_s, context=context)

    def _written(self, mailbox: str, message: Message) -> EmailMessage:
        mail = EmailMessage()
        mail["From"], mail["To"] = self._sender, mailbox
        mail["Subject"] = " ".join(message.title.split())
        mail["Date"] = formatdate(message.logged_ms / 1000, usegmt=True)
        mail["Message-ID"] = f"<{message.id}@tapeline>"
        mail.set_content(message.whole_text, cte="quoted-printable")
        if message.chart:
            mail.add_attachment(message.chart, "image", "png", filename="chart.png")
        return mail
