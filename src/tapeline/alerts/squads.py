"""Many scripts' events on one market's newest bars, with each shared indicator computed once."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from tapeline.alerts.rules import Arm, Signal
from tapeline.core.errors import TapelineError
from tapeline.core.table import rounded
from tapeline.language import Inputs, Needs, Node, Script, evaluate
from tapeline.language.script import Event
from tapeline.language.stacked import Stacked


class Hit(NamedTuple):
    row: int
    """Among the newest `rows`."""
    arm: Arm
    event: str
    fires: Node
    more: dict[str, Any]
    """What its firing says besides."""


class Verdict(NamedTuple):
    hits: list[Hit]
    problems: dict[Arm, str]


class Squad:
    """Never changed once made, so a thread can run it while the loop makes the next."""

    def __init__(self, scripts: Mapping[Arm, Script]) -> None:
        self.scripts = scripts
        self.needs: Needs = reduce(or_, (script.needs for script in scripts.values()))
        self._events: list[tuple[Arm, str, Event]] = [
            (arm, name, script.signals[name])
            for arm, script in scripts.items()
            for name in signal_of(arm).events
        ]
        self._stacked = Stacked(event.fires for _, _, event in self._events)

    def judge(self, inputs: Inputs, rows: int) -> Verdict:
        """On the newest `rows` bars. Call it off the event loop."""
        try:
            return Verdict(self._hits(inputs, rows), {})
        except TapelineError as error:
            if len(self.scripts) == 1:
                return Verdict([], dict.fromkeys(self.scripts, error.message))
        # One is at fault, or together they are over a limit that is meant for one.
        pairs = list(self.scripts.items())
        first, second = (
            Squad(dict(half)).judge(inputs, rows) for half in (pairs[::2], pairs[1::2])
        )
        return Verdict(first.hits + second.hits, first.problems | second.problems)

    def _hits(self, inputs: Inputs, rows: int) -> list[Hit]:
        hits = []
        for index, row in np.argwhere(self._stacked.run(inputs, rows) == 1).tolist():
            arm, name, event = self._events[index]
            more = {}
            if event.payload:
                columns = evaluate(event.payload.values(), inputs)
                values = (rounded(column[row - rows]) for column in columns)
                more["payload"] = dict(zip(event.payload, values, strict=True))
            hits.append(Hit(row, arm, name, event.fires, more))
        return hits


def regrouped(squads: Sequence[Squad], new: Mapping[Arm, Script]) -> list[Squad]:
    """With the new scripts in and the dropped ones out. Call it off the event loop.

    Each squad is over twice the size of the next, so there are few, and a new alert seldom has the
    big one planned again. A script that fails is kept by itself.
    """
    kept, loose = [], dict(new)
    for squad in sorted(squads, key=lambda each: len(each.scripts)):
        left = {arm: script for arm, script in squad.scripts.items() if not arm.is_dropped}
        is_thin = 2 * len(left) <= len(squad.scripts) or len(left) <= 2 * len(loose)
        if is_thin or any(arm.problem for arm in left):
            loose = left | loose
        else:
            kept.append(squad)
    alone = [{arm: loose.pop(arm)} for arm in list(loose) if arm.problem]
    return [*kept, *(Squad(scripts) for scripts in (loose, *alone) if scripts)]


def signal_of(arm: Arm) -> Signal:
    assert isinstance(arm.rule.condition, Signal)
    return arm.rule.condition
