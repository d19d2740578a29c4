"""How an indicator is drawn, as plain data.

A `Height` is an output's name, else a name in `SOURCES`, or a constant. A colour is a role that
the painter maps to its theme; without one, it takes the next colour of its cycle.
"""

from typing import Literal, NamedTuple

from tapeline.core.series import Floats

Height = str | float
Color = Literal["up", "down", "neutral", "gold", "blue", "light_blue", "purple", "pink"]
Size = Literal["small", "medium", "large"]
LineStyle = Literal["line", "thin", "steps", "dots", "legs"]
"""Steps are levels: one is not joined to the next. Legs join the swings of a zigzag, which has the
outputs `trend` and `bars_ago`."""
Coloring = Literal["momentum", "sign", "change", "growth"]
"""Which columns are in the up colour: those above zero, and with momentum paler as they shrink;
those above the one before; or those longer than it."""


class Line(NamedTuple):
    output: str
    """Or a name in `SOURCES`."""
    label: str
    color: Color | None = None
    style: LineStyle = "line"
    shift: int = 0
    """Bars to the right of the bar on which the value is known; negative is to the left."""
    by_trend: bool = False
    """Coloured by the signal `up`, and broken where that changes."""
    signed: bool = False
    """A price that is negative in a downtrend, which then gives its colour."""


class Fill(NamedTuple):
    """The area between two heights: a band, or a cloud if it has two colours."""

    first: Height
    second: Height
    color: Color | None = None
    color_below: Color | None = None
    """Where the first is below the second."""
    shift: int = 0
    opacity: float = 0.12
    label: str = ""
    """With one, the legend gives the first's value."""


class Histogram(NamedTuple):
    output: str
    label: str
    coloring: Coloring = "momentum"


class Dots(NamedTuple):
    """A marker on each bar where a signal is 1."""

    signal: str
    at: Height
    color: Color
    decorative: bool = False
    """It shows a state on most bars, and is not listed among the signals."""
    size: Size = "medium"
    ago: int = 0
    """Drawn on the swing that the signal confirms, so many bars earlier."""


class Divergence(NamedTuple):
    """A line along `output` between two pivots, for each bar where `signal` is 1."""

    signal: str
    output: str
    start_ago: str
    """The output that says how many bars before the signal the earlier pivot lies."""
    end_ago: int
    color: Color
    dashed: bool = False


class Drawing(NamedTuple):
    overlay: bool = False
    """On the price pane, rather than in a pane of its own."""
    lines: tuple[Line, ...] = ()
    fills: tuple[Fill, ...] = ()
    histograms: tuple[Histogram, ...] = ()
    dots: tuple[Dots, ...] = ()
    divergences: tuple[Divergence, ...] = ()
    levels: tuple[float, ...] = ()
    y_range: tuple[float, float] | None = None
    candles: bool = False
    """Its open, high, low and close are drawn in place of the bars."""


class ProfileBar(NamedTuple):
    price: float
    """The middle of its bin."""
    height: float
    share: float
    """Its length, where the fullest bin's is 1."""
    offset: float
    """Where it starts, in the same unit: a bin's falling volume follows its rising volume."""
    color: Color
    rows: tuple[int, int] | None = None
    """The first and last bar of its session, across which it lies; None puts it at the side."""


class Level(NamedTuple):
    price: float
    label: str


class Figure(NamedTuple):
    """What a profile draws as of the last bar shown. It says nothing of earlier bars."""

    bars: tuple[ProfileBar, ...] = ()
    levels: tuple[Level, ...] = ()
    lines: tuple[tuple[str, Floats], ...] = ()
    """Labels with a value for each bar."""


def lines(**labels: str) -> tuple[Line, ...]:
    return tuple(Line(output, label) for output, label in labels.items())


def overlay(label: str) -> Drawing:
    """The one output, `value`, over the prices."""
    return Drawing(overlay=True, lines=lines(value=label))


def pane(label: str, *levels: float, y_range: tuple[float, float] | None = None) -> Drawing:
    """The one output, `value`, in a pane of its own."""
    return Drawing(lines=lines(value=label), levels=levels, y_range=y_range)


def channel(prefix: str) -> Drawing:
    labels = lines(upper=f"{prefix} Upper", middle=f"{prefix} Mid", lower=f"{prefix} Lower")
    return Drawing(overlay=True, lines=labels, fills=(Fill("upper", "lower"),))
