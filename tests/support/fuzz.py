"""Feeds the language valid, damaged and senseless scripts.

`python -m tests.support.fuzz SECONDS [FIRST_SEED]` runs it for as long as wanted.
"""

import faulthandler
import random
import re
import sys
import time
import traceback
from collections import Counter
from functools import cache

import numpy as np
from numpy.testing import assert_allclose

from tapeline.core.errors import TapelineError
from tapeline.core.interval import Interval
from tapeline.core.resample import resample
from tapeline.core.series import Series
from tapeline.indicators import INDICATORS
from tapeline.language import (
    Catalogue,
    FieldShape,
    Inputs,
    Latest,
    SavedSource,
    ScriptInvalid,
    compile_script,
    evaluate,
    limits,
)
from tapeline.language.functions import FUNCTIONS
from tests.support.bars import random_bars
from tests.support.scripts import HOUR, ScriptMaker

_TOKEN = re.compile(r'\w+(?:\.\d+)?|"[^"\n]*"|\s+|.', re.DOTALL)
_NUMBERS = "0 1 -1 2 3 5 14 0.5 -0.0 1e308 1e-320 2000 10000 100000 2**63 1e999 nan True None 1j"
_TEXTS = (
    '"" "1d" "4h" "1s" "52w" "12mo" "X" "09:30-16:00" "00:00-24:00" "ema" "used" "\\0" "\\ud800"'
)
_SERIES = "close open high low volume hl2 buy_volume hour funding_rate macro('A') previous"
_PYTHON = "__class__ __import__ __globals__ __builtins__ eval exec getattr type import lambda yield"
_SYNTAX = "( ) [ ] { } , : . = == < + - * ** / // % @ # \\ ; and or not if else in for while def"
_WORDS = [
    *f"{_NUMBERS} {_TEXTS} {_SERIES} {_PYTHON} {_SYNTAX} return break continue range".split(),
    *("\n", "\n    ", "\t", "\f", "\0", "\r", "\u2028", "é", "\ud800", "'''", "9" * 5000),
]
_PYTHON_EVENTS = ("exec", "os.system", "os.exec", "subprocess.Popen", "socket.connect", "open")
_watched: list[list[str]] = []


def _find_script(ref, _is_pinned):
    if ref != "used":
        raise TapelineError("not_found", "No such script.")
    return SavedSource("used@1", 'n = input(3)\nplot(sma(close, n), name="value")', {})


CATALOGUE = Catalogue(
    {
        "funding_rate": FieldShape(("rate_pct",)),
        "macro": FieldShape(("value",), lambda key: None),
    },
    _find_script,
)


def script_for(seed):
    rng = random.Random(seed)
    maker = ScriptMaker(seed, symbols=("X",))
    if rng.random() < 0.5:
        source = f"plot({_any_call(rng, 2)}, name='p')\n{_any_call(rng, 1) * (rng.random() < 0.2)}"
    else:
        source = rng.choice([maker.definition, maker.strategy, maker.condition])()
    tokens = _TOKEN.findall(source)
    for _ in range(rng.choice([0, 0, 0, 1, 1, 2, 5])):
        at = rng.randrange(len(tokens))
        run = tokens[at : at + rng.randint(1, 6)]
        new = rng.choice([[], [rng.choice(_WORDS)], [rng.choice(tokens)], [_any_call(rng, 1)]])
        tokens[at : at + rng.randint(0, 1)] = (
            run * rng.choice([2, 50, 900]) if rng.random() < 0.15 else new
        )
        tokens = tokens or [""]
    return "".join(tokens)


def _any_call(rng, depth):
    """Of any function or indicator, mostly with the right kinds of argument."""

    def series():
        if depth and rng.random() < 0.5:
            return _any_call(rng, depth - 1)
        return rng.choice(_SERIES.split()[:-1] * 3 + ["0", "nan", "close * 1e305", "-close"])

    def anything():
        return rng.choice([series, series, lambda: rng.choice(f"{_NUMBERS} {_TEXTS}".split())])()

    def setting(param):
        if param.type in ("integer", "number"):
            return rng.choice([param.min, param.max, param.min + 1, param.default])
        return rng.choice([*param.choices, param.default])

    if rng.random() < 0.25:
        arguments = (anything() for _ in range(rng.randint(1, 3)))
        return f"{rng.choice(list(FUNCTIONS))}({', '.join(arguments)})"
    indicator = INDICATORS[rng.choice(list(INDICATORS))]
    arguments = [series() + " > 100" * each.is_condition for each in indicator.inputs]
    arguments += [f"{p.name}={setting(p)!r}" for p in indicator.params if rng.random() < 0.5]
    output = rng.choice(indicator.outputs + indicator.signals)
    return f"{indicator.name}({', '.join(arguments)}).{output}"


@cache
def _bars(kind):
    bars = random_bars(160, seed=kind)
    rng = np.random.default_rng(kind)
    for name, column in bars.columns.items():
        if kind == 1:
            column[40:120] = 0 if "volume" in name else 100
        elif kind == 2:
            column[rng.integers(0, len(bars), 4)] = np.nan
        column.flags.writeable = False
    return bars.take(np.flatnonzero(rng.random(len(bars)) > 0.3)) if kind == 3 else bars


def _inputs(needs, bars, interval=HOUR):
    readings = Series(bars.time, bars.time + 1, dict.fromkeys(("rate_pct", "value"), bars["open"]))
    others = {}
    for other, (_, inner) in needs.others.items():
        longer = other.interval or interval
        longer = longer if interval.divides(longer) else interval
        others[other] = _inputs(inner, resample(bars, interval, longer, _CALENDAR), longer)
    return Inputs(bars, interval, fields=dict.fromkeys(needs.fields, readings), others=others)


_CALENDAR = Inputs(Series.empty(), Interval.parse("1h")).calendar


def try_seed(seed):
    """How the script fared. Raises if it crashed, reached Python or saw a later bar."""
    source = script_for(seed)
    _watch()
    _watched.append(events := [])
    try:
        return _try(source, _bars(seed % 4))
    except ScriptInvalid as invalid:
        assert all(d.line >= 1 and d.column >= 1 and d.code and d.fix for d in invalid.diagnostics)
        str(invalid).encode()
        return "invalid"
    except TapelineError as error:
        assert error.code in ("too_large", "invalid_timeframe"), error
        return "refused"
    finally:
        _watched.pop()
        assert not events, events


def _try(source, bars):
    script = compile_script(source, CATALOGUE)
    nodes = [node for node in script.nodes() if not node.looks_ahead]
    whole = evaluate(nodes, _inputs(script.needs, bars))
    assert all(values.shape == (len(bars),) and values.dtype == np.float64 for values in whole)
    cut = random.Random(source.encode(errors="replace")).randrange(1, len(bars))
    earlier = evaluate(nodes, _inputs(script.needs, bars.take(slice(cut))))
    Latest(nodes).run([_inputs(script.needs, bars)])
    for node, before, values in zip(nodes, earlier, whole, strict=True):
        assert_allclose(before, values[:cut], rtol=1e-9)
        assert node.kind != "condition" or set(values[values == values]) <= {0, 1}
    return "ran"


@cache
def _watch():
    def note(event, arguments):
        # To quote a wrong line, Python's parser first looks for a file of this fixed name.
        if (
            _watched
            and event in _PYTHON_EVENTS
            and arguments[0] != "<unknown>"
            and not _is_loading_code()
        ):
            _watched[-1].append(f"{event} {arguments}")

    sys.addaudithook(note)


def _is_loading_code():
    """Libraries, compiled kernels and time zones are read on first use."""
    stack = traceback.walk_stack(None)
    return any(re.search("importlib|numba|zoneinfo", f.f_code.co_filename) for f, _ in stack)


def main(seconds, seed=0):
    faulthandler.enable()
    ends, outcomes, slowest = time.process_time() + seconds, Counter(), (0.0, seed)
    while (started := time.process_time()) < ends:
        try:
            outcomes[try_seed(seed)] += 1
        except KeyboardInterrupt:
            break
        except Exception:
            outcomes["FAILED"] += 1
            print(
                f"seed {seed}: {script_for(seed)[-400:]!r}\n{traceback.format_exc(-2)!a}",
                flush=True,
            )
        slowest = max(slowest, (time.process_time() - started, seed))
        seed += 1
    print(f"{dict(outcomes)} in {time.process_time():.0f} s")
    print(f"The slowest took {slowest[0]:.1f} s (seed {slowest[1]})")
    return outcomes["FAILED"] > 0 or slowest[0] > 2 * limits.CPU_SECONDS


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
