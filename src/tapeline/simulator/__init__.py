"""Trading on bars, with no I/O: one set of fill rules under backtests and paper trading.

    simulation = Simulation.start(100_000, Size(), [Costs(fee_bps=10)])
    trades, equity = simulation.advance(Tape.of([Market(bars)]), rules, [Signals(when, levels)])

Feeding the bars in any number of pieces gives the same trades. `fills` has the rules for one order.
"""

from tapeline.simulator.simulation import Costs, Fill, Simulation, Size, Trades, Trials
from tapeline.simulator.state import REASONS, Rule
from tapeline.simulator.tape import Market, Signals, Tape

__all__ = [
    "REASONS",
    "Costs",
    "Fill",
    "Market",
    "Rule",
    "Signals",
    "Simulation",
    "Size",
    "Tape",
    "Trades",
    "Trials",
]
