"""`tapeline paper`."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any

from cyclopts import App, Parameter

from tapeline.cli.options import DEFAULT_MODE, AsJson, Flag, Mode
from tapeline.cli.output import print_json, print_table, printable

Book = Annotated[str, Parameter(help="The paper book.")]
_ORDERS = "id symbol side type quantity state filled_quantity fill_price fee role late"
_POSITIONS = (
    "symbol side quantity entry_price current_price unrealized_pnl stop_loss take_profit "
    "liquidation_price"
)
_BALANCE = (
    "equity cash available margin realized_pnl unrealized_pnl fees funding return_pct "
    "drawdown_pct max_drawdown_pct positions open_orders"
)
_BOOKS = "book equity cash return_pct max_drawdown_pct positions open_orders"
_LEDGER = "time kind instrument quantity price cash margin realized fee funding role late"


def register(app: App) -> None:
    group = App("paper", "Trade on paper. No real order is ever sent.")
    app.command(group)
    for side in ("buy", "sell"):
        group.command(_order_command(side), name=side)
    for command in (cancel, orders, positions, balance, ledger, books, reset, delete):
        group.command(command)


def _order_command(side: str) -> Any:
    def command(
        symbol: str,
        quantity: float | None = None,
        /,
        *,
        value: float | None = None,
        risk_pct: float | None = None,
        limit: float | None = None,
        stop: float | None = None,
        stop_loss: float | None = None,
        take_profit: float | None = None,
        trail: float | None = None,
        leverage: float | None = None,
        reduce_only: Flag = False,
        client_order_id: str | None = None,
        replaces: str | None = None,
        notify: Flag = False,
        book: Book = "main",
        as_json: AsJson = False,
        mode: Mode = DEFAULT_MODE,
    ) -> None:
        """Place an order: at the market, unless --limit or --stop is given.

        Parameters
        ----------
        symbol
            Like BTCUSDT, BTCUSDT.P or AAPL.
        quantity
            In coins or shares.
        value
            The size in USD, in place of a quantity.
        risk_pct
            Or the percentage of equity that is lost at --stop-loss.
        limit
            A limit order's price.
        stop
            A stop order's price.
        stop_loss
            Attach a stop at this price.
        take_profit
            Attach a target at this price.
        trail
            Attach a stop that trails by this distance. With --reduce-only, be that stop.
        leverage
            For a perpetual.
        reduce_only
            Never open a position. With no size, close all of it.
        client_order_id
            Makes a repeat harmless.
        replaces
            The id of an open order to cancel in the same step.
        notify
            Deliver its fills as alerts are.
        """
        is_stop = stop is not None or (trail and reduce_only)
        arguments = {
            "symbol": symbol,
            "side": side,
            "type": "limit" if limit is not None else "stop" if is_stop else "market",
            "quantity": quantity,
            "value": value,
            "risk_pct": risk_pct,
            "price": limit,
            "stop_price": stop,
            "stop_loss": stop_loss,
            "take_profit": take_profit,
            "trail": trail,
            "leverage": leverage,
            "reduce_only": reduce_only,
            "client_order_id": client_order_id,
            "replaces": replaces,
            "notify": notify,
            "book": book,
        }
        placed = mode.call("place_order", **arguments)
        row = placed | {"id": placed["order_id"], "state": placed["status"]}
        _show(placed, [row], _ORDERS, book, as_json)

    return command


def cancel(order_id: str, /, *, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """Cancel an order."""
    answer = mode.call("cancel_order", order_id=order_id)
    if as_json:
        print_json(answer)
    else:
        print(f"Cancelled paper order {order_id}.")


def orders(
    *,
    only_open: Annotated[bool, Parameter("--open", negative="", help="Only open ones.")] = False,
    limit: int = 50,
    book: Book = "main",
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """List orders, newest first."""
    rows: list[dict[str, Any]] = []
    cursor, which = None, "open" if only_open else "all"
    while not rows or (cursor and len(rows) < limit):
        wanted = min(limit - len(rows), 1000)
        page = mode.call("get_orders", book=book, filter=which, limit=wanted, cursor=cursor)
        if not page:
            break
        cursor = page[-1].pop("next_cursor", None)
        page[-1].pop("more", None)
        rows += page
    _show(rows, rows, _ORDERS, book, as_json)


def positions(*, book: Book = "main", as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """List open positions."""
    rows = mode.call("get_positions", book=book)
    _show(rows, rows, _POSITIONS, book, as_json)


def balance(*, book: Book = "main", as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """Show equity, results and drawdown, and a strategy's forward record beside its backtest."""
    answer = mode.call("get_balance", book=book)
    rows = [{"figure": name, "value": _short(answer[name])} for name in _BALANCE.split()]
    _show(answer, rows, "figure value", book, as_json)
    if not as_json and (strategy := answer.get("strategy")):
        about = f"{strategy['script']} on {strategy['timeframe']} bars, {strategy['status']}"
        print(f"\n{printable(about)}")
        forward, backtest = (_flat(strategy[name]) for name in ("forward", "backtest"))
        rows = [
            {"figure": name, "forward": forward.get(name), "backtest": backtest.get(name)}
            for name in forward | backtest
        ]
        print_table(rows, ("figure", "forward", "backtest"))


def ledger(
    *, limit: int = 50, book: Book = "main", as_json: AsJson = False, mode: Mode = DEFAULT_MODE
) -> None:
    """List the deposit, fills, funding and splits, newest first."""
    answer = mode.call("get_ledger", book=book, limit=limit)
    _show(answer, answer["data"], _LEDGER, book, as_json)


def books(*, as_json: AsJson = False, mode: Mode = DEFAULT_MODE) -> None:
    """List the books."""
    answer = mode.call("list_books")
    rows = [{name: _short(value) for name, value in book.items()} for book in answer["data"]]
    _show(answer, rows, _BOOKS, "", as_json)


def reset(
    book: Book,
    /,
    *,
    capital: float | None = None,
    equity_pct: float | None = None,
    risk_pct: float | None = None,
    max_leverage: float | None = None,
    fee_bps: float | None = None,
    slippage_bps: float | None = None,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Start a book afresh. Its orders, positions and ledger are deleted.

    Parameters
    ----------
    capital
        In USD; 100,000 if not given.
    equity_pct
        The size of a strategy's entries, as a percentage of equity.
    risk_pct
        Or the percentage of equity that each loses at its stop.
    max_leverage
        The most that a strategy may hold, as a multiple of equity.
    fee_bps
        For each fill, in place of the usual fee.
    slippage_bps
        For market and stop orders that have no order book to walk.
    """
    size = {"equity_pct": equity_pct, "risk_pct": risk_pct, "max_leverage": max_leverage}
    costs = {"fee_bps": fee_bps, "slippage_bps": slippage_bps}
    answer = mode.call("reset_book", book=book, capital=capital, size=size, costs=costs)
    said = f"Paper book {answer['book']} starts afresh with {answer['cash']:,} USD."
    if as_json:
        print_json(answer)
    else:
        print(said)


def delete(book: Book, /, *, mode: Mode = DEFAULT_MODE) -> None:
    """Delete a book."""
    print(f"Deleted paper book {mode.call('delete_book', book=book)['book']}.")


def _show(
    answer: Any, rows: Sequence[dict[str, Any]], columns: str, book: str, as_json: bool
) -> None:
    if as_json:
        print_json(answer)
        return
    said = [answer, *rows] if isinstance(answer, dict) else rows
    simulated = ", on simulated markets" if any(each.get("simulated") for each in said) else ""
    print(f"Paper book {printable(book)}{simulated}" if book else f"Paper books{simulated}")
    print_table(rows, columns.split())
    notes = [note for each in said for note in (*each.get("notes", ()), *each.get("warnings", ()))]
    notes += [each[name] for each in said for name in ("note", "stale_reason") if name in each]
    for note in dict.fromkeys(notes):
        print(printable(note), file=sys.stderr)


def _short(value: Any) -> Any:
    return f"{value:,.2f}" if isinstance(value, float) else value


def _flat(figures: dict[str, Any]) -> dict[str, Any]:
    rest = {name: _short(value) for name, value in figures.items() if name != "window"}
    return {**figures.get("window", {}), **rest}
