"""Panels of data that is not in the bars. The caller supplies it, as known at each close."""

from tapeline.indicators.drawing import Drawing, Histogram, Line, pane
from tapeline.indicators.indicator import Indicator
from tapeline.indicators.memory import NONE

Indicator(
    "funding",
    "The perpetual's funding rate, in percent for 8 hours",
    fields=("funding_rate.rate_pct",),
    memory=NONE,
    drawing=Drawing(histograms=(Histogram("value", "Funding", "sign"),), levels=(0,)),
)(lambda rate: rate)

Indicator(
    "open_interest",
    "The perpetual's open interest, valued at the close",
    columns=("close",),
    fields=("oi.oi",),
    memory=NONE,
    drawing=pane("OI"),
)(lambda close, contracts: close * contracts)

Indicator(
    "long_short",
    "The shares of accounts that are long and short",
    aliases=("ls_ratio",),
    fields=("long_short_ratio.account_ratio",),
    outputs=("long", "short"),
    memory=NONE,
    drawing=Drawing(
        lines=(Line("long", "Long", "up"), Line("short", "Short", "down")), levels=(0.5,)
    ),
)(lambda ratio: (ratio / (1 + ratio), 1 / (1 + ratio)))

Indicator(
    "fng",
    "The crypto Fear & Greed index",
    fields=("fear_greed.value",),
    memory=NONE,
    drawing=pane("F&G", 25, 50, 75, y_range=(0, 100)),
)(lambda index: index)
