import numpy as np
import pytest
from numpy.testing import assert_allclose

from tapeline.core.errors import InvalidArguments, TapelineError
from tapeline.language import (
    Catalogue,
    FieldRef,
    FieldShape,
    Inputs,
    SavedSource,
    ScriptInvalid,
    compile_script,
    evaluate,
    limits,
)
from tests.support.bars import random_bars
from tests.support.scripts import HOUR, outputs_of

SAVED = {
    "trend@1": 'n = input(5, max=50)\nplot(sma(close, n), name="line")\nevent("up", close > open)',
    "trend@2": 'plot(close, name="line")',
    "outer@1": 'plot(use("trend").line, name="line")',
    "loop@1": 'plot(use("loop").x, name="x")',
}


def find_script(ref, _is_pinned):
    found = max((each for each in SAVED if ref in (each, each.partition("@")[0])), default=None)
    if found is None:
        raise TapelineError("not_found", f"No script {ref}.")
    return SavedSource(found, SAVED[found], {"trend": "trend@1"} if found == "outer@1" else {})


CATALOGUE = Catalogue(
    {
        "funding_rate": FieldShape(("rate_pct", "apr_pct")),
        "macro": FieldShape(("value",), lambda key: None if key == "DGS10" else "Write DGS10."),
    },
    find_script,
)
BARS = random_bars(60)


def errors_of(source, **more):
    with pytest.raises(ScriptInvalid) as raised:
        compile_script(source, CATALOGUE, **more)
    return raised.value.diagnostics


@pytest.mark.parametrize(
    ("source", "line", "column", "code", "says"),
    [
        ("close > emaa(close, 20)", 1, 9, "unknown_name", "Did you mean ema"),
        ("x = 1\nta.ema(close, 20) > x", 2, 1, "unknown_name", "prefix"),
        ("x = 0\nx := close", 2, 3, "syntax", "Write `=`"),
        ("close > open && volume > 0", 1, 15, "syntax", "Write `and`"),
        ("plot(close > open ? 1 : 0)", 1, 19, "syntax", "if condition else"),
        ("(close > open) & (volume > 0)", 1, 1, "not_allowed", "Write `and`"),
        ("close.shift(-1) > close", 1, 1, "not_allowed", "later bar"),
        ("rsi(close).rolling(5)", 1, 1, "not_allowed", "sma(x, 20)"),
        ('df["close"] > 5', 1, 1, "unknown_name", "plain names"),
        ("close < close[-1]", 1, 9, "lookahead", "later bar"),
        ("close < forward(close, 1)", 1, 1, "lookahead", "study's measures"),
        ("f = forward(close, 1)\nenter_long(close > 1, target=f)", 2, 1, "lookahead", "`target`"),
        ('study(close > 1, by={"won": forward(close, 1) > close})', 1, 1, "lookahead", "`won`"),
        ('plot(at("1d", forward(close, 1)))', 1, 6, "lookahead", "later bar"),
        ("close[bars_since(close > 1)]", 1, 1, "needs_constant", "value_when"),
        ("sma(close, volume)", 1, 1, "needs_constant", "sma(close, period="),
        ("sma(close, 0)", 1, 1, "bad_argument", "from 1"),
        ("atr(high, low, close, 14)", 1, 1, "bad_argument", "atr(period=14)"),
        ("close > bbands(close)", 1, 1, "needs_output", ".upper"),
        ("a, b, c = bbands(close)", 1, 1, "needs_output", "no fixed order"),
        ("macd(close).histgram > 0", 1, 1, "unknown_output", "Did you mean histogram"),
        ("close > 1 and rsi(close)", 1, 15, "bad_type", "Compare it"),
        ("rsi < 30", 1, 1, "bad_type", "rsi(close, period=14)"),
        ("if close > open:\n    enter_long(True)", 1, 1, "not_allowed", "enter_long(condition)"),
        ("enter_long(close > 1, stop_loss=5)", 1, 1, "bad_argument", "stop=, target="),
        ("exit_long(close > 1)", 1, 1, "no_output", "enter_long"),
        ("x = close > 1", 1, 1, "no_output", "alone on a line"),
        ("", 1, 1, "no_output", "gives nothing"),
        ("close > 1\nopen > 1", 2, 1, "duplicate_output", "`and`"),
        ('at("1x", close)', 1, 1, "bad_argument", "Unknown timeframe"),
        ('in_session("9:30am")', 1, 1, "bad_argument", "09:30-16:00"),
        ('in_session("09:30-10:00", tz="../x")', 1, 1, "bad_argument", "America/New_York"),
        ("funding_rate.rate > 0", 1, 1, "unknown_output", "rate_pct"),
        ('macro("DGS1O")', 1, 1, "bad_argument", "DGS10"),
        ("sma(close, input(5))", 1, 12, "bad_argument", "length = input(20)"),
        ('use("nope").x', 1, 1, "unknown_script", "No script nope"),
        ('use("trend@1", n=99).line', 1, 1, "bad_setting", "up to 50"),
        ('use("loop").x', 1, 1, "too_deep", "5 deep"),
        ('x = "é€"; y = nope', 1, 15, "unknown_name", "`nope`"),
        ("    x = 1\n    y = nope", 2, 9, "unknown_name", "`nope`"),
        ("@each_bar\ndef f(p):\n  return sma(p, 3)\nf()", 3, 10, "per_bar", "outside"),
        ("@each_bar\ndef f(p):\n  if p > 1:\n    return 1\nf()", 2, 1, "missing_return", "return"),
        (r'event("\ud800", close > 1)', 1, 7, "bad_type", "cannot be shown"),
        (r'plot(close, name="a\0")', 1, 18, "bad_type", "cannot be shown"),
        ("import os", 1, 1, "not_allowed", "built in"),
        ("close.__class__", 1, 1, "not_allowed", "has no"),
        ("macd(close).get", 1, 1, "unknown_output", "has no"),
        ('eval("1")', 1, 1, "unknown_name", "`eval`"),
        ('open("notes.txt")', 1, 1, "bad_type", "not a function"),
    ],
)
def test_a_mistake_gets_its_place_code_and_fix(source, line, column, code, says):
    [found] = errors_of(source)
    assert (found.line, found.column, found.code) == (line, column, code)
    assert says in str(found)


def test_each_wrong_line_is_reported_but_not_what_follows_from_it():
    found = errors_of("a = emaa(close, 5)\nb = a + 1\nc = close[-1]\nb > c")
    assert [each.line for each in found] == [1, 3]


def doubling(levels):
    calls = [f"def f{n}(x):\n  return f{n - 1}(x) + f{n - 1}(x[1])" for n in range(1, levels)]
    return "\n".join(["def f0(x):\n  return x", *calls, f"f{levels - 1}(close)"])


@pytest.mark.parametrize(
    ("source", "code"),
    [
        pytest.param("close + " * 5000 + "1", "too_large", id="characters"),
        pytest.param("1+" * 9000 + "1", "too_deep", id="a long sum"),
        pytest.param("-" * 15000 + "1", "too_deep", id="signs"),
        pytest.param("abs(" * 150 + "1" + ")" * 150, "too_deep", id="calls"),
        pytest.param("(" * 5000 + "1" + ")" * 5000, "too_deep", id="brackets"),
        pytest.param("def f(x):\n  return f(x)\nf(1)", "too_deep", id="recursion"),
        pytest.param(doubling(25), "too_large", id="expansion"),
        pytest.param("\n".join(f"plot(close[{n}])" for n in range(70)), "too_large", id="outputs"),
        pytest.param("+".join(f'of("S{n}", close)' for n in range(17)), "too_large", id="series"),
        pytest.param("x = close\n" + 'x = at("1d", x)\n' * 1000 + "x", "too_large", id="nested at"),
        pytest.param("x = macd()\n" + "x = x[1]\n" * 2000 + "x.signal", "too_deep", id="wrapped"),
    ],
)
def test_limits_of_the_source(source, code):
    assert [each.code for each in errors_of(source)] == [code]


def test_a_long_chain_of_names_is_not_nesting():
    script = compile_script("x = close\n" + "x += 1\n" * 2000 + "x")
    assert_allclose(outputs_of(script, Inputs(BARS, HOUR))["x"], BARS["close"] + 2000)


def test_limits_of_memory_and_time(monkeypatch):
    inputs = Inputs(random_bars(1000), HOUR)
    monkeypatch.setattr(limits, "MEMORY_BYTES", 8 * 1000 * 10)
    wide = compile_script("\n".join(f"plot(close[{n}])" for n in range(12)))
    with pytest.raises(TapelineError, match="12 series at once"):
        outputs_of(wide, inputs)
    long = compile_script("+".join(f"close[{n}]" for n in range(12)))
    assert outputs_of(long, inputs)
    monkeypatch.setattr(limits, "CPU_SECONDS", -1)
    with pytest.raises(TapelineError, match="seconds"):
        outputs_of(compile_script("open"), inputs)


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeffx = close\r\nx > open\r\n",
        "```python\nx = close\nx > open\n```",
        "\n    x = close\n\n    x\xa0> open  # up\n",
        '"""Up bars."""\nx: float = close\nx > open',
    ],
)
def test_a_script_as_it_is_pasted_is_the_same_script(typed):
    assert compile_script(typed).events == compile_script("close > open").events


@pytest.mark.parametrize(
    ("source", "warns"),
    [
        ("close > highest(high, 20)", True),
        ("close < donchian(20).lower and volume > 0", True),
        ("rsi(close) < 30 and rsi(close) > 70", True),
        ("rsi(close) > 100", True),
        ("hour == 9 and hour == 10", True),
        ("close > open and close < open", True),
        ("crossover(close, 5) and crossunder(close, 5)", True),
        ("close == nan", True),
        ("1 > 2", True),
        ("close > pivot_high()", True),
        ("close > ffill(pivot_high())", False),
        ("pivot_low() and pivot_low() > 5", False),
        ("close > highest(high, 20)[1]", False),
        ("close >= highest(close, 20)", False),
        ("high > highest(close, 20)", False),
        ("30 < rsi(close) < 70", False),
        ("rsi(close) >= 100 and hour == 0", False),
        ("close >= 5 and close <= 5", False),
        ("rsi(close) < 30 or rsi(close) > 70", False),
    ],
)
def test_warns_of_what_can_never_be_true(source, warns):
    assert [each.code for each in compile_script(source).warnings] == ["never_true"] * warns


def test_settings_are_checked():
    source = 'n, on = input(20, min=2), input(True)\nmode = input("a", options=["a", "b"])\n'
    source += 'if on:\n  plot(n if mode == "a" else -n, name="x")\nplot(close)'
    script = compile_script(source, settings={"n": 3, "mode": "b"})
    assert script.settings["n"][:3] == (20, 3, 2)
    assert outputs_of(script, Inputs(BARS, HOUR))["x"][0] == -3
    assert list(compile_script(source, settings={"on": False}).plots) == ["close"]
    as_text = compile_script(source, settings={"n": "3", "on": "False"}).settings
    assert (as_text["n"].value, as_text["on"].value) == (3, False)
    for wrong in (
        {"n": 1},
        {"n": "x"},
        {"n": True},
        {"n": float("nan")},
        {"mode": "c"},
        {"on": [1]},
    ):
        assert errors_of(source, settings=wrong)[0].code == "bad_setting"
    with pytest.raises(InvalidArguments, match="Did you mean mode"):
        compile_script(source, settings={"mod": "a"})


def test_a_used_script_takes_settings_and_keeps_its_pins():
    def line(source):
        return compile_script(source, CATALOGUE).plots["x"].values

    assert line('x = use("trend@1", n=9).line\nx') is line("x = sma(close, 9)\nx")
    assert line('x = use("outer").line\nx') is line("x = sma(close, 5)\nx")
    assert compile_script('use("trend").line', CATALOGUE).uses == {"trend": "trend@2"}
    pinned = compile_script('use("trend").up', CATALOGUE, uses={"trend": "trend@1"})
    assert pinned.events["signal"].fires is compile_script("close > open").events["signal"].fires


def test_fields_are_listed_with_their_reach():
    needs = compile_script('sma(funding_rate.rate_pct, 8) + macro("dgs10")', CATALOGUE).needs
    reaches = {ref: reach.window.settled for ref, reach in needs.fields.items()}
    assert reaches == {FieldRef("funding_rate"): 7, FieldRef("macro", "DGS10"): 0}


def test_a_strategy_keeps_every_argument():
    script = compile_script(
        "enter_short(close < open, stop=high, target=low, trail=2, breakeven=1, limit=hl2,"
        " valid_bars=3, max_bars=10, flat_at_close=True)\nexit_short(close > open, fraction=0.5)"
    )
    [entry], [leave] = script.entries, script.exits
    assert (script.kind, entry.side, entry.stop_entry) == ("strategy", "short", None)
    assert (entry.valid_bars, entry.max_bars, entry.flat_at_close) == (3, 10, True)
    assert leave.fraction == 0.5
    nodes = [entry.stop, entry.target, entry.trail, entry.breakeven, entry.limit]
    first = [values[0] for values in evaluate(nodes, Inputs(BARS, HOUR))]
    high, low = BARS["high"][0], BARS["low"][0]
    assert first == [high, low, 2, 1, (high + low) / 2]


def test_a_study_may_look_ahead_in_its_measures():
    script = compile_script(
        'up = event("up", close > open, every_bar=True)\n'
        'study(up, horizons=[6, 1], by={"late": hour > 12}, gain=forward(close, 2) - close)'
    )
    study = script.study
    assert (script.kind, study.horizons, list(study.by)) == ("study", (1, 6), ["late"])
    fires, gain = evaluate([study.events.fires, study.measures["gain"]], Inputs(BARS, HOUR))
    assert_allclose(fires, BARS["close"] > BARS["open"])
    assert_allclose(gain, [*(BARS["close"][2:] - BARS["close"][:-2]), np.nan, np.nan], atol=1e-9)
