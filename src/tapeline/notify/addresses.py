"""What a target's URL means. A URL is a secret, so no message repeats one."""

import re
from typing import Literal, NamedTuple
from urllib.parse import unquote

from tapeline.core.errors import TapelineError
from tapeline.net.guarded import parse_url

Service = Literal["webhook", "telegram", "discord", "slack", "ntfy", "mail"]

MAX_URL = 2000
FORMS = (
    "https://… (a webhook, or Discord's or Slack's own), telegram://BOT_TOKEN/CHAT_ID, "
    "ntfy://TOPIC, ntfys://HOST/TOPIC or mailto:ADDRESS"
)
_TELEGRAM = r"(?:telegram|tgram)://(?:bot)?(\d+:[\w-]+)/(-?\d+|@\w+)/?"
_DISCORD = r"(?:discord://|https://(?:\w+\.)?discord(?:app)?\.com/api(?:/v\d+)?/webhooks/)"
_DISCORD += r"(\d+/[\w-]+)/?(?:\?thread_id=(\d+))?"
_SLACK = r"(?:slack://|https://hooks\.slack\.com/services/)(\w+/\w+/\w+)/?"
_NTFY_CLOUD = r"(?:ntfys?://|https://ntfy\.sh/)([\w-]{1,64})/?"
_NTFY = r"ntfy(s?)://(?:([^/@]+)@)?([^/@?#]+)((?:/[\w-]+)+)/?"
_MAIL = r"mailto:(?://)?([\w.+'-]+@([\w-]+(?:\.[\w-]+)*))"


class Address(NamedTuple):
    service: Service
    endpoint: str
    """A URL, or a mailbox."""
    shown: str
    """As much as may be shown."""
    detail: str = ""
    """Telegram's chat, or ntfy's `token` or `user:password`."""
    has_fixed_host: bool = False


def is_url(text: str) -> bool:
    return any(mark in text for mark in ":/@")


def check_name(name: str) -> str:
    # Not quoted: with the two arguments swapped, it is the URL.
    if not re.fullmatch(r"\w[\w .-]{0,62}", name):
        message = "A target's name has up to 63 letters, digits, spaces, dots or dashes."
        raise TapelineError("invalid_parameter", message)
    return name


def parse_address(url: str) -> Address:
    def fitting(pattern: str) -> re.Match[str] | None:
        return re.fullmatch(pattern, url, re.ASCII | re.IGNORECASE)

    if len(url) > MAX_URL or not url.isprintable():
        message = f"A target's URL is one line of at most {MAX_URL:,} characters."
        raise TapelineError("invalid_parameter", message, param="url")
    if match := fitting(_TELEGRAM):
        endpoint = f"https://api.telegram.org/bot{match[1]}"
        return Address("telegram", endpoint, f"chat {match[2]}", match[2], has_fixed_host=True)
    if match := fitting(_DISCORD):
        endpoint = f"https://discord.com/api/webhooks/{match[1]}?wait=true"
        thread = f"&thread_id={match[2]}" if match[2] else ""
        return Address("discord", endpoint + thread, "discord.com", has_fixed_host=True)
    if match := fitting(_SLACK):
        endpoint = f"https://hooks.slack.com/services/{match[1]}"
        return Address("slack", endpoint, "hooks.slack.com", has_fixed_host=True)
    if match := fitting(_NTFY_CLOUD):
        return Address("ntfy", f"https://ntfy.sh/{match[1]}", "ntfy.sh", has_fixed_host=True)
    if match := fitting(_NTFY):
        # ntfy.sh has TLS, and a token must not go to it without.
        scheme = "https" if match[1] or match[3].lower() == "ntfy.sh" else "http"
        endpoint = f"{scheme}://{match[3]}{match[4]}"
        return Address("ntfy", endpoint, parse_url(endpoint).host, unquote(match[2] or ""))
    if match := fitting(_MAIL):
        return Address("mail", match[1], match[1])
    if fitting(r"https?://\S+"):
        return Address("webhook", url, parse_url(url).host)
    raise TapelineError("invalid_parameter", f"A target's URL is one of: {FORMS}.", param="url")
