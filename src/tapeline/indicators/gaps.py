"""The one rule for missing values.

A row with an unknown or infinite input has unknown outputs. A finite window stays unknown until
that row has left it. Anything with a longer memory steps over the row and carries on.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tapeline.core.series import Flags, Floats

Rows = slice | Flags
ALL = slice(None)


def known_rows(inputs: Sequence[Floats]) -> Rows:
    """Where every input is known: a slice if only the first rows are not, as after a warm-up."""
    known = np.isfinite(inputs[0])
    for values in inputs[1:]:
        known &= np.isfinite(values)
    missing = len(known) - np.count_nonzero(known)
    if not missing:
        return ALL
    return slice(missing, None) if known.argmax() == missing else known


def spread(values: Floats, rows: Rows, length: int, reach: int) -> Floats:
    """Results for `rows`, back in their places; unknown for `reach` rows after a gap."""
    if rows is ALL:
        return values
    result = np.full(length, np.nan)
    result[rows] = values
    if reach and not isinstance(rows, slice):
        index = np.arange(length)
        last_gap = np.maximum.accumulate(np.where(rows, -reach - 1, index))
        result[index - last_gap <= reach] = np.nan
    return result


def around_gaps(
    function: Callable[[Floats, int], Floats], values: Floats, period: int, reach: int = 0
) -> Floats:
    """The rule, for a step inside an indicator, whose input may be undefined in places."""
    rows = known_rows((values,))
    return spread(function(values[rows], period), rows, len(values), reach)
