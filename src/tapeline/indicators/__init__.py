"""Every indicator, declared once.

    setup = INDICATORS["macd"].configure({"fast": 8})
    setup.memory.to_load(interval)
    setup.compute(Frame(bars, interval, calendar))["histogram"]

Values are float arrays as long as the bars. NaN is unknown; a signal is 1, 0 or NaN.
"""

from tapeline.indicators import catalogue as _catalogue  # noqa: F401  (fills the registry)
from tapeline.indicators.frame import SOURCES, Frame
from tapeline.indicators.indicator import INDICATORS, Indicator, Input, Setup
from tapeline.indicators.memory import Memory
from tapeline.indicators.params import Param

__all__ = ["INDICATORS", "SOURCES", "Frame", "Indicator", "Input", "Memory", "Param", "Setup"]
