"""Plain shapes in pixels, from the top left. A shape's `role` says what it stands for."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tapeline.charts.layer import Shape as MarkerShape
from tapeline.core.series import Floats


class Rect(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int


class Boxes(NamedTuple):
    role: str
    edges: NDArray[np.int64]
    """A row of left, top, right and bottom for each. The last two are just outside it."""
    color: str
    opacity: float = 1


class Stroke(NamedTuple):
    """A line, broken where a coordinate is NaN."""

    role: str
    x: Floats
    y: Floats
    color: str
    width: float
    dashed: bool = False

    @property
    def dashes(self) -> list[int] | None:
        """The length of each dash and of each gap."""
        return [round(5 * self.width), round(4 * self.width)] if self.dashed else None


class Area(NamedTuple):
    """What lies between two lines that have no NaN."""

    role: str
    x: Floats
    y1: Floats
    y2: Floats
    color: str
    opacity: float

    def outline(self) -> Floats:
        x, y = np.concatenate((self.x, self.x[::-1])), np.concatenate((self.y1, self.y2[::-1]))
        return np.column_stack((x, y))


class Markers(NamedTuple):
    role: str
    x: Floats
    y: Floats
    shape: MarkerShape
    radius: float
    color: str
    rim: str | None = None


class Text(NamedTuple):
    role: str
    left: int
    middle: int
    text: str
    size: int
    color: str
    bold: bool = False


Shape = Boxes | Stroke | Area | Markers | Text

CORNERS: dict[MarkerShape, tuple[tuple[float, float], ...]] = {
    "up": ((0, -1.1), (1.1, 0.9), (-1.1, 0.9)),
    "down": ((0, 1.1), (1.1, -0.9), (-1.1, -0.9)),
    "diamond": ((0, -1.25), (1.25, 0), (0, 1.25), (-1.25, 0)),
    "square": ((-0.85, -0.85), (0.85, -0.85), (0.85, 0.85), (-0.85, 0.85)),
}
"""Of each marker but the circle, in radii from its centre."""


class Group(NamedTuple):
    clip: Rect
    shapes: list[Shape]


@dataclass(slots=True)
class Scene:
    width: int
    height: int
    background: str
    groups: list[Group] = field(default_factory=list)
    """Painted in order."""

    def group(self, clip: Rect | None = None) -> list[Shape]:
        """A new list of shapes, over those so far."""
        self.groups.append(Group(clip or Rect(0, 0, self.width, self.height), []))
        return self.groups[-1].shapes


def boxes(
    role: str,
    edges: tuple[ArrayLike, ArrayLike, ArrayLike, ArrayLike],
    color: str,
    opacity: float = 1,
) -> Boxes:
    """On whole pixels and at least one high; those with an unknown edge are left out."""
    table = np.empty((np.broadcast(*edges).size, 4))
    for column, edge in enumerate(edges):
        table[:, column] = edge
    whole = np.rint(table[np.isfinite(table).all(axis=1)]).astype(np.int64)
    whole[:, 3] = np.maximum(whole[:, 3], whole[:, 1] + 1)
    return Boxes(role, whole, color, opacity)
