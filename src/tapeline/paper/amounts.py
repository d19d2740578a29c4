"""Where floats become decimals."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from tapeline.core.table import SIGNIFICANT_DIGITS

ZERO, ONE = Decimal(0), Decimal(1)
BPS = Decimal("0.0001")
_MONEY_STEP = Decimal("1e-8")
_WIDE, _SHORT = Context(prec=80), Context(prec=SIGNIFICANT_DIGITS)


def exact(value: float | Decimal) -> Decimal:
    """Without the noise that binary fractions, or a division, leave in the last digits."""
    return plain(_SHORT.create_decimal(value))


def money(amount: Decimal) -> Decimal:
    """Dollars as the ledger keeps them."""
    return plain(amount.quantize(_MONEY_STEP, context=_WIDE))


def plain(amount: Decimal) -> Decimal:
    """With no trailing zeros, and no sign on zero."""
    return Decimal(f"{amount.normalize():f}") if amount else ZERO


def on_grid(amount: Decimal, step: float | None, direction: int = -1) -> Decimal:
    """Rounded down (-1) or up (1) to a multiple of a tick or a lot."""
    if not step:
        return exact(amount)
    size, rounding = exact(step), ROUND_CEILING if direction > 0 else ROUND_FLOOR
    return plain((amount / size).to_integral_value(rounding) * size)


def sign(amount: Decimal) -> int:
    return (amount > 0) - (amount < 0)


def text(amount: Decimal) -> str:
    return f"{plain(amount):f}"


def dollars(amount: Decimal) -> str:
    return f"{amount:,.2f} USD"
