"""The small differences between the two MCP endpoints."""

from collections.abc import Callable
from typing import NamedTuple

from tapeline.core.errors import InvalidArguments, TapelineError


class Dialect(NamedTuple):
    refusal: Callable[[TapelineError], str]
    """The text of a refused tool call."""
    strict_accept: bool
    has_stream: bool


def _with_code(error: TapelineError) -> str:
    return f"Error {error.general_code}: {error.message}"


def _with_status(error: TapelineError) -> str:
    code = "" if isinstance(error, InvalidArguments) else f" [code: {error.code}]"
    return f"Error (HTTP {error.status}): {error.message}{code}"


VERSIONED = Dialect(_with_code, strict_accept=True, has_stream=False)
PLAIN = Dialect(_with_status, strict_accept=False, has_stream=True)
