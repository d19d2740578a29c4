"""What people write out of habit from Pine, pandas and Python, and what to write instead."""

import ast
import re

_LINES = [
    (r":=", "Write `=`. State that carries from bar to bar is an `@each_bar` function."),
    (r"^\s*//", "Comments start with `#`."),
    (r"&&|\bAND\b", "Write `and`."),
    (r"\|\||\bOR\b", "Write `or`."),
    (r"!(?!=)|\bNOT\b", "Write `not`."),
    (r"\?.*:", "Write `a if condition else b`."),
    (r"=>", "Write `>=` to compare, or `def name(x):` and `return` for a function."),
    (r"=<", "Write `<=`."),
    (r"<>", "Write `!=`."),
    (r"^\s*var(ip)?\s", "State that carries from bar to bar is an `@each_bar` function."),
    (r"^\s*(let|const|float|int|bool)\s+\w", "Names need no declaration: write `name = value`."),
    (r"\bcross(es|ed)?\s+(above|over|below|under)\b", "Write `crossover(a, b)` or `crossunder`."),
    (r"\d\s*%\s*($|[),]|and\b|or\b)", "Write a percentage as a number: 5% is `0.05`."),
    (r"[“”‘’]", 'Write straight quotes: "1d".'),
    (r"\(\s*\d+(m|h|d|w|mo)\b", 'A timeframe is text: `at("1d", close)`.'),
    (r"^\s*(and|or)\b|\b(and|or)\s*$", "Put a condition of several lines in parentheses."),
    (
        r"^\s*(if|for|while|else)\b[^:]*$",
        "A block starts with a colon, in an `@each_bar` function.",
    ),
    (r"[^=<>!]=[^=]", "To compare, write `==`."),
]

_STATE = "Write a function under `@each_bar`; its first argument is its own last result."
_ORDERS = "Write `enter_long(when)`, `enter_short(when)`, `exit_long(when)` or `exit_short(when)`."
_NO_PREFIX = "Leave out the prefix: `ema(close, 20)`, `abs(x)`."
_NO_TABLE = "Series are plain names: `close`, `volume`."
NAMES = {
    **dict.fromkeys(("ta", "talib", "math", "np", "numpy", "pd"), _NO_PREFIX),
    **dict.fromkeys(("df", "data", "bars", "dataframe", "self"), _NO_TABLE),
    **dict.fromkeys(("request", "security"), 'Write `at("1d", x)` or `of("ETHUSDT", x)`.'),
    **dict.fromkeys(("strategy", "buy", "sell"), _ORDERS),
    **dict.fromkeys(("alert", "alertcondition", "plotshape"), 'Write `event("name", when)`.'),
    "indicator": "A script needs no header: delete this line.",
    "true": "Write `True`.",
    "false": "Write `False`.",
    "na": "Write `nan` for an unknown value, and `isnan(x)` to test for one.",
    "price": "Write `close`.",
    "print": "Write `plot(x)`.",
    "hline": "Write `plot(70)`.",
    "shift": "Write `x[1]` for the bar before.",
    "iff": "Write `a if condition else b`.",
    "dayofweek": "Write `weekday`: Monday is 0.",
    "dayofmonth": "Write `day`.",
    "bar_index": "Count from something that happened: `bars_since(condition)`.",
    "barstate": "Scripts see closed bars; delete this.",
    "previous": _STATE,
    "range": "Loops belong in an `@each_bar` function.",
    "mean": "Write `sma(x, 20)`.",
    "all": "For each of the last 5 bars, write `sum(condition, 5) == 5`.",
    "any": "For any of the last 5 bars, write `sum(condition, 5) > 0`.",
}

METHODS = {
    "shift": "Write `x[1]` for the bar before. No script can read a later bar.",
    "rolling": "Write `sma(x, 20)`, `highest(x, 20)`, `lowest(x, 20)` or `stdev(x, 20)`.",
    "ewm": "Write `ema(x, 20)`.",
    "diff": "Write `change(x)`.",
    "pct_change": "Write `x / x[1] - 1`.",
    "fillna": "Write `nz(x, 0)`.",
    "isna": "Write `isnan(x)`.",
    "abs": "Write `abs(x)`.",
    "between": "Write `30 < x < 70`.",
    "iloc": "`x` is the current bar and `x[1]` the one before.",
}

_BLOCK = (
    "Pass the condition itself: `enter_long(condition)`, `a if condition else b`. "
    "Blocks and loops belong in an `@each_bar` function."
)
SYNTAX: dict[type[ast.AST], tuple[str, str]] = {
    ast.BitAnd: ("`&`", "Write `and`."),
    ast.BitOr: ("`|`", "Write `or`."),
    ast.Invert: ("`~`", "Write `not`."),
    ast.BitXor: ("`^`", "Write `**` for a power."),
    ast.Is: ("`is`", "Write `==`, or `isnan(x)`."),
    ast.IsNot: ("`is not`", "Write `!=`, or `not isnan(x)`."),
    ast.NamedExpr: ("`:=`", "Write `name = value` on a line of its own."),
    ast.Import: ("`import`", "Delete it: every function is built in."),
    ast.ImportFrom: ("`import`", "Delete it: every function is built in."),
    ast.Lambda: ("`lambda`", "Write `def name(x):` and `return`."),
    ast.Slice: ("A slice", "Write `x[3]` for three bars ago, or `highest(x, 20)` for a window."),
    ast.ListComp: ("A comprehension", NAMES["all"]),
    ast.GeneratorExp: ("A comprehension", NAMES["all"]),
    ast.JoinedStr: ("An f-string", 'Pass values as a payload: `event("name", when, price=close)`.'),
    ast.Global: ("`global`", _STATE),
    ast.Nonlocal: ("`nonlocal`", _STATE),
    ast.If: ("An `if` block here", _BLOCK),
    ast.For: ("A loop here", _BLOCK),
    ast.While: ("A loop here", _BLOCK),
    ast.Return: ("`return` here", "Write the expression alone."),
}


def fix_for_line(line: str) -> str:
    """What to try on a line that is not Python."""
    code = line.partition("#")[0]
    fixes = (fix for pattern, fix in _LINES if re.search(pattern, code))
    return next(fixes, "Scripts use Python's syntax: check brackets, commas and indentation.")
