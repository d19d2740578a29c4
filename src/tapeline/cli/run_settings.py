"""Reads the values of `--set` and `--sweep`."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from tapeline.core.errors import TapelineError, quoted

_NUMBER = r"(-?\d+(?:\.\d+)?)"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}(?::{_NUMBER})?")
_LONGEST_RANGE = 100_000


def settings_of(given: Sequence[str] | None) -> dict[str, Any]:
    return {name: _value(text) for name, text in _pairs(given, "--set")}


def sweep_of(given: Sequence[str] | None) -> dict[str, list[Any]]:
    return {name: _values(text) for name, text in _pairs(given, "--sweep")}


def _pairs(given: Sequence[str] | None, flag: str) -> list[tuple[str, str]]:
    pairs = [text.partition("=") for text in given or ()]
    for name, equals, _ in pairs:
        if not equals:
            raise TapelineError("invalid_request", f"{flag} takes name=value, not {quoted(name)}.")
    return [(name.strip(), text.strip()) for name, _, text in pairs]


def _value(text: str) -> Any:
    """A number or a flag where it reads as one; otherwise the text."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def _values(text: str) -> list[Any]:
    if not (match := _RANGE.fullmatch(text)):
        return [_value(each.strip()) for each in text.split(",") if each.strip()]
    first, last, step = (Decimal(each or 1) for each in match.groups())
    if step <= 0 or not 0 <= (last - first) / step < _LONGEST_RANGE:
        message = f"--sweep {quoted(text)}: write first..last:step, rising, in fewer steps."
        raise TapelineError("invalid_request", message)
    return [_value(f"{first + n * step:f}") for n in range(int((last - first) / step) + 1)]
