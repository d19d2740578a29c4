"""What is drawn with the bars, in bars and prices. An x is a row of the bars that are shown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapeline.core.series import Floats, Series
from tapeline.indicators.chart_names import free_key
from tapeline.indicators.drawing import Coloring, LineStyle, ProfileBar, Size

Rows = NDArray[np.intp]
Shape = Literal["circle", "up", "down", "diamond", "square"]


class Curve(NamedTuple):
    label: str
    values: Floats
    """Longer than the bars if it is drawn ahead of them."""
    color: str | None = None
    """A role of the theme or `#rrggbb`. None takes the theme's next colour."""
    style: LineStyle = "line"
    rising: Floats | None = None
    """1 in an uptrend and 0 in a downtrend, which then gives its colour."""
    hindsight: bool = False
    """Drawn before the bar on which it is known, so it is never given as data."""
    reading: str | None = None
    """What the legend shows in place of its last value."""


class Band(NamedTuple):
    first: Floats
    second: Floats
    color: str | None = None
    color_below: str | None = None
    opacity: float = 0.12
    label: str = ""
    """With one, the legend gives the first's last value."""


class Columns(NamedTuple):
    label: str
    values: Floats
    coloring: Coloring = "momentum"

    def color(self, *, is_above: bool, is_fading: bool) -> str:
        """A column fades if it is nearer to zero than the one before."""
        is_up = {"change": is_above != is_fading, "growth": not is_fading}
        return "up" if is_up.get(self.coloring, is_above) else "down"


class Marks(NamedTuple):
    label: str
    rows: Rows
    heights: Floats
    color: str | None
    shape: Shape = "circle"
    size: Size = "medium"
    side: float | Floats = 0
    """1 sets them just above their heights and -1 just below; more sets them further off."""
    ago: int = 0
    """Drawn so many bars before their rows, on which they were confirmed."""
    decorative: bool = False
    in_legend: bool = False
    counted: bool = True
    """The legend says how many there are."""
    stacks: bool = False
    """They stand at their bars' highs or lows, and clear of others that do."""


class Link(NamedTuple):
    """A straight line: a divergence, or a trade from its entry to its exit."""

    x1: int
    y1: float
    x2: int
    y2: float
    color: str | None
    """None takes that of the layer's first curve."""
    dashed: bool = False


class PriceLevel(NamedTuple):
    price: float
    label: str = ""
    color: str | None = None


class Profile(NamedTuple):
    bars: tuple[ProfileBar, ...]
    left: bool
    opacity: float
    colors: Mapping[str, str]
    """The caller's own, in place of the theme's roles."""


@dataclass(slots=True)
class Layer:
    label: str
    overlay: bool = False
    """On the prices, rather than in a pane of its own."""
    curves: list[Curve] = field(default_factory=list)
    bands: list[Band] = field(default_factory=list)
    columns: list[Columns] = field(default_factory=list)
    marks: list[Marks] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    trails: list[Link] = field(default_factory=list)
    """Links that are not divergences, and so are left out of the JSON."""
    levels: list[PriceLevel] = field(default_factory=list)
    guides: tuple[float, ...] = ()
    y_range: tuple[float, float] | None = None
    profile: Profile | None = None
    candles: Series | None = None
    """Drawn in place of the bars."""
    in_view: bool = False
    """The scale makes room for all of it, however far it is from the prices."""
    tall: bool = False
    note: str = ""
    """A caveat, shown beside the label."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Added to the layer's JSON."""


def marks_where(
    label: str, signal: Floats, heights: Floats, color: str | None, **looks: Any
) -> Marks:
    rows = np.flatnonzero((signal == 1) & np.isfinite(heights))
    return Marks(label, rows, heights[rows], color, **looks)


def keyed(layers: Iterable[tuple[str, Layer]]) -> dict[str, Layer]:
    """A key that is taken gets a suffix, so that no layer is lost."""
    found: dict[str, Layer] = {}
    for key, layer in layers:
        found[free_key(key, found)] = layer
    return found
