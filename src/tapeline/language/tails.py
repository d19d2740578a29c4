"""The last rows of bars' own series, and of indicators straight on them, for many markets.

Each indicator reads just the rows that its memory reaches, so a value costs the same, and is the
same, whatever else was loaded.
"""

from collections.abc import Sequence

import numpy as np

from tapeline.core.series import Flags, Floats, Series
from tapeline.indicators import Frame
from tapeline.language.graph import Node
from tapeline.language.inputs import Budget, Inputs
from tapeline.language.steps import IndicatorCall, Pick, Source

_EXACT_WINDOWS = ("sma", "sum", "highest", "lowest", "change", "pct_change")
"""No trace of an earlier row stays in their sums, so markets can be laid end to end."""


def is_plain(node: Node) -> bool:
    if not isinstance(node.step, Pick):
        return isinstance(node.step, Source)
    call = node.args[0]
    if not isinstance(call.step, IndicatorCall) or call.step.setup.indicator.timed:
        return False
    memory = call.step.memory
    is_bounded = not memory.unbounded and not memory.span_ms
    return is_bounded and all(isinstance(arg.step, Source) for arg in call.args)


def plain_tails(
    nodes: Sequence[Node], markets: Sequence[Inputs], span: int, budget: Budget
) -> tuple[list[Floats], Flags]:
    """For each node, `span` rows of each market; and the markets with no gap in what was read.

    The values of the others are left unknown.
    """
    calls: dict[Node, list[Node]] = {}
    depths: dict[str, int] = {}
    for node in nodes:
        if node.args:
            calls.setdefault(node.args[0], []).append(node)
        reader = node.args[0] if node.args else node
        for name in sources_of(reader):
            depths[name] = max(depths.get(name, 0), reader.step.memory.settled + span)
    is_whole = np.array([len(each.bars.time) for each in markets]) >= max(
        depths.values(), default=span
    )
    whole = [each for each, has_all in zip(markets, is_whole.tolist(), strict=True) if has_all]
    results = {node: np.full((len(markets), span), np.nan) for node in nodes}
    if not whole:
        return list(results.values()), is_whole
    tables = {name: _table(whole, name, depth) for name, depth in depths.items()}
    known = np.ones(len(whole), np.bool_)
    for table in tables.values():
        known &= np.isfinite(table).all(axis=1)
    if not known.all():
        is_whole[is_whole.copy()] = known
        tables = {name: table[known] for name, table in tables.items()}
    for node in nodes:
        if isinstance(node.step, Source):
            results[node][is_whole] = tables[node.step.name][:, -span:]
    for call, picks in calls.items() if known.any() else ():
        outputs = _outputs(call, tables, span, whole[0])
        for pick in picks:
            assert isinstance(pick.step, Pick)
            results[pick][is_whole] = outputs[str(pick.step.name)]
        budget.check_time()
    return list(results.values()), is_whole


def sources_of(node: Node) -> list[str]:
    if isinstance(node.step, IndicatorCall):
        given = [name for arg in node.args for name in sources_of(arg)]
        return [*given, *node.step.setup.indicator.columns]
    assert isinstance(node.step, Source)
    return [node.step.name]


def _table(markets: Sequence[Inputs], source: str, depth: int) -> Floats:
    def last_rows(inputs: Inputs) -> Floats:
        return Frame(inputs.bars.last(depth), inputs.interval).source(source)

    held = [each.bars.columns.get(source) for each in markets]
    rows = [last_rows(m) if c is None else c[-depth:] for m, c in zip(markets, held, strict=True)]
    return np.concatenate(rows).reshape(len(markets), depth)


def _outputs(call: Node, tables: dict[str, Floats], span: int, like: Inputs) -> dict[str, Floats]:
    assert isinstance(call.step, IndicatorCall)
    setup, depth = call.step.setup, call.step.memory.settled + span
    series = [tables[name][:, -depth:] for name in sources_of(call)]
    if call.step.name not in _EXACT_WINDOWS:
        return setup.last_of_each(span, *series)
    times = np.empty(series[0].size, np.int64)
    joined = setup.compute(Frame(Series(times, times, {}), like.interval), *map(np.ravel, series))
    return {name: values.reshape(-1, depth)[:, -span:] for name, values in joined.items()}
