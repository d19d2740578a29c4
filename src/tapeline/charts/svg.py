"""Writes a scene as SVG."""

from collections.abc import Iterable
from math import isnan
from xml.etree.ElementTree import Element, SubElement, tostring

from tapeline.charts import lettering
from tapeline.charts.scene import CORNERS, Area, Boxes, Markers, Scene, Shape, Stroke, Text


def to_svg(scene: Scene) -> bytes:
    size = {"width": str(scene.width), "height": str(scene.height)}
    root = Element("svg", size, xmlns="http://www.w3.org/2000/svg")
    root.set("viewBox", f"0 0 {scene.width} {scene.height}")
    root.set("font-family", "DejaVu Sans, Verdana, sans-serif")
    SubElement(root, "rect", size, fill=scene.background)
    for (left, top, right, bottom), shapes in scene.groups:
        # A nested viewport clips without an id, which two charts in one page would share.
        box = {"x": left, "y": top, "width": right - left, "height": bottom - top}
        group = SubElement(root, "svg", _text_values(box), viewBox=" ".join(map(str, box.values())))
        group.extend(map(_element, shapes))
    return tostring(root, encoding="unicode").encode()


def _element(shape: Shape) -> Element:
    looks: dict[str, object] = {"fill": shape.color}
    match shape:
        case Text():
            looks |= {"x": shape.left, "y": shape.middle + lettering.baseline(shape.size)}
            looks |= {"font-size": shape.size, "font-weight": "bold" if shape.bold else "normal"}
            # So that the layout holds in whichever font the viewer has.
            looks["textLength"] = lettering.width(shape.text, shape.size, shape.bold)
            element = Element("text", _text_values(looks))
            element.text = shape.text
            return element
        case Boxes():
            looks["d"] = "".join(f"M{a} {b}H{c}V{d}H{a}z" for a, b, c, d in shape.edges.tolist())
            looks["fill-opacity"] = shape.opacity
        case Area():
            looks |= {"d": _path(shape.outline().tolist()), "fill-opacity": shape.opacity}
        case Stroke():
            looks = {"d": _path(zip(shape.x.tolist(), shape.y.tolist(), strict=True))}
            looks |= {"fill": "none", "stroke": shape.color, "stroke-width": f"{shape.width:.2f}"}
            looks["stroke-linejoin"] = "bevel"
            if shape.dashes:
                looks["stroke-dasharray"] = " ".join(map(str, shape.dashes))
        case Markers():
            places = zip(shape.x.tolist(), shape.y.tolist(), strict=True)
            looks["d"] = "".join(_marker(shape, x, y) for x, y in places)
            looks["stroke"] = shape.rim or "none"
    return Element("path", _text_values(looks))


def _marker(shape: Markers, x: float, y: float) -> str:
    radius = round(shape.radius, 1)
    if corners := CORNERS.get(shape.shape):
        return _path((x + radius * dx, y + radius * dy) for dx, dy in corners) + "z"
    half = f"a{radius} {radius} 0 1 0"
    return f"M{x - radius:.1f} {y:.1f}{half} {2 * radius} 0{half} {-2 * radius} 0z"


def _path(points: Iterable[Iterable[float]]) -> str:
    steps, command = [], "M"
    for x, y in points:
        if isnan(x + y):
            command = "M"
        else:
            steps.append(f"{command}{x:.1f} {y:.1f}")
            command = "L"
    return "".join(steps)


def _text_values(attributes: dict[str, object] | dict[str, int]) -> dict[str, str]:
    return {name: str(value) for name, value in attributes.items()}
