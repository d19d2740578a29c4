"""What an answer must never leave unsaid about its data."""

from collections.abc import Mapping
from typing import Any

CAVEATS = ("simulated", "stale", "estimated")


def caveats(*provenances: Mapping[str, Any]) -> dict[str, Any]:
    """Those that hold of any of them, each as `True`."""
    return {name: True for name in CAVEATS if any(each.get(name) for each in provenances)}
