"""Results as the sections of docs/speed.md."""

import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).parents[1] / "docs" / "speed.md"


class Row(NamedTuple):
    """One job. Less is better: the ratio is `theirs / ours`."""

    job: str
    ours: float
    unit: str = "s"
    """Seconds are shown in a unit that suits them; others, like `MB`, as they are."""
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    """The least ratio wanted. "At most 1.2 times theirs" is `1 / 1.2`."""

    @property
    def heads(self) -> tuple[str, ...]:
        return "Job", "tapeline", "Compared with", "Its figure", "Ratio", "Target"

    def line(self) -> str:
        cells = [self.job, _figure(self.ours, self.unit), self.peer, "", "", ""]
        if self.theirs is not None:
            ratio = self.theirs / self.ours
            cells[3:5] = _figure(self.theirs, self.unit), f"{digits(ratio)}x"
            if self.target:
                cells[5] = f"{digits(self.target)}x" + (
                    "" if ratio >= self.target else ", **missed**"
                )
        return _line(cells)


class Cells(NamedTuple):
    """A row of a table with columns of its own."""

    by_head: dict[str, str]

    @property
    def heads(self) -> tuple[str, ...]:
        return tuple(self.by_head)

    def line(self) -> str:
        return _line(self.by_head.values())


def section(area: str, method: str, rows: Iterable[Row | Cells]) -> str:
    tables = (
        "\n".join([_line(heads), "|---" * len(heads) + "|", *(row.line() for row in alike)])
        for heads, alike in groupby(rows, lambda row: row.heads)
    )
    return "\n\n".join([f"## {area}", method.strip(), *tables]) + "\n"


def write_section(area: str, text: str) -> None:
    introduction, *sections = re.split(r"(?m)^(?=## )", PAGE.read_text("utf-8"))
    kept = [each for each in sections if not each.startswith(f"## {area}\n")]
    parts = [introduction, *sorted([*kept, text])]
    PAGE.write_text("\n\n".join(part.strip() for part in parts) + "\n", "utf-8")


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _figure(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = (value * 1e6, "µs") if value < 1e-3 else (value * 1e3, "ms")
    return f"{digits(value)} {unit}"


def digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
