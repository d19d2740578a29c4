"""Scenes as images, painted off the event loop."""

from collections.abc import Callable

from tapeline.charts.scene import Scene
from tapeline.charts.svg import to_svg
from tapeline.core.compute import Compute
from tapeline.core.parts import Parts
from tapeline.operations.registry import Picture


async def picture(parts: Parts, scene: Callable[[], Scene], *, as_svg: bool = False) -> Picture:
    def paint() -> Picture:
        if as_svg:
            return Picture(to_svg(scene()), "image/svg+xml")
        from tapeline.charts.png import to_png

        return Picture(to_png(scene()), "image/png")

    return await parts[Compute].run(paint)
