"""An indicator's signal as a script, for alerts that name the two."""

from tapeline.indicators.chart_names import Chosen
from tapeline.indicators.indicator import Indicator

_BREAKS = {"above_upper": "close > {0}.upper", "below_lower": "close < {0}.lower"}


def _zones(low: int, high: int, output: str = "") -> dict[str, str]:
    return {"oversold": f"{{0}}{output} < {low}", "overbought": f"{{0}}{output} > {high}"}


def _crosses(a: str, b: str, up: str = "cross_up", down: str = "cross_down") -> dict[str, str]:
    return {up: f"crossover({{0}}.{a}, {{0}}.{b})", down: f"crossunder({{0}}.{a}, {{0}}.{b})"}


# As outputs, these would be computed on every call of the most used indicators.
_RULES: dict[str, dict[str, str]] = {
    "rsi": _zones(30, 70),
    "mfi": _zones(20, 80),
    "willr": _zones(-80, -20),
    "cci": _zones(-100, 100),
    "macd": _crosses("macd", "signal"),
    "ema_stack": _crosses("ema_50", "ema_200", "golden_cross", "death_cross"),
    "ichimoku": _crosses("tenkan", "kijun")
    | {
        "above_cloud": "close > max({0}.senkou_a, {0}.senkou_b)",
        "below_cloud": "close < min({0}.senkou_a, {0}.senkou_b)",
    },
    **dict.fromkeys(("stoch", "stoch_rsi"), _zones(20, 80, ".k") | _crosses("k", "d")),
    **dict.fromkeys(("bbands", "keltner", "kc"), _BREAKS),
}


def signal_names(indicator: Indicator) -> tuple[str, ...]:
    return (*indicator.signals, *_RULES.get(indicator.name, ()))


def signal_script(chosen: Chosen, signal: str) -> str:
    """`signal` is one of `signal_names`."""
    name, params = chosen.setup.indicator.name, chosen.setup.params
    named = [f"{key}={value!r}" for key, value in params.items() if value is not None]
    call = f"{name}({', '.join([chosen.source, *named] if chosen.source else named)})"
    return _RULES.get(name, {}).get(signal, f"{{0}}.{signal}").format(call)
