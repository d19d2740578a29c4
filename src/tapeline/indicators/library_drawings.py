"""How TA-Lib's functions are drawn, in the names and colours that traders know them by."""

from typing import Literal

from tapeline.indicators.drawing import Color, Coloring, Drawing, Fill, Histogram, Line

Unit = Literal["price", "difference", "ratio", "other"]
"""A price is drawn over the bars. A difference of prices, or a ratio, can be exactly zero."""

_HISTOGRAMS: dict[str, Coloring] = {
    "ao": "change",
    "ac": "change",
    "gator": "growth",
    "dosc": "momentum",
    "bop": "sign",
}
_LEVELS: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("stochf", "kdj", "rvi", "rvir"), (20, 80)),
    **dict.fromkeys(("ultosc", "imi", "crsi"), (30, 70)),
    **dict.fromkeys(("chop", "choptr"), (38.2, 61.8)),
    **dict.fromkeys(("mom", "aroonosc", "efi", "emv", "kvo", "si", "ht_sine"), (0,)),
    **dict.fromkeys(("linearreg_slope", "linearreg_angle"), (0,)),
    **dict.fromkeys(("rvol", "rocr", "vortex"), (1,)),
    "rocr100": (100,),
    "stc": (25, 75),
    "smi": (-40, 0, 40),
    "percentb": (0, 1),
    "massi": (27,),
    "psy": (50,),
    "avgdev": (),
}
_COLORS: dict[str, Color] = {
    **dict.fromkeys(("up", "plus", "bull_power", "lips", "low_stop"), "up"),
    **dict.fromkeys(("down", "minus", "bear_power", "teeth", "high_stop"), "down"),
    "jaw": "blue",
}
"""By output."""
_OUTPUT_LABELS = {"macd": "MACD", "mama": "MAMA", "fama": "FAMA", "plus": "VI+", "minus": "VI-"}
_LABELS = {
    "aroonosc": "Aroon Osc",
    "avgdev": "Mean Deviation",
    "avgprice": "Average Price",
    "choptr": "CHOP, true range",
    "ht_dcperiod": "Hilbert Cycle Period",
    "ht_dcphase": "Hilbert Cycle Phase",
    "ht_trendline": "Hilbert Trend Line",
    "ht_trendmode": "Hilbert Trend Mode",
    "kstext": "KST Ext",
    "linearreg_angle": "LinReg Angle",
    "linearreg_intercept": "LinReg Intercept",
    "linearreg_slope": "LinReg Slope",
    "marketfi": "Market Facilitation",
    "massi": "Mass Index",
    "mcgd": "McGinley",
    "medprice": "Median Price",
    "minus_di": "-DI",
    "minus_dm": "-DM",
    "percentb": "%B",
    "plus_di": "+DI",
    "plus_dm": "+DM",
    "rogerssatchell": "Rogers-Satchell",
    "swak_2php": "Two-Pole High-Pass",
    "swak_bp": "Band-Pass",
    "swak_butter": "Butterworth",
    "swak_gauss": "Gaussian",
    "swak_hp": "High-Pass",
    "typprice": "Typical Price",
    "ulcer_roll": "Rolling Ulcer",
    "ultosc": "Ultimate Osc",
    "wclprice": "Weighted Close",
    "window_range": "Range",
}
"""Of the output `value`, where the name in capitals would not be read."""


def usual_drawing(name: str, outputs: list[str], unit: Unit) -> Drawing:
    labels = {x: _OUTPUT_LABELS.get(x, x.replace("_", " ").title()) for x in outputs}
    labels["value"] = _LABELS.get(name, name.upper())
    columns = [x for x in outputs if x == "histogram" or name in _HISTOGRAMS]
    coloring = _HISTOGRAMS.get(name, "momentum")
    return Drawing(
        overlay=unit == "price",
        lines=tuple(Line(x, labels[x], _COLORS.get(x)) for x in outputs if x not in columns),
        fills=(Fill("upper", "lower"),) if "middle" in outputs else (),
        histograms=tuple(Histogram(x, labels[x], coloring) for x in columns),
        levels=_LEVELS.get(name, (0,) if unit in ("difference", "ratio") else ()),
    )
