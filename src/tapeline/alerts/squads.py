"""Many scripts' events on one market's newest bars, with each shared indicator computed once."""

from functools import reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from tapeline.alerts.rules import Arm, Signal
from tapeline.core.errors import TapelineError
from tapeline.core.table import rounded
from tapeline.language import Inputs, Latest, Needs, Node, Script, evaluate
from tapeline.language.script import Event

SQUAD = 250
"""Scripts that are planned together, so that a new alert re-plans only so many."""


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

    def __init__(self, scripts: dict[Arm, Script]) -> None:
        self.scripts = scripts
        self.needs: Needs = reduce(or_, (script.needs for script in scripts.values()))
        self._events: list[tuple[Arm, str, Event]] = [
            (arm, name, script.events[name])
            for arm, script in scripts.items()
            for name in signal_of(arm).events
        ]
        self._newest = Latest(event.fires for _, _, event in self._events)

    def judge(self, inputs: Inputs, rows: int) -> Verdict:
        """On the newest `rows` bars. Call it off the event loop."""
        try:
            return Verdict(self._hits(inputs, rows), {})
        except TapelineError as error:
            if len(self.scripts) == 1:
                return Verdict([], dict.fromkeys(self.scripts, error.message))
        # Together they are over a limit that is meant for one script.
        verdict = Verdict([], {})
        for arm, script in self.scripts.items():
            alone = Squad({arm: script}).judge(inputs, rows)
            verdict.hits.extend(alone.hits)
            verdict.problems.update(alone.problems)
        return verdict

    def _hits(self, inputs: Inputs, rows: int) -> list[Hit]:
        latest = self._newest if rows == 1 else Latest(self._newest.roots, rows)
        hits = []
        for index, row in np.argwhere(latest.run([inputs])[:, 0] == 1).tolist():
            arm, name, event = self._events[index]
            columns = evaluate(event.payload.values(), inputs) if event.payload else []
            values = (rounded(column[row - rows]) for column in columns)
            payload = dict(zip(event.payload, values, strict=True))
            hits.append(Hit(row, arm, name, event.fires, {"payload": payload} if payload else {}))
        return hits


def signal_of(arm: Arm) -> Signal:
    assert isinstance(arm.rule.condition, Signal)
    return arm.rule.condition
