"""Names and calls: a script's own functions, the built-in ones, indicators and fields."""

import ast
import inspect
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tapeline.core.errors import InvalidArguments, did_you_mean, quoted
from tapeline.indicators import INDICATORS, SOURCES, Indicator
from tapeline.language import habits, outputs  # noqa: F401  (outputs fills FUNCTIONS)
from tapeline.language.diagnostics import Mistake
from tapeline.language.functions import FUNCTIONS
from tapeline.language.graph import Node, node
from tapeline.language.inputs import FieldRef
from tapeline.language.machine import compile_each_bar
from tapeline.language.sessions import CLOCK_PARTS, ClockPart
from tapeline.language.steps import FieldColumn, IndicatorCall, Pick, Source
from tapeline.language.values import (
    UNKNOWN,
    Function,
    Record,
    Value,
    condition,
    constant,
    fixed,
    plain,
    series,
    text,
)

if TYPE_CHECKING:
    from tapeline.language.checker import Checker

_NAMES: dict[str, Node] = {
    **{name: node(Source(name)) for name in SOURCES},
    **{part: node(ClockPart(part)) for part in CLOCK_PARTS},
    "nan": UNKNOWN,
    "pi": constant(math.pi),
}
_SIGNATURES = {name: inspect.signature(function) for name, function in FUNCTIONS.items()}
_UNPACKED_ALIKE_EVERYWHERE = ("macd", "stoch")


def built_in(checker: "Checker", name: str) -> Value:
    """What a name stands for when the script has not assigned it."""
    if name in _NAMES:
        return _NAMES[name]
    if name in checker.catalogue.fields:
        return _field(checker, name, [])
    if name in FUNCTIONS:
        raise Mistake("bad_type", f"`{name}` is a function.", f"Write `{_usage(name)}`.")
    indicator = INDICATORS.get(name)
    if indicator is None:
        raise _unknown(checker, name)
    if any(param.type == "integer" for param in indicator.params):
        raise Mistake("bad_type", f"`{name}` is a function.", f"Write `{signature(indicator)}`.")
    return _indicator(checker, indicator, [], {})


def call(checker: "Checker", syntax: ast.Call, **implied: Value) -> Value:
    if not isinstance(syntax.func, ast.Name):
        raise _not_callable(checker, syntax.func)
    name = syntax.func.id
    own = checker.names.get(name)
    if not isinstance(own, Function):
        if name in checker.broken_names and name not in FUNCTIONS and name not in INDICATORS:
            checker.value(syntax.func)
        if not (name in FUNCTIONS or name in INDICATORS or name in checker.catalogue.fields):
            raise _not_callable(checker, syntax.func)
    args = [checker.value(each) for each in syntax.args]
    keywords = {each.arg or "": checker.value(each.value) for each in syntax.keywords}
    if "" in keywords or len(keywords) < len(syntax.keywords):
        raise Mistake("bad_argument", "An argument is repeated or unpacked.", "Name each once.")
    if isinstance(own, Function):
        return _own_function(checker, own, args, keywords)
    if name in FUNCTIONS:
        try:
            _SIGNATURES[name].bind(checker, syntax, *args, **implied | keywords)
        except TypeError as error:
            message = f"`{name}`: {str(error)[:120]}."
            raise Mistake("bad_argument", message, f"Write `{_usage(name)}`.") from None
        return FUNCTIONS[name](checker, syntax, *args, **implied | keywords)
    if name in INDICATORS:
        return _indicator(checker, INDICATORS[name], args, keywords)
    return _field(checker, name, [*args, *keywords.values()])


def define(checker: "Checker", syntax: ast.FunctionDef) -> Function:
    decorators = [ast.unparse(each) for each in syntax.decorator_list]
    if decorators not in ([], ["each_bar"]):
        raise Mistake("not_allowed", "There is one decorator.", "Write `@each_bar`.")
    spec = syntax.args
    names = [each.arg for each in spec.args]
    if spec.vararg or spec.kwarg or spec.kwonlyargs or spec.posonlyargs or _repeats(names):
        raise Mistake("not_allowed", "Parameters are plain, different names.", "Write `f(a, b=2)`.")
    if decorators and not names:
        message = "An `@each_bar` function first takes its own last result."
        raise Mistake("bad_argument", message, f"Write `def {syntax.name}(previous):`.")
    defaults = zip(reversed(names), map(checker.value, reversed(spec.defaults)), strict=False)
    return Function(syntax, dict(defaults), each_bar=bool(decorators))


def signature(indicator: Indicator) -> str:
    """How a script calls it, with its defaults."""
    inputs = [each.default or each.name for each in indicator.inputs]
    params = [f"{param.name}={param.default!r}" for param in indicator.params]
    return f"{indicator.name}({', '.join(inputs + params)})"


def _repeats(names: Sequence[str]) -> bool:
    return len(set(names)) < len(names)


def _own_function(
    checker: "Checker", function: Function, args: list[Value], keywords: dict[str, Value]
) -> Value:
    syntax = function.syntax
    names = [each.arg for each in syntax.args.args][function.each_bar :]
    usage = f"{syntax.name}({', '.join(names)})"
    given = function.defaults | _by_name(usage, names, args, keywords)
    if given.keys() != set(names):
        raise Mistake("bad_argument", f"Wrong arguments for `{syntax.name}`.", f"Write `{usage}`.")
    if function.each_bar:
        return compile_each_bar(checker, syntax, given)
    with checker.inside_function(given):
        return next(iter(checker.run(syntax.body)), None)


def _by_name(
    usage: str, names: Sequence[str], args: Sequence[Value], keywords: Mapping[str, Value]
) -> dict[str, Value]:
    if len(args) > len(names) or _repeats([*names[: len(args)], *keywords]):
        raise Mistake("bad_argument", "There are too many arguments.", f"Write `{usage}`.")
    return {**dict(zip(names, args, strict=False)), **keywords}


def _indicator(
    checker: "Checker", indicator: Indicator, args: list[Value], keywords: dict[str, Value]
) -> Record:
    usage = signature(indicator)
    # `rsi(14)` leaves its source to the default.
    from_number = args and (fixed(args[0]) is not None or isinstance(args[0], str))
    skips = from_number and all(each.default for each in indicator.inputs)
    names = [] if skips else [each.name for each in indicator.inputs]
    names += [param.name for param in indicator.params]
    given = _by_name(usage, names, args, keywords)
    sources = []
    for each in indicator.inputs:
        if each.name not in given and each.default is None:
            message = f"`{indicator.name}` needs `{each.name}`."
            raise Mistake("bad_argument", message, f"Write `{usage}`.")
        what = f"`{each.name}` of `{indicator.name}`"
        source = series(given.pop(each.name, _NAMES.get(each.default or "")), what)
        sources.append(condition(source, what) if each.is_condition else source)
    for path in indicator.fields:
        field, _, column = path.partition(".")
        sources.append(series(_field(checker, field, []).part(column)))
    try:
        setup = indicator.configure({name: plain(v, f"`{name}`") for name, v in given.items()})
    except Mistake as mistake:
        raise Mistake(mistake.code, mistake.message, f"Write `{usage}`.") from None
    except InvalidArguments as error:
        raise Mistake("bad_argument", error.message, f"Write `{usage}`.") from None
    step = IndicatorCall(indicator.name, tuple(setup.params.values()), setup)
    return _outputs_of(node(step, *sources), indicator, overlay=setup.drawing.overlay)


def _outputs_of(results: Node, indicator: Indicator, *, overlay: bool) -> Record:
    names = indicator.outputs + indicator.signals

    def get(name: str) -> Node | None:
        name = indicator.synonyms.get(name, name)
        if name not in names:
            return None
        return node(
            Pick(name), results, kind="condition" if name in indicator.signals else "number"
        )

    # No one line stands for a set of bands or levels.
    is_plain = not overlay or len(names) < 2 or indicator.main in ("value", indicator.name)
    order = indicator.outputs if indicator.name in _UNPACKED_ALIKE_EVERYWHERE else ()
    return Record(indicator.name, names, get, indicator.main if is_plain else None, order)


def _field(checker: "Checker", name: str, args: list[Value]) -> Record:
    shape = checker.catalogue.fields.get(name)
    if shape is None:
        raise Mistake("unknown_name", f"The field `{name}` is not served here.", "Leave it out.")
    usage = f'{name}("ID")' if shape.check_key else f"{name}.{shape.columns[0]}"
    if len(args) != bool(shape.check_key):
        raise Mistake("bad_argument", f"Wrong arguments for `{name}`.", f"Write `{usage}`.")
    key = None
    if shape.check_key:
        key = text(args[0], f"The argument of `{name}`").upper()
        if fix := shape.check_key(key):
            raise Mistake("bad_argument", f"`{name}` has no {quoted(key)}.", fix)
    return _columns(FieldRef(name, key), shape.columns, "")


def _columns(ref: FieldRef, columns: Sequence[str], prefix: str) -> Record:
    """Those that start with the prefix. A dot in a column's name reads like any other."""
    names = [each.removeprefix(prefix) for each in columns if each.startswith(prefix)]

    def get(name: str) -> Value:
        if name in names:
            return node(FieldColumn(ref, prefix + name))
        is_group = any(each.startswith(f"{name}.") for each in names)
        return _columns(ref, columns, f"{prefix}{name}.") if is_group else None

    mains = names if len(names) == 1 else {"value", ref.name} & set(names)
    return Record(f"{ref.name}.{prefix}".rstrip("."), names, get, min(mains, default=None))


def _usage(name: str) -> str:
    return (FUNCTIONS[name].__doc__ or "").partition("\n")[0]


def _not_callable(checker: "Checker", callee: ast.expr) -> Mistake:
    checker.value(callee)
    name = ast.unparse(callee)[:64]
    return Mistake("bad_type", f"`{name}` is not a function.", "Leave out the parentheses.")


def _unknown(checker: "Checker", name: str) -> Mistake:
    known = (*checker.names, *_NAMES, *FUNCTIONS, *INDICATORS, *checker.catalogue.fields)
    fix = (
        habits.NAMES.get(name)
        or did_you_mean(name, known)
        or "Assign it before this line, or find the function with list_indicators."
    )
    return Mistake("unknown_name", f"`{name[:64]}` is not known.", fix)
