"""What the log holds."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from tapeline.core.caller import Caller, Scope

KindName = Literal["price_above", "price_below", "indicator_signal", "order_filled"]


class Kind(NamedTuple):
    event: str
    """Pushed as `notifications/<event>`, and a webhook's `type`."""
    scope: Scope


KINDS: dict[str, Kind] = {
    "price_above": Kind("alert_triggered", "alerts:read"),
    "price_below": Kind("alert_triggered", "alerts:read"),
    "indicator_signal": Kind("alert_triggered", "alerts:read"),
    "order_filled": Kind("order_filled", "paper:read"),
}


def kinds_for(caller: Caller) -> list[str]:
    return [name for name, kind in KINDS.items() if kind.scope in caller.scopes]


class Extras(msgspec.Struct, omit_defaults=True):
    title: str
    """With `text`, what a person is sent."""
    text: str = ""
    polled: dict[str, Any] = {}
    """Keys that `get_notifications` shows in place of the pushed ones."""
    chart: dict[str, Any] | None = None
    """Given to the function that draws a delivery's chart."""


class Notice(NamedTuple):
    """Something to be logged."""

    account: str
    key: str
    """What a restart would compute again, so that nothing is logged twice."""
    kind: KindName
    instrument: str
    params: Mapping[str, Any]
    extras: Extras
    deliver_to: Sequence[str] | None = None
    """Names of targets; None stands for the account's default ones."""


class Entry(NamedTuple):
    """Something that was logged. `params` and `extras` are JSON."""

    seq: int
    account: str
    kind: str
    instrument: str
    logged_ms: int
    params: str
    extras: str

    def frame(self) -> bytes:
        """The JSON-RPC notification."""
        method = f"notifications/{KINDS[self.kind].event}"
        return f'{{"jsonrpc":"2.0","method":"{method}","params":{self.params}}}'.encode()

    def read_params(self) -> dict[str, Any]:
        return msgspec.json.decode(self.params, type=dict[str, Any])

    def read_extras(self) -> Extras:
        return msgspec.json.decode(self.extras, type=Extras)

    def polled(self) -> dict[str, Any]:
        return self.read_params() | self.read_extras().polled
