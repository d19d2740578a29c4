"""Indicators as the chart and alert tools name them: chartgen's 38 first, then all the others."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tapeline.core.errors import InvalidArguments, bad_argument, did_you_mean, quoted
from tapeline.indicators import INDICATORS, SOURCES, Indicator, Param, Setup
from tapeline.indicators.params import check, choice, problems_under

_CALL = re.compile(r"\s*([\w%]+)\s*(?:\((.*)\))?\s*")
_CHARTGEN = """
    ema_stack bbands keltner donchian vwap vwap_bands supertrend sar ichimoku heikin_ashi pivot
    volume_profile session_vp hvn_lvn naked_poc tpo cipher_b wavetrend macd rsi stoch atr roc mfi
    williams_r adx cci cmf histvol obv ad kalman_volume rsi_mfi_stoch cvd funding oi long_short
    fear_greed
""".split()  # noqa: SIM905
# In a script, these words name fields.
_REGISTRY_NAMES = {"oi": "open_interest", "fear_greed": "fng", "funding_rate": "funding"}
_PARAM_NAMES = {
    "bbands": {"std": "std_dev"},
    "vwap_bands": {"std": "std_dev"},
    "sar": {"start": "af_start", "step": "af_step", "maximum": "af_max"},
    "ichimoku": {"senkou": "senkou_b"},
    "rsi": {"period": "length"},
    "stoch": {"smooth": "k_smooth", "d": "d_smooth"},
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "keltner": {"multiplier": 1.5},
    "roc": {"period": 14},
    **{name: {"range_bars": None} for name in ("volume_profile", "hvn_lvn", "tpo")},
}


class ChartName(NamedTuple):
    name: str
    aliases: tuple[str, ...]
    indicator: Indicator
    params: tuple[Param, ...]
    """The indicator's, in order, under these tools' names and defaults."""

    @property
    def needs_script(self) -> bool:
        return any(one.default is None for one in self.indicator.inputs)


def _chart_name(name: str) -> ChartName:
    indicator = INDICATORS[_REGISTRY_NAMES.get(name, name)]
    renamed, defaults = _PARAM_NAMES.get(name, {}), _DEFAULTS.get(name, {})
    params = tuple(
        replace(
            param,
            name=renamed.get(param.name, param.name),
            aliases=(param.name, *param.aliases),
            default=defaults.get(param.name, param.default),
        )
        for param in indicator.params
    )
    others = [word for word, ours in _REGISTRY_NAMES.items() if ours == indicator.name]
    names = (indicator.name, *indicator.aliases, *others, *(["ema"] * (name == "ema_stack")))
    return ChartName(name, tuple(one for one in names if one != name), indicator, params)


def _catalogue() -> tuple[ChartName, ...]:
    first = [_chart_name(name) for name in _CHARTGEN]
    rest = {one.name for one in INDICATORS.values()} - {one.indicator.name for one in first}
    patterns_last = sorted(rest, key=lambda name: (name.startswith("cdl_"), name))
    return (*first, *map(_chart_name, patterns_last))


CHART_NAMES = _catalogue()
_BY_NAME = {name: one for one in CHART_NAMES for name in (one.name, *one.aliases)}


class Chosen(NamedTuple):
    """One checked item of an `indicators` argument."""

    key: str
    """What the answer calls it: the caller's own word."""
    name: str
    setup: Setup
    params: Mapping[str, Any]
    """Under these tools' names, with defaults filled in."""
    defaults: Mapping[str, Any]
    source: str | None = None
    """The series that it runs on, if not its usual one."""

    @property
    def spans_the_chart(self) -> bool:
        """A profile with no range of its own covers the bars that are shown."""
        return self.params.get("range_bars", 0) is None

    def spanning(self, bars: int) -> "Chosen":
        if not self.spans_the_chart:
            return self
        setup = self.setup.indicator.configure({**self.setup.params, "range_bars": max(bars, 1)})
        return self._replace(setup=setup)


def choose(item: object) -> Chosen:
    """Reads `"rsi"`, `"rsi(21)"` or `{"name": "rsi", "length": 21}`. Raises InvalidArguments."""
    given = dict(item) if isinstance(item, dict) else {"name": item}
    text = given.pop("name", None) or given.pop("type", None)
    call = _CALL.fullmatch(text[:200]) if isinstance(text, str) else None
    if call is None:
        raise _refusal(f'must be a name like "rsi" or "ema(50)", not {quoted(text)}.')
    word, key = call[1].lower(), str(given.pop("id", call[0].strip()))[:64]
    # A bare `ema` is the stack of four; with a period it is the one line.
    known = _BY_NAME.get("ema_stack" if word == "ema" and not (given or call[2]) else word)
    if known is None:
        near = did_you_mean(word, _BY_NAME)
        raise _refusal(f"unknown indicator {quoted(word)}.{near} list_indicators searches them.")
    if known.needs_script:
        raise _refusal(f"{word} works on series that only a script can give it.")
    params, inputs = known.params, known.indicator.inputs
    given = _in_brackets(call[2] or "", known) | given
    if inputs:
        params += (choice("source", *dict.fromkeys((inputs[0].default or "close", *SOURCES))),)
    values = check(known.name, params, given)
    source = values.pop("source", None)
    ours = zip(known.indicator.params, values.values(), strict=True)
    setup = known.indicator.configure({param.name: value for param, value in ours})
    is_usual = not inputs or source == inputs[0].default
    defaults = {param.name: param.default for param in known.params}
    return Chosen(key, known.name, setup, values, defaults, None if is_usual else source)


def choose_all(items: Sequence[object]) -> list[Chosen]:
    """With the problems of all items in one error."""
    chosen: dict[str, Chosen] = {}
    problems = []
    for index, item in enumerate(items):
        try:
            one = choose(item)
        except InvalidArguments as error:
            problems += problems_under(f"indicators[{index}]", error)
            continue
        key = free_key(one.key, chosen)
        chosen[key] = one._replace(key=key)
    if problems:
        raise InvalidArguments(problems)
    return list(chosen.values())


def free_key(key: str, taken: Collection[str]) -> str:
    """A repeated key gets `_2`, `_3` and so on."""
    keys = (key, *(f"{key}_{n}" for n in range(2, len(taken) + 2)))
    return next(each for each in keys if each not in taken)


def _in_brackets(text: str, known: ChartName) -> dict[str, object]:
    given: dict[str, object] = {}
    names = (param.name for param in known.params)
    for argument in filter(None, map(str.strip, text.split(","))):
        name, _, value = (part.strip(" '\"") for part in argument.rpartition("="))
        name = name or ("source" if value in SOURCES else next(names, ""))
        if not name:
            raise _refusal(f"{known.name} takes at most {len(known.params)} values.")
        given[name] = {"true": True, "false": False}.get(value.lower(), value)
    return given


def _refusal(message: str) -> InvalidArguments:
    return bad_argument("name", message, "invalid_indicator")
