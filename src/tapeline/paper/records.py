"""What a book stores. A side is 1 for a buy or a long, and -1 for a sell or a short."""

from decimal import Decimal
from typing import Any, Literal

import msgspec

from tapeline.core.instrument import Instrument
from tapeline.core.times import LATEST_MS
from tapeline.paper.amounts import BPS, ONE, ZERO, exact, sign
from tapeline.research.runs.request import RunRequest, Terms
from tapeline.research.runs.strategy import costs_of

OrderType = Literal["market", "limit", "stop", "trailing"]
OrderState = Literal["Pending", "Open", "Filled", "Cancelled", "Rejected"]
PricedBy = Literal["book", "trade", "bar"]

_PERPETUAL_MAKER_BPS = 2
PERPETUAL_MAINTENANCE, SHORT_STOCK_MAINTENANCE = Decimal("0.005"), Decimal("0.3")


class Order(msgspec.Struct, kw_only=True, omit_defaults=True):
    id: str
    number: int
    symbol: str
    """As it was typed."""
    instrument: str
    side: int
    type: OrderType
    quantity: Decimal
    created_ms: int
    since_ms: int
    """No earlier price can fill it."""
    state: OrderState = "Open"
    price: Decimal | None = None
    """A limit's price, or a stop's."""
    trail: Decimal | None = None
    """Its own distance if it is trailing, else that of the stop that it attaches."""
    stop_loss: Decimal | None = None
    take_profit: Decimal | None = None
    leverage: Decimal = ONE
    reduce_only: bool = False
    notify: bool = False
    reserved: Decimal = ZERO
    filled: Decimal = ZERO
    filled_value: Decimal = ZERO
    filled_ms: int | None = None
    fee: Decimal = ZERO
    priced_by: PricedBy | None = None
    late: bool = False
    role: str | None = None
    """Why it exists, if nobody placed it: `stop_loss`, `liquidation`, a strategy's reason."""
    reason: str | None = None
    """Why it ended with something unfilled."""
    parent: str | None = None
    partner: str | None = None
    """Cancelled when this one fills."""
    exits: list[str] = []
    client_order_id: str | None = None
    fingerprint: str | None = None

    @property
    def is_open(self) -> bool:
        return self.state in ("Pending", "Open")

    @property
    def remaining(self) -> Decimal:
        return self.quantity - self.filled


class Entry(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A line of the ledger: `cash + margin == deposit + realized - fee - funding`."""

    kind: Literal["deposit", "fill", "funding", "split"]
    time_ms: int
    number: int = 0
    instrument: str | None = None
    order_id: str | None = None
    price: Decimal | None = None
    ratio: Decimal | None = None
    """A funding rate, or a split's new shares for each old one."""
    quantity: Decimal = ZERO
    cost: Decimal = ZERO
    cash: Decimal = ZERO
    margin: Decimal = ZERO
    deposit: Decimal = ZERO
    realized: Decimal = ZERO
    fee: Decimal = ZERO
    funding: Decimal = ZERO
    late: bool = False
    role: str | None = None
    trade: dict[str, float] | None = None
    """The simulator's record of the trade that a strategy's fill ended."""


class Position(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The sums of a book's entries on one market. Quantity and cost are negative for a short."""

    instrument: str
    symbol: str
    maintenance: Decimal
    """The share of its value that must be left of its margin."""
    quantity: Decimal = ZERO
    cost: Decimal = ZERO
    margin: Decimal = ZERO
    realized: Decimal = ZERO
    fee: Decimal = ZERO
    funding: Decimal = ZERO
    leverage: Decimal = ONE
    opened_ms: int = 0
    changed_ms: int = 0
    since_ms: int = 0
    """No earlier price can liquidate it."""
    managed_until_ms: int = 0
    """Up to then a strategy's simulation takes care of its exits, funding and splits."""

    @property
    def side(self) -> int:
        return sign(self.quantity)

    @property
    def liquidation_price(self) -> Decimal | None:
        if not self.quantity or self.managed_until_ms == LATEST_MS:
            return None
        price = (self.cost - self.margin) / (self.quantity - self.maintenance * abs(self.quantity))
        return exact(price) if price > 0 or self.side < 0 else None

    def unrealized(self, price: Decimal) -> Decimal:
        return self.quantity * price - self.cost


class Forward(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The strategy that runs, or last ran, in a book."""

    alert_id: str
    label: str
    request: RunRequest
    """Its backtest: the same script and terms, on the bars before it started."""
    started_ms: int
    first_entry: int
    stopped_ms: int | None = None
    backtest: dict[str, Any] | None = None
    max_drawdown: float | None = None
    """Set once it has stopped, and the book has been marked up to its last bar."""


class Balance(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A book's terms, and the sums of its entries."""

    terms: Terms
    created_ms: int
    deposit: Decimal = ZERO
    cash: Decimal = ZERO
    margin: Decimal = ZERO
    realized: Decimal = ZERO
    fee: Decimal = ZERO
    funding: Decimal = ZERO
    reserved: Decimal = ZERO
    """The part of the cash that open orders will need."""
    entry_count: int = 0
    order_count: int = 0
    open_orders: int = 0
    peak: float = 0.0
    max_drawdown: float = 0.0
    marked_ms: int = 0
    """The last two allow for the equity up to then."""
    is_simulated: bool = False
    strategy: Forward | None = None

    @property
    def available(self) -> Decimal:
        return self.cash - self.reserved

    def fee_rate(self, instrument: Instrument, *, is_maker: bool = False) -> Decimal:
        if is_maker and instrument.kind == "perpetual" and self.terms.fee_bps is None:
            return _PERPETUAL_MAKER_BPS * BPS
        return exact(costs_of(self.terms, instrument).fee_bps) * BPS

    def slippage(self, instrument: Instrument) -> float:
        return costs_of(self.terms, instrument).slippage_bps * float(BPS)


read_order = msgspec.json.Decoder(Order).decode
read_entry = msgspec.json.Decoder(Entry).decode
read_position = msgspec.json.Decoder(Position).decode
read_balance = msgspec.json.Decoder(Balance).decode


def body_of(record: Order | Entry | Position | Balance) -> str:
    return msgspec.json.encode(record).decode()
