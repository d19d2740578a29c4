"""A script's entries and exits, and a run's terms, as the simulator takes them."""

from collections.abc import Callable, Sequence

from tapeline.core.instrument import Instrument, Kind
from tapeline.core.series import Floats
from tapeline.language import Node, Script
from tapeline.research.runs.request import Terms
from tapeline.simulator import Costs, Rule, Signals, Simulation, Size
from tapeline.simulator.state import NEVER

USUAL_COSTS: dict[Kind, Costs] = {
    "spot": Costs(10, 2),
    "perpetual": Costs(5, 2),
    "stock": Costs(1, 2),
    "fund": Costs(1, 1),
    "index": Costs(1, 1),
    "future": Costs(1, 1),
    "fx": Costs(0.5, 0.5),
    "file": Costs(5, 2),
}
"""For each fill: a taker's fee at a large venue's lowest tier, and slippage on a liquid market."""
USUAL_LEVERAGE: dict[Kind, float] = {
    "spot": 3,
    "perpetual": 20,
    "stock": 2,
    "fund": 2,
    "index": 20,
    "future": 20,
    "fx": 30,
    "file": 10,
}
"""About what a retail margin account may hold, in times its equity."""
_LEVELS = ("stop", "target", "trail", "breakeven", "limit", "stop_entry")
_SIDES = {"long": 1.0, "short": -1.0}


class Strategy:
    def __init__(self, script: Script) -> None:
        levels: list[Node] = []

        def level(node: Node) -> int:
            levels.append(node)
            return len(levels) - 1

        self.rules = [
            Rule(
                _SIDES[entry.side],
                valid_bars=entry.valid_bars,
                max_bars=entry.max_bars or NEVER,
                flat_at_close=entry.flat_at_close,
                **{name: level(node) for name in _LEVELS if (node := getattr(entry, name))},
            )
            for entry in script.entries
        ]
        self.rules += [Rule(_SIDES[each.side], each.fraction) for each in script.exits]
        conditions = [each.when for each in script.entries] + [each.when for each in script.exits]
        self.nodes = (*conditions, *levels)

    def signals(self, values_of: Callable[[Sequence[Node]], Sequence[Floats]]) -> Signals:
        """`values_of` is `Loaded.values`, or anything else that evaluates nodes."""
        values = values_of(self.nodes)
        return Signals(values[: len(self.rules)], values[len(self.rules) :])


def costs_of(terms: Terms, instrument: Instrument) -> Costs:
    usual = USUAL_COSTS[instrument.kind]
    return Costs(
        usual.fee_bps if terms.fee_bps is None else terms.fee_bps,
        usual.slippage_bps if terms.slippage_bps is None else terms.slippage_bps,
    )


def size_of(terms: Terms, instruments: Sequence[Instrument]) -> Size:
    """Unless told otherwise, equal parts of the equity, within the strictest usual leverage."""
    share = terms.equity_pct or 100 / len(instruments)
    usual = min(USUAL_LEVERAGE[each.kind] for each in instruments)
    return Size(share, terms.risk_pct or 0.0, terms.max_leverage or max(usual, share / 100))


def new_simulation(terms: Terms, instruments: Sequence[Instrument]) -> Simulation:
    costs = [costs_of(terms, each) for each in instruments]
    return Simulation.start(terms.capital, size_of(terms, instruments), costs)
