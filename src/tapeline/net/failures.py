"""What each failure of an upstream is called, and what the caller can do about it.

No message holds a URL, because a URL may hold the operator's key.
"""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tapeline.core.errors import UpstreamError
from tapeline.core.times import DAY_MS, HOUR_MS

USUAL_PAUSE_S = 60
LONGEST_PAUSE_S = 3 * DAY_MS // 1000  # Binance's longest ban
RESTRICTED_MS = 6 * HOUR_MS

_GEO_WORDS = re.compile(rb"your (country|region|location)|restricted (location|countr)", re.I)


def offline(name: str) -> UpstreamError:
    return UpstreamError(
        "offline",
        f"{name} was not asked, because the server is offline. Use stored, FILE: or SIM: data, "
        "or start it without --offline.",
    )


def timed_out(name: str, seconds: float) -> UpstreamError:
    return UpstreamError(
        "upstream_timeout", f"{name} did not answer within {seconds:g} s. Try again."
    )


def rate_limited(name: str, seconds: float) -> UpstreamError:
    wait_s = math.ceil(seconds)
    return UpstreamError(
        "rate_limited",
        f"{name}'s rate limit was reached. Try again in {wait_s} s.",
        retry_after_s=wait_s,
    )


def restricted(name: str) -> UpstreamError:
    return UpstreamError(
        "upstream_restricted", f"{name} does not serve this server's country. Use another venue."
    )


def unavailable(name: str, why: str) -> UpstreamError:
    return UpstreamError("service_unavailable", f"{name} {why}. Try again later.")


def invalid(name: str, what: str) -> UpstreamError:
    return UpstreamError(
        "upstream_invalid",
        f"{name} sent {what}, so nothing of it was kept. Try again, or use another source.",
    )


def refused(name: str, status: int, content: bytes) -> UpstreamError:
    said = "a web page" if is_web_page(content) else repr(content[:200].decode(errors="replace"))
    return invalid(name, f"HTTP {status} with {said}")


@contextmanager
def parsing(name: str) -> Iterator[None]:
    """Around code that picks a reply apart: a reply of another shape is the upstream's fault."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise invalid(name, "a reply of an unknown shape") from error


def is_web_page(content: bytes) -> bool:
    return content[:200].lstrip().lower().startswith((b"<!doctype html", b"<html"))


def is_geo_block(status: int, content: bytes) -> bool:
    return status == 451 or (status == 403 and bool(_GEO_WORDS.search(content)))


def asked_pause_s(headers: Mapping[str, str]) -> int:
    asked = headers.get("retry-after", "")
    return min(max(int(asked[:9]), 1), LONGEST_PAUSE_S) if asked.isdecimal() else USUAL_PAUSE_S
