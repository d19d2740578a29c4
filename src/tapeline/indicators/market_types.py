"""The 19 types of `get_market_indicators`: that tool's names, defaults and bounds."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tapeline.core.errors import InvalidArguments, Problem, bad_argument, did_you_mean, quoted
from tapeline.core.series import Floats
from tapeline.indicators import INDICATORS
from tapeline.indicators.indicator import Setup
from tapeline.indicators.params import (
    MAX_SCANNED_PERIOD,
    Param,
    check,
    number,
    period,
    problems_under,
    whole,
)

MAX_INDICATORS = 50
_ID = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_BANDS = ("upper", "middle", "lower")


class MarketType(NamedTuple):
    params: Mapping[str, Param]
    """The tool's parameter for each of the registry's."""
    outputs: tuple[str, ...] = ("value",)


def _one_period(default: int) -> MarketType:
    return MarketType({"period": period(default, 2)})


def _same_names(*params: Param) -> dict[str, Param]:
    return {param.name: param for param in params}


_ACCELERATION = number("acceleration", 0.02, 0.01, 1)

TYPES: dict[str, MarketType] = {
    "sma": _one_period(20),
    "ema": _one_period(20),
    "rsi": _one_period(14),
    "macd": MarketType(
        _same_names(whole("fast", 12, 2), whole("slow", 26, 5), whole("signal", 9, 2)),
        ("macd", "signal", "histogram"),
    ),
    "bb": MarketType(_same_names(period(20, 2), number("std", 2, 0.5, 10)), _BANDS),
    "atr": _one_period(14),
    "adx": _one_period(14),
    "stoch": MarketType(
        {"period": whole("k", 14, 2)} | _same_names(whole("d", 3, 2), whole("smooth", 3, 2)),
        ("k", "d"),
    ),
    "cci": MarketType({"period": period(20, 2, MAX_SCANNED_PERIOD)}),
    "willr": _one_period(14),
    "mfi": _one_period(14),
    "roc": _one_period(10),
    "donchian": MarketType({"period": period(20, 2)}, _BANDS),
    "keltner": MarketType(
        _same_names(period(20, 2), number("multiplier", 2, 0.5, 10), whole("atr_period", 10, 2)),
        _BANDS,
    ),
    "ichimoku": MarketType(
        _same_names(whole("tenkan", 9, 2), whole("kijun", 26, 5), whole("senkou", 52, 10)),
        ("tenkan_sen", "kijun_sen", "senkou_a", "senkou_b"),
    ),
    "sar": MarketType(
        {"start": _ACCELERATION, "step": _ACCELERATION, "maximum": number("maximum", 0.2, 0.05, 1)}
    ),
    "adosc": MarketType(_same_names(whole("fast", 3, 2), whole("slow", 10, 5))),
    "obv": MarketType({}),
    "ad": MarketType({}),
}


class MarketIndicator(NamedTuple):
    """One checked `{id, type, ...parameters}`."""

    id: str
    type: str
    params: Mapping[str, Any]
    """Under the tool's names, with defaults filled in."""
    setup: Setup

    def named(self, results: Mapping[str, Floats]) -> dict[str, Floats]:
        """The outputs, under the tool's names."""
        indicator = self.setup.indicator
        synonyms = {"value": indicator.main, **indicator.synonyms}
        return {name: results[synonyms.get(name, name)] for name in TYPES[self.type].outputs}


def read_indicator(item: Mapping[str, Any]) -> MarketIndicator:
    """Raises InvalidArguments with every problem. The id defaults to the type."""
    given = dict(item)
    kind = given.pop("type", None)
    name = kind.lower() if isinstance(kind, str) else ""
    label = given.pop("id", name if name in TYPES else "indicator")
    problems = []
    if not isinstance(label, str) or not _ID.fullmatch(label):
        message = f"must be 1 to 64 letters, digits or _-. characters, not {quoted(label)}."
        problems.append(Problem("id", message, "invalid_indicator"))
    if name not in TYPES:
        problem = Problem("type", _unknown_type(kind), "invalid_indicator")
        raise InvalidArguments([*problems, problem])
    table = TYPES[name].params
    try:
        params = check(name, list(table.values()), given)
    except InvalidArguments as error:
        problems += [Problem(**problem) for problem in error.details["problems"]]
    if problems:
        raise InvalidArguments(problems)
    setup = INDICATORS[name].configure({ours: params[its.name] for ours, its in table.items()})
    return MarketIndicator(label, name, params, setup)


def read_indicators(items: Sequence[Mapping[str, Any]]) -> list[MarketIndicator]:
    """The tool's whole `indicators` argument, with the problems of all items in one error."""
    if not 0 < len(items) <= MAX_INDICATORS:
        message = f"give 1 to {MAX_INDICATORS} indicators, not {len(items)}."
        raise bad_argument("indicators", message, "invalid_indicator")
    by_id: dict[str, MarketIndicator] = {}
    problems = []
    for index, item in enumerate(items):
        where = f"indicators[{index}]"
        try:
            read = read_indicator(item)
        except InvalidArguments as error:
            problems += problems_under(where, error)
            continue
        if by_id.setdefault(read.id, read) is not read:
            message = f"{quoted(read.id)} is used twice; give each indicator its own id."
            problems.append(Problem(f"{where}.id", message, "invalid_indicator"))
    if problems:
        raise InvalidArguments(problems)
    return list(by_id.values())


def _unknown_type(kind: object) -> str:
    types = f"Types: {', '.join(TYPES)}."
    if not isinstance(kind, str):
        return f"is required, as text. {types}"
    known = INDICATORS.get(kind.lower())
    same = next((name for name in TYPES if INDICATORS[name] is known), None)
    if known and not same:
        return f"{quoted(kind)} is served by get_indicators, not here. {types}"
    return f"unknown type {quoted(kind)}.{did_you_mean(same or kind, TYPES)} {types}"
