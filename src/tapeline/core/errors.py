"""The one table of error codes, and the exception that carries one to any surface."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple


class Code(NamedTuple):
    status: int
    exit_code: int
    general_name: str | None = None
    """What `/v1/mcp` and the resource routes say, where that differs from the table's key."""


CODES: dict[str, Code] = {
    "script_invalid": Code(422, 1),
    "run_failed": Code(422, 2),
    "unauthorized": Code(401, 3),
    "forbidden": Code(403, 3),
    "forbidden_scope": Code(403, 3),
    "plan_limit": Code(403, 3),
    "plan_family": Code(403, 3, "plan_limit"),
    "history_depth": Code(403, 3, "plan_limit"),
    "invalid_request": Code(400, 4),
    "missing_parameter": Code(422, 4, "invalid_request"),
    "unknown_parameter": Code(422, 4, "invalid_request"),
    "repeated_parameter": Code(422, 4, "invalid_request"),
    "invalid_parameter": Code(422, 4, "invalid_request"),
    "unknown_field": Code(422, 4, "invalid_request"),
    "invalid_asset": Code(422, 4, "invalid_request"),
    "invalid_series": Code(422, 4, "invalid_request"),
    "invalid_indicator": Code(422, 4, "invalid_request"),
    "invalid_time_range": Code(422, 4, "invalid_request"),
    "depth_too_large": Code(422, 4, "invalid_request"),
    "invalid_symbol": Code(422, 4, "unknown_instrument"),
    "invalid_timeframe": Code(422, 4, "unsupported_timeframe"),
    "timeframe_not_served": Code(422, 4, "unsupported_timeframe"),
    "insufficient_data": Code(422, 4, "out_of_coverage"),
    "invalid_file": Code(422, 4),
    "order_rejected": Code(422, 4),
    "too_large": Code(413, 4),
    "not_found": Code(404, 4),
    "method_not_allowed": Code(405, 4),
    "conflict": Code(409, 4),
    "version_conflict": Code(409, 4),
    "in_use": Code(409, 4),
    "busy": Code(429, 5),
    "rate_limited": Code(429, 5),
    "quota_exceeded": Code(429, 5, "rate_limited"),
    "run_not_finished": Code(409, 5),
    "data_not_ready": Code(503, 5),
    "offline": Code(503, 5),
    "upstream_restricted": Code(503, 5),
    "upstream_invalid": Code(502, 5),
    "service_unavailable": Code(503, 5, "network"),
    "upstream_timeout": Code(504, 5, "timeout"),
    "internal_error": Code(500, 5, "internal"),
}


class TapelineError(Exception):
    """A failure that a caller can act on: a stable code, the cause and the next step."""

    def __init__(
        self, code: str, message: str, *, retry_after_s: float | None = None, **details: Any
    ) -> None:
        super().__init__(message)
        self.code = code
        self.status, self.exit_code, general_name = CODES[code]
        self.general_code = general_name or code
        self.message = message
        self.retry_after_s = retry_after_s
        self.details = details


class UpstreamError(TapelineError):
    """A source did not give a usable answer. Stored data may stand in, marked stale."""


class Problem(NamedTuple):
    param: str
    message: str
    code: str = "invalid_parameter"


class InvalidArguments(TapelineError):
    """Every problem of one call, found before any data was fetched."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(
            problems[0].code,
            " ".join(f"{problem.param}: {problem.message}" for problem in problems),
            param=problems[0].param,
            problems=[problem._asdict() for problem in problems],
        )


def bad_argument(param: str, message: str, code: str = "invalid_parameter") -> InvalidArguments:
    return InvalidArguments([Problem(param, message, code)])


def quoted(value: object) -> str:
    """A caller's value for a message, cut so that the message stays short."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def nearest(name: str, known: Iterable[str], count: int = 3) -> list[str]:
    spelling = {candidate.lower(): candidate for candidate in known}
    return [spelling[match] for match in get_close_matches(name[:64].lower(), spelling, n=count)]


def did_you_mean(name: str, known: Iterable[str], *, count: int = 3) -> str:
    """A sentence that names the nearest known names, with a leading space; empty if none is."""
    near = nearest(name, known, count)
    return f" Did you mean {', '.join(near)}?" if near else ""
