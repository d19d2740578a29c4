"""Lines of coloured words, wrapped to a width."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tapeline.charts import lettering
from tapeline.charts.scene import Shape, Text, boxes
from tapeline.charts.theme import Theme

LINE_HEIGHT = 1.5
"""In font sizes."""


class Word(NamedTuple):
    text: str
    color: str = "text"
    bold: bool = False
    is_badge: bool = False
    """On a box of its colour."""


Entry = Sequence[Word]
"""Kept on one line if it fits on one."""


class Legend(NamedTuple):
    lines: list[list[tuple[int, Word]]]
    size: int

    @staticmethod
    def wrapped(entries: Sequence[Entry], room: int, size: int, most_lines: int) -> "Legend":
        """Entries past `most_lines` are counted, unless it is the first."""
        lines = _wrap(entries, room, size)
        for kept in range(len(entries) - 1, 0, -1):
            if len(lines) <= most_lines:
                break
            more = Word(f"+{len(entries) - kept} more", "neutral")
            lines = _wrap([*entries[:kept], [more]], room, size)
        return Legend(lines, size)

    @property
    def height(self) -> int:
        return round(len(self.lines) * LINE_HEIGHT * self.size)

    def shapes(self, role: str, left: int, top: int, theme: Theme) -> Iterator[Shape]:
        size = self.size
        for index, line in enumerate(self.lines):
            middle = top + round((index + 0.5) * LINE_HEIGHT * size)
            for offset, word in line:
                x, color = left + offset, theme(word.color)
                if word.is_badge:
                    reach = 0.65 * size
                    edges = x, middle - reach, x + _width(word, size), middle + reach
                    yield boxes("badge", edges, color)
                    x, color = x + size // 2, theme("background")
                yield Text(role, x, middle, word.text, size, color, word.bold)


def _width(word: Word, size: int) -> int:
    return lettering.width(word.text, size, word.bold) + size * word.is_badge


def _wrap(entries: Sequence[Entry], room: int, size: int) -> list[list[tuple[int, Word]]]:
    lines: list[list[tuple[int, Word]]] = []
    gap, x = round(0.7 * size), room + 1
    for entry in entries:
        words = [Word(lettering.fitted(w.text, room - size, size, w.bold), *w[1:]) for w in entry]
        widths = [_width(word, size) for word in words]
        whole = sum(widths) + gap * (len(words) - 1)
        if x + whole > room >= whole:
            x = room + 1
        for word, width in zip(words, widths, strict=True):
            if x + width > room:
                lines.append([])
                x = 0
            lines[-1].append((x, word))
            x += width + gap
        x += size
    return lines
