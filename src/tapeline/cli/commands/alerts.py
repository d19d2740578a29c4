"""`tapeline alerts`."""

import json
import sys
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from tapeline.cli.options import DEFAULT_MODE, AsJson, Flag, Mode, Timeframe
from tapeline.cli.output import print_json, print_table, printable
from tapeline.core.errors import TapelineError

if TYPE_CHECKING:
    from tapeline.core.parts import Parts

_COLUMNS = ("id", "symbol", "condition", "state", "last_evaluated_at", "waiting")
_WAIT_S = 20


def register(app: App) -> None:
    group = App("alerts", "Set, list, cancel and watch alerts.")
    app.command(group)
    group.default(list_alerts)
    group.command(list_alerts, name="list")
    group.command(set_alert, name="set")
    group.command(cancel)
    group.command(watch)


def list_alerts(
    *,
    ended_too: Annotated[Flag, Parameter("--all")] = False,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """List alerts, with when each was last evaluated and why it is waiting.

    Parameters
    ----------
    ended_too
        Also those that have fired or expired.
    """
    status = "all" if ended_too else "active"
    rows = mode.call("list_alerts", status=status)
    while rows and rows[-1].pop("more", None):
        rows += mode.call("list_alerts", status=status, cursor=rows[-1].pop("next_cursor"))
    if as_json:
        return print_json(rows)
    for row in rows:
        row["symbol"] = row["symbol"] or f"list {row['watchlist']}"
        row["condition"] = f"{_said(row['condition'])} {row.get('interval', '')}".strip()
        row.setdefault("state", row["status"])
    print_table(rows, _COLUMNS)


def set_alert(
    symbol: str | None = None,
    script: str | None = None,
    /,
    *,
    above: float | None = None,
    below: float | None = None,
    signal: str | None = None,
    event: str | None = None,
    watchlist: str | None = None,
    interval: Annotated[Timeframe, Parameter(alias="--interval")] = None,
    repeat: bool | None = None,
    cooldown: str | None = None,
    expires: str | None = None,
    message: str | None = None,
    to: Annotated[list[str] | None, Parameter(negative="")] = None,
    book: str | None = None,
    alert_id: Annotated[str | None, Parameter("--id")] = None,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Set an alert, or change one, and print its id.

    Parameters
    ----------
    symbol
        Like BTCUSDT or AAPL.
    script
        A condition like "rsi(close, 14) < 30", a saved script's slug, or a .tl file.
    above
        Fire on the trade that reaches this price.
    below
        Fire on the trade that falls to this price.
    signal
        An indicator's signal, like cipher_b.gold_buy.
    event
        Which of the script's events; any unless told otherwise.
    watchlist
        Watch its members, in place of SYMBOL.
    interval
        The bars that a signal or script is judged on; 1h unless told otherwise.
    repeat
        Fire every time, not once for each symbol.
    cooldown
        The least time between two firings for a symbol, like 15m.
    expires
        An ISO time, a span like 7d, or never.
    message
        Sent along with the firing.
    to
        A target's name, or a URL. It may be repeated.
    book
        The paper book in which to run a strategy forward.
    alert_id
        The alert to change. What is not given stays as it is.
    """
    from tapeline.cli.project import script_text

    if watchlist and script is None:
        symbol, script = None, symbol
    script = script and script_text(script)
    indicator, _, name = (signal or "").rpartition(".")
    given = {"price_above": above, "price_below": below, "script": script, "event": event}
    given_too = {"indicator_signal": signal and {"indicator": indicator, "signal": name}}
    condition = {key: value for key, value in (given | given_too).items() if value is not None}
    arguments = {
        "symbol": symbol,
        "watchlist": watchlist,
        "condition": condition or None,
        "interval": interval,
        "repeat": repeat,
        "cooldown": cooldown,
        "expires_at": expires,
        "message": message,
        "deliver_to": to,
        "book": book,
        "alert_id": alert_id,
    }
    answer = mode.call("set_alert", **arguments)
    if as_json:
        return print_json(answer)
    print(answer["alert_id"])
    print("\n".join(_remarks(answer)), file=sys.stderr)


def cancel(*alert_ids: str, mode: Mode = DEFAULT_MODE) -> None:
    """Cancel alerts by their ids."""
    if not alert_ids:
        raise TapelineError(
            "missing_parameter", "Give an alert's id: `tapeline alerts` lists them."
        )
    for alert_id in alert_ids:
        mode.call("cancel_alert", alert_id=alert_id)
        print(f"Cancelled {alert_id}.")


def watch(
    *,
    since: str = "0s",
    count: int | None = None,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Print firings as they come, marking none as read. With no server, it watches the alerts.

    Parameters
    ----------
    since
        Start from a notification's id, an ISO time or a span like 24h.
    count
        Stop after so many.
    """
    import asyncio

    from tapeline import app
    from tapeline.alerts.watcher import Watcher
    from tapeline.core.caller import LOCAL_OWNER
    from tapeline.core.clock import Clock
    from tapeline.core.times import iso, parse_instant
    from tapeline.operations.dispatch import perform
    from tapeline.operations.registry import Call, operations

    settings = mode.settings()

    async def follow(parts: "Parts | None") -> None:
        # As a time, since a span would start anew with each poll.
        after = since if since.isdecimal() else iso(parse_instant(since, Clock().now_ms()))
        left = sys.maxsize if count is None else count
        while left > 0:
            poll = {"since": after, "wait": _WAIT_S, "limit": min(left, 1000)}
            if parts:
                polling = operations()["get_notifications"]
                rows = await perform(Call(LOCAL_OWNER, parts), polling, poll)
            else:
                rows = mode.call("get_notifications", **poll)
            for row in rows:
                row.pop("more", None)
                print(json.dumps(row) if as_json else _line(row), flush=True)
                after, left = str(row["notification_id"]), left - 1
            await asyncio.sleep(0 if rows else 1)  # A plan may allow no waiting.

    async def watch_here() -> None:
        parts = app.build(settings)
        parts[Watcher].role = "client"
        async with app.running(parts):
            await follow(parts)

    asyncio.run(follow(None) if settings.url else watch_here())


def _said(condition: dict[str, Any]) -> str:
    parts = (_said(each) if isinstance(each, dict) else each for each in condition.values())
    side = "".join(f"{key[6:]} " for key in condition if key.startswith("price_"))
    return side + " ".join(" ".join(map(str, parts)).split())[:60]


def _remarks(answer: dict[str, Any]) -> list[str]:
    holds = {True: "holds", False: "does not hold", None: "cannot be judged"}[answer["holds_now"]]
    where = answer.get("instrument") or f"{answer['markets']} markets"
    remarks = [f"On {where}: {answer.get('note') or f'The condition {holds} now.'}"]
    if history := answer["recent_history"]:
        bars = f"{history['bars']} {history['interval']} bars"
        remarks.append(f"Times it would have fired in the last {bars}: {history['fired']}.")
    if answer["deliver_to"]:
        remarks.append(f"Delivered to: {', '.join(answer['deliver_to'])}.")
    for name, secret in answer.get("signing_secrets", {}).items():
        remarks.append(f"Signing secret of {name}, shown only this once: {secret}")
    return [*remarks, *answer["warnings"]]


def _line(row: dict[str, Any]) -> str:
    if "alert_id" not in row or "condition" not in row:
        return json.dumps(row)
    marks = [mark for mark in ("late", "estimated", "simulated") if row.get(mark)]
    cells = [row["triggered_at"], row["symbol"], _said(row["condition"]), row["value"], *marks]
    return printable("  ".join(map(str, [*cells, row.get("message", "")])).rstrip())
