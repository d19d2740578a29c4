"""A firing, in the shapes that it is pushed, polled and read in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tapeline.alerts.rules import Arm, Level, Signal
from tapeline.core.instrument import is_simulated_id
from tapeline.core.table import rounded
from tapeline.core.times import iso
from tapeline.notify.entries import Extras, KindName, Notice


def price_firing(arm: Arm, price: float, at_ms: int, **marks: bool) -> Notice:
    """The arm's next firing. `marks` are `late`, `estimated` and `already_passed`."""
    level = arm.level
    split = {} if arm.split_ratio == 1 else {"split_ratio": arm.split_ratio}
    side = level.kind.removeprefix("price_")
    return _notice(
        arm,
        f"{arm.since_ms}:{arm.fired_count + 1}",
        level.kind,
        f"is at or {side} {_figure(level.threshold)}",
        {"interval": "", "condition": {"type": level.kind, "threshold": level.threshold}},
        price,
        at_ms,
        {"late": False} | {name: True for name, is_so in marks.items() if is_so} | split,
    )


def bar_firing(
    arm: Arm,
    event: str,
    close: float,
    bar_ms: int,
    closed_ms: int,
    *,
    late: bool,
    more: Mapping[str, Any],
) -> Notice:
    signal, interval = arm.rule.condition, arm.rule.interval
    assert isinstance(signal, Signal)
    name = signal.events[event]
    condition = {"type": "indicator_signal", "indicator": signal.label, "signal": name}
    is_named = name != "signal"
    what = name if is_named and signal.label == "script" else signal.label + f" {name}" * is_named
    return _notice(
        arm,
        f"{closed_ms}:{event}",
        "indicator_signal",
        f"{interval}: {what}",
        {"interval": interval, "condition": condition},
        close,
        closed_ms,
        {"late": late, "event": name, "bar_time": iso(bar_ms), **more},
    )


def _notice(
    arm: Arm,
    occasion: str,
    kind: KindName,
    headline: str,
    what: dict[str, Any],
    price: float,
    at_ms: int,
    more: dict[str, Any],
) -> Notice:
    rule = arm.rule
    symbol = rule.symbol or arm.instrument
    params = {"alert_id": arm.alert_id, "symbol": symbol, **what, "value": rounded(price)}
    params |= {"triggered_at": iso(at_ms), "instrument": arm.instrument, **more}
    said = {"message": rule.message, "watchlist": rule.watchlist}
    said_too = {"simulated": is_simulated_id(arm.instrument)}
    params |= {name: value for name, value in (said | said_too).items() if value}
    chart = {"instrument": arm.instrument, "interval": rule.interval, "at_ms": at_ms}
    if isinstance(rule.condition, Level):
        chart["level"] = arm.level.threshold
    elif rule.condition.is_readable:
        chart |= {"alert_id": arm.alert_id, "version": arm.version}  # A source is not logged.
    return Notice(
        arm.account,
        f"{arm.alert_id}:{arm.version}:{arm.instrument}:{occasion}",
        kind,
        arm.instrument,
        params,
        Extras(f"{symbol} {headline}", _text(params), {"condition": rule.as_set()}, chart),
        rule.deliver_to,
    )


def _text(params: Mapping[str, Any]) -> str:
    when = params["triggered_at"][:19].replace("T", " ")
    payload = params.get("payload", {})
    lines = [
        params.get("message"),
        f"{_figure(params['value'])} on {params['instrument']} at {when} UTC",
        ", ".join(f"{name} {_figure(value, 6)}" for name, value in payload.items()),
        params.get("insight", {}).get("text"),
        params["late"] and "Late: this was found after it happened.",
        params.get("estimated") and "The trade was not heard, so price and time are its bar's.",
        params.get("already_passed") and "The level was already passed when the alert was set.",
        params.get("split_ratio") and "The level was adjusted for a split.",
        params.get("simulated") and "This market is simulated.",
    ]
    return "\n".join(filter(None, lines))


def _figure(value: float | None, digits: int = 12) -> str:
    if value is None:
        return "unknown"
    return np.format_float_positional(value, digits, fractional=False, trim="-")
