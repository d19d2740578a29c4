"""Colours by role. Up and down differ in blue as well as in red, so that all readers can tell."""

from collections.abc import Mapping
from typing import NamedTuple

CYCLE = ("gold", "blue", "pink", "text", "purple", "orange", "light_blue", "neutral")
"""For lines that name no colour."""


class Theme(NamedTuple):
    roles: Mapping[str, str]

    def __call__(self, color: str) -> str:
        """A role's `#rrggbb`; a colour that is one already stays."""
        return self.roles.get(color, color)

    def faded(self, color: str, strength: float) -> str:
        """The colour as it looks at this opacity on the background."""
        pairs = zip(channels(self(color)), channels(self("background")), strict=True)
        return "#" + bytes(round(back + strength * (front - back)) for front, back in pairs).hex()


def channels(color: str) -> bytes:
    return bytes.fromhex(color[1:])


THEMES = {
    "dark": Theme(
        {
            "background": "#11151e",
            "grid": "#1d2330",
            "border": "#363e50",
            "text": "#e4e8f0",
            "neutral": "#939cb0",
            "up": "#22c3b2",
            "down": "#f4603e",
            "gold": "#f7d038",
            "blue": "#4688f7",
            "light_blue": "#9fd8ff",
            "purple": "#a97df2",
            "pink": "#e978ab",
            "orange": "#ff9f3a",
        }
    ),
    "light": Theme(
        {
            "background": "#ffffff",
            "grid": "#eef0f4",
            "border": "#c4cad6",
            "text": "#171b26",
            "neutral": "#667085",
            "up": "#00858a",
            "down": "#d53e12",
            "gold": "#b38600",
            "blue": "#1c4fd6",
            "light_blue": "#3d97d9",
            "purple": "#7d3cc8",
            "pink": "#cc4a90",
            "orange": "#d96c00",
        }
    ),
}
