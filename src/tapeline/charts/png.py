"""Paints a scene with matplotlib's Agg renderer, without the cost of a figure."""

import io
import struct
from functools import lru_cache
from typing import Any

import numpy as np
from isal import isal_zlib
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Bbox
from numpy.typing import NDArray
from PIL import Image

from tapeline.charts import lettering
from tapeline.charts.layer import Shape as MarkerShape
from tapeline.charts.scene import CORNERS, Area, Boxes, Markers, Rect, Scene, Stroke, Text
from tapeline.charts.theme import channels
from tapeline.core.series import Floats

Pixels = NDArray[np.uint8]
MOST_BYTES = 700_000
"""In base64, this is still under the megabyte that AI apps accept."""
_ONE_PIXEL_A_POINT = 72
_ROWS_AT_ONCE = 64
_MANY_POINTS = 1000


def to_png(scene: Scene) -> bytes:
    pixels = paint(scene)
    png = _encoded(pixels)
    return png if len(png) <= MOST_BYTES else _in_256_colors(pixels)


def paint(scene: Scene) -> Pixels:
    """Rows of RGBA pixels."""
    painter = _Painter(scene)
    for clip, shapes in scene.groups:
        painter.clip_to(clip)
        for shape in shapes:
            _DRAW[type(shape)](painter, shape)
    return painter.pixels


class _Painter:
    def __init__(self, scene: Scene) -> None:
        self._height = scene.height
        renderer: Any = RendererAgg
        self._agg = renderer(scene.width, scene.height, _ONE_PIXEL_A_POINT)
        self._from_top = Affine2D().scale(1, -1).translate(0, scene.height)
        self.pixels: Pixels = np.asarray(self._agg.buffer_rgba())
        self._words = self.pixels.view(np.uint32)[..., 0]
        self._words.fill(_word(scene.background))

    def clip_to(self, clip: Rect) -> None:
        self._clip = clip
        self._pen = self._agg.new_gc()
        corners = [[clip.left, self._height - clip.bottom], [clip.right, self._height - clip.top]]
        self._pen.set_clip_rectangle(Bbox(corners))
        self._pen.set_joinstyle("bevel")
        self._pen.set_snap(False)

    def boxes(self, shape: Boxes) -> None:
        edges = shape.edges.clip(self._clip[:2] * 2, self._clip[2:] * 2)
        if shape.opacity < 1:
            corners = edges[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
            self._fill(Path.make_compound_path_from_polys(corners), shape.color, shape.opacity)
            return
        words, word = self._words, _word(shape.color)
        for left, top, right, bottom in edges.tolist():
            words[top:bottom, left:right] = word

    def stroke(self, shape: Stroke) -> None:
        if shape.dashes and shape.width % 2 == 1 and len(shape.y) == 2 and shape.y[0] == shape.y[1]:
            self._rule(shape, *shape.dashes)
            return
        self._set_line(shape.color, shape.width)
        self._pen.set_dashes(0, shape.dashes)
        self._agg.draw_path(self._pen, _path(np.column_stack((shape.x, shape.y))), self._from_top)
        self._pen.set_dashes(0, None)

    def area(self, shape: Area) -> None:
        self._fill(_path(shape.outline()), shape.color, shape.opacity)

    def markers(self, shape: Markers) -> None:
        if not len(shape.x):
            return
        self._set_line(shape.rim or shape.color, 1 if shape.rim else 0)
        marker, size = _marker(shape.shape, shape.radius)
        # Agg rounds each place, and then centres the marker half a pixel further on.
        places = Path(np.column_stack((shape.x, shape.y)) - 0.5)
        self._agg.draw_markers(self._pen, marker, size, places, self._from_top, _rgba(shape.color))

    def text(self, shape: Text) -> None:
        image = _inked(shape.text, shape.size, shape.bold, shape.color)
        bottom = self._height - shape.middle - len(image) // 2
        self._agg.draw_image(self._pen, shape.left - lettering.OVERHANG, bottom, image)

    def _rule(self, shape: Stroke, dash: int, gap: int) -> None:
        """A level, dashed line on whole pixels, which Agg would outline dash by dash."""
        left, top, right, bottom = self._clip
        upper = round(shape.y[0] - shape.width / 2)
        rows = slice(max(upper, top), max(top, min(upper + int(shape.width), bottom)))
        start, end = max(left, round(shape.x[0])), min(right, round(shape.x[1]))
        for offset in range(dash):
            self._words[rows, start + offset : end : dash + gap] = _word(shape.color)

    def _fill(self, outline: Path, color: str, opacity: float) -> None:
        self._pen.set_linewidth(0)
        self._agg.draw_path(self._pen, outline, self._from_top, _rgba(color, opacity))

    def _set_line(self, color: str, width: float) -> None:
        self._pen.set_foreground(_rgba(color), isRGBA=True)
        self._pen.set_linewidth(width)


_DRAW: dict[type, Any] = {
    Boxes: _Painter.boxes,
    Stroke: _Painter.stroke,
    Area: _Painter.area,
    Markers: _Painter.markers,
    Text: _Painter.text,
}


def _path(points: Floats) -> Path:
    path = Path(points)
    # Merging the segments of a short line takes longer than drawing them.
    path.should_simplify &= len(points) > _MANY_POINTS
    return path


@lru_cache(maxsize=64)
def _marker(shape: MarkerShape, radius: float) -> tuple[Path, Affine2D]:
    corners = CORNERS.get(shape)
    outline = Path([*corners, corners[0]], closed=True) if corners else Path.unit_circle()
    return outline, Affine2D().scale(radius, -radius)


@lru_cache(maxsize=256)
def _rgba(color: str, opacity: float = 1) -> tuple[float, ...]:
    return (*(channel / 255 for channel in channels(color)), opacity)


@lru_cache(maxsize=256)
def _word(color: str) -> np.uint32:
    word: np.uint32 = np.frombuffer(channels(color) + b"\xff", np.uint32)[0]
    return word


@lru_cache(maxsize=512)
def _inked(text: str, size: int, bold: bool, color: str) -> Pixels:
    """Bottom row first, as Agg takes images."""
    ink = lettering.mask(text, size, bold)[::-1]
    image = np.full((*ink.shape, 1), _word(color)).view(np.uint8)
    image[..., 3] = ink
    return image


def _encoded(pixels: Pixels) -> bytes:
    """Flat colour packs well with no row filters, and Pillow spends most of its time on those."""
    height, width, _ = pixels.shape
    packer, packed = isal_zlib.compressobj(1), []
    # Each row begins with its filter's number. A few at a time stay in the processor's cache.
    rows = np.zeros((_ROWS_AT_ONCE, 1 + 4 * width), np.uint8)
    for top in range(0, height, _ROWS_AT_ONCE):
        strip = pixels[top : top + _ROWS_AT_ONCE].reshape(-1, 4 * width)
        rows[: len(strip), 1:] = strip
        packed.append(packer.compress(rows[: len(strip)].data))
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0),
        b"".join((b"IDAT", *packed, packer.flush())),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", isal_zlib.crc32(chunk))
        for chunk in chunks
    )


def _in_256_colors(pixels: Pixels) -> bytes:
    file = io.BytesIO()
    image = Image.fromarray(pixels).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
    image.save(file, "png", compress_level=1)
    return file.getvalue()
