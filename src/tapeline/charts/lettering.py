"""Text in matplotlib's DejaVu Sans. Each glyph is drawn once, since that is most of the cost."""

import threading
import unicodedata
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

OVERHANG = 3
"""Pixels on each side of a mask, for letters that reach beyond their own width."""
_LONGEST = 1000
_font_lock = threading.Lock()


class _Glyph(NamedTuple):
    mask: NDArray[np.uint8]
    advance: int


@lru_cache(maxsize=4096)
def width(text: str, size: int, bold: bool = False) -> int:
    return sum(_glyph(char, size, bold).advance for char in text)


def fitted(text: str, room: float, size: int, bold: bool = False) -> str:
    """On one line, and cut with an ellipsis if it is wider than the room."""
    text = text[:_LONGEST]
    if not text.isprintable():
        text = "".join(char if char.isprintable() else " " for char in text)
    if width(text, size, bold) <= room:
        return text
    widths = np.cumsum([_glyph(char, size, bold).advance for char in text])
    return text[: widths.searchsorted(room - width("…", size, bold), side="right")] + "…"


def baseline(size: int) -> int:
    """Below the middle of a line, which is that of its digits."""
    return round(0.36 * size)


def mask(text: str, size: int, bold: bool) -> NDArray[np.uint8]:
    """How much of each pixel is inked. The line's middle is that of the mask."""
    # Column by column in memory, so that each glyph is one run of bytes.
    ink = np.zeros((_height(size), width(text, size, bold) + 2 * OVERHANG), np.uint8, "F")
    left = 0
    for char in text:
        glyph = _glyph(char, size, bold)
        cell = ink[:, left : left + glyph.mask.shape[1]]
        np.maximum(cell, glyph.mask, out=cell)
        left += glyph.advance
    return ink


def _height(size: int) -> int:
    return 2 * round(0.7 * size)


@lru_cache(maxsize=8192)
def _glyph(char: str, size: int, bold: bool) -> _Glyph:
    from PIL import Image, ImageDraw

    with _font_lock:
        font, drawn = _font(size, bold), char if char.isascii() else _spelling(char, bold)
        # An SVG keeps the letter itself, and needs the room for it.
        is_wide = unicodedata.east_asian_width(char) in "WF"
        advance = max(round(font.getlength(drawn)), size * is_wide)
        image = Image.new("L", (advance + 2 * OVERHANG, _height(size)))
        origin = OVERHANG, _height(size) // 2 + baseline(size)
        ImageDraw.Draw(image).text(origin, drawn, 255, font, anchor="ls")
    return _Glyph(np.asfortranarray(image), advance)


def _spelling(char: str, bold: bool) -> str:
    """In Latin letters if the font lacks it, or if it runs from the right and would be reversed."""
    if ord(char) in _code_points(bold) and unicodedata.bidirectional(char) not in ("R", "AL"):
        return char
    from anyascii import anyascii

    return anyascii(char)


@cache
def _code_points(bold: bool) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    return frozenset(FT2Font(_font_file(bold)).get_charmap())


@cache
def _font(size: int, bold: bool) -> Any:
    from PIL import ImageFont

    return ImageFont.truetype(_font_file(bold), size, layout_engine=ImageFont.Layout.BASIC)


def _font_file(bold: bool) -> str:
    import matplotlib

    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return str(Path(matplotlib.get_data_path(), "fonts", "ttf", name))
