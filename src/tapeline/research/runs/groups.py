"""The groups of a study: by a condition, by each of a few values, or by thirds of a number."""

from collections.abc import Mapping
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from tapeline.core.errors import TapelineError
from tapeline.core.series import Flags, Floats
from tapeline.language import Node

MOST_GROUPS = 64
_MOST_VALUES = 24
_THIRDS = ("low", "middle", "high")


class Grouping(NamedTuple):
    by: Mapping[str, Node]
    cuts: Mapping[str, list[float]]
    """For each number that is cut in thirds, where the second and the third begin."""

    @staticmethod
    def fitted(by: Mapping[str, Node], values: Mapping[str, Floats], events: Flags) -> "Grouping":
        cuts = {}
        for name, grid in values.items():
            if len(np.unique(grid[np.isfinite(grid)])) > _MOST_VALUES:
                known = grid[events & np.isfinite(grid)]
                cuts[name] = np.quantile(known, [1 / 3, 2 / 3]).tolist() if len(known) else [0, 0]
        return Grouping(by, cuts)

    def group_at(self, values: Mapping[str, float]) -> dict[str, Any] | None:
        if not all(map(isfinite, values.values())):
            return None
        return {name: self._label(name, float(self._code(name, v))) for name, v in values.items()}

    def split(
        self, values: Mapping[str, Floats], events: Flags
    ) -> list[tuple[dict[str, Any], Flags]]:
        """Each group that has events, and those events."""
        if not values:
            return []
        events = np.logical_and.reduce([events, *map(np.isfinite, values.values())])
        codes = np.array([self._code(name, grid[events]) for name, grid in values.items()]).T
        found, members = np.unique(codes, axis=0, return_inverse=True)
        if len(found) > MOST_GROUPS:
            raise TapelineError(
                "too_large",
                f"`by` makes {len(found)} groups, and a study may have {MOST_GROUPS}. Group by "
                "fewer things, or by conditions.",
                limit=MOST_GROUPS,
            )
        groups = []
        for number, row in enumerate(found.tolist()):
            mask = np.zeros_like(events)
            mask[events] = members.ravel() == number
            labels = {name: self._label(name, code) for name, code in zip(values, row, strict=True)}
            groups.append((labels, mask))
        return groups

    def _code(self, name: str, values: Any) -> Any:
        return np.searchsorted(self.cuts[name], values, "right") if name in self.cuts else values

    def _label(self, name: str, code: float) -> Any:
        if name in self.cuts:
            return _THIRDS[int(code)]
        if self.by[name].kind == "condition":
            return code == 1
        return int(code) if code == int(code) else float(f"{code:.6g}")
