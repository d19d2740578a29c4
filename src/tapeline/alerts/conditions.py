"""Reads a condition as callers write it, and refuses one that could never fire."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from tapeline.alerts.rules import Level, Signal
from tapeline.core.errors import (
    InvalidArguments,
    TapelineError,
    bad_argument,
    did_you_mean,
    quoted,
)
from tapeline.core.interval import Interval
from tapeline.indicators.chart_names import choose
from tapeline.indicators.signals import signal_names, signal_script
from tapeline.language import Needs
from tapeline.language.never_true import why_never_true
from tapeline.research.scripts import Program, Scripts

SHAPES = (
    '{"price_above": n}, {"price_below": n}, {"indicator_signal": {"indicator", "signal"}} or '
    '{"script": "source or slug@N", "event"}'
)
_KEYS = {
    "price_above": (),
    "price_below": (),
    "indicator_signal": (),
    "script": ("event", "settings"),
}
_LABEL_LENGTH = 80


def check_shape(given: Mapping[str, Any]) -> dict[str, Any]:
    """What can be told with nothing loaded. The flat shape of a push is taken too."""
    given = {key: value for key, value in given.items() if value is not None}
    if (flat := given.get("type")) in ("price_above", "price_below", "indicator_signal"):
        del given["type"]
        given = (
            {flat: given}
            if flat == "indicator_signal"
            else {flat: given.pop("threshold", None), **given}
        )
    kinds = [key for key in given if key in _KEYS]
    if len(kinds) != 1:
        near = "".join(did_you_mean(key, _KEYS, count=1) for key in list(given)[:3] if not kinds)
        raise _refusal(f"Give one of {SHAPES}.{near} A script can join several with `and`.")
    kind, value = kinds[0], given[kinds[0]]
    for key in given.keys() - {kind, *_KEYS[kind]}:
        raise _refusal(f"{quoted(key)} does not go with {kind}.{did_you_mean(key, _KEYS[kind])}")
    if kind == "indicator_signal":
        _signal_source(value)
    elif kind != "script":
        return {kind: _number(kind, value)}
    elif not (isinstance(value, str) and value.strip() and isinstance(given.get("event", ""), str)):
        raise _refusal("`script` is its source or its slug, and `event` the name of an event.")
    elif not isinstance(given.get("settings", {}), dict):
        raise _refusal('`settings` is an object, like {"length": 20}.')
    return given


async def read_condition(
    scripts: Scripts, account: str, given: dict[str, Any], interval: Interval, *, has_book: bool
) -> tuple[Level | Signal, Program | None]:
    """`given` has passed `check_shape`."""
    if has_book and "script" not in given:
        raise _refusal("With `book`, the condition is a script that has entries.")
    if "price_above" in given:
        return Level("price_above", given["price_above"]), None
    if "price_below" in given:
        return Level("price_below", given["price_below"]), None
    settings = given.get("settings", {})
    if named := given.get("indicator_signal"):
        program = await scripts.compile(account, source=_signal_source(named))
        label, events = named["indicator"], {"signal": named["signal"]}
    else:
        program = await scripts.compile_either(account, given["script"], settings)
        names = _strategy_events(program) if has_book else _events(program, given.get("event"))
        label, events = _label(program), {name: name for name in names}
        given = given | {"script": program.ref or program.source}
    script = program.script
    cohort = _cohort(account, script.needs, interval)
    signal = Signal(
        program.source, events, label, given, cohort, program.ref, settings, script.uses
    )
    return replace(signal, is_readable=program.shows_source(account)), program


def pinned(signal: Signal, symbols: dict[str, str]) -> Signal:
    """With the instrument that each `of` stands for now, and will from here on."""
    cohort = f"{signal.cohort}-{_digest(sorted(symbols.items()))}" if symbols else signal.cohort
    return replace(signal, symbols=symbols, cohort=cohort)


async def program_of(scripts: Scripts, account: str, signal: Signal) -> Program:
    return await scripts.compile(
        account, source=signal.source, settings=signal.settings, uses=signal.uses
    )


def _number(kind: str, value: object) -> float:
    try:
        if not isinstance(value, bool) and math.isfinite(number := float(value)):  # type: ignore[arg-type]
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise _refusal(f"{kind} takes a plain number, like 67000.5, not {quoted(value)}.")


def _signal_source(given: object) -> str:
    words = ("indicator", "signal")
    if not isinstance(given, dict) or not all(isinstance(given.get(key), str) for key in words):
        raise _refusal('Write it like {"indicator": "cipher_b", "signal": "gold_buy"}.')
    if not given["indicator"].strip():
        raise _refusal("Name the signal's indicator too, as in cipher_b.gold_buy.")
    params = {key: value for key, value in given.items() if key not in words}
    if isinstance(params.get("params"), dict):
        params |= params.pop("params")
    try:
        chosen = choose(params | {"name": given["indicator"]})
    except InvalidArguments as error:
        raise TapelineError(error.code, error.message.removeprefix("name: ")) from None
    indicator = chosen.setup.indicator
    word = "_".join(given["signal"].lower().replace("-", " ").split())
    signal = indicator.synonyms.get(word, word)
    if signal not in signal_names(indicator):
        has = (
            ", ".join(signal_names(indicator))
            or f"none. Use a script, like `{indicator.name}() > 0`"
        )
        near = did_you_mean(word, signal_names(indicator), count=1)
        raise _refusal(f"{chosen.name} has no signal {quoted(word)}.{near} It has: {has}.")
    return signal_script(chosen, signal)


def _events(program: Program, asked: str | None) -> list[str]:
    events = program.script.signals
    if not events:
        raise _refusal(
            "The script has no event, so it could never fire. Add a condition on a line of its "
            'own, or `event("name", when)`.'
        )
    if asked and asked not in events:
        near = did_you_mean(asked, events, count=1)
        raise _refusal(
            f"The script has no event {quoted(asked)}.{near} It has: {', '.join(events)}."
        )
    names = [asked] if asked else list(events)
    reasons = [why_never_true(events[name].state) for name in names]
    if all(reasons):
        raise _refusal(f"The condition can never be true. {reasons[0]}")
    return names


def _strategy_events(program: Program) -> list[str]:
    if not program.script.entries:
        raise _refusal("With `book`, the script needs an `enter_long` or an `enter_short`.")
    return []


def _label(program: Program) -> str:
    text = program.source.strip()
    return program.ref or (text if len(text) <= _LABEL_LENGTH and "\n" not in text else "script")


def _cohort(account: str, needs: Needs, interval: Interval) -> str:
    """A script is not held up by inputs that only another reads, or by a far longer warm-up."""

    def inputs(of: Needs, path: str = "") -> Iterator[str]:
        yield from (f"{path}{ref}" for ref in of.fields)
        for other, (_, inner) in of.others.items():
            yield (named := f"{path}{other.symbol}@{other.interval}/")
            yield from inputs(inner, named)

    warmup = needs.bars.window.to_load(interval)
    depth = f"{(warmup // 4096).bit_length()}{'u' if needs.bars.origin else ''}"
    if not (others := sorted(inputs(needs))):
        return depth
    return f"{depth}-{_digest([account, others])}"


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def _refusal(message: str) -> TapelineError:
    return bad_argument("condition", message)
