"""The interactive chart as an MCP App: the web page's own modules, in one document."""

import re
from functools import cache
from pathlib import Path

from tapeline import __version__

WEB_FOLDER = Path(__file__).parents[2] / "web"
CHART_APP_URI = "ui://tapeline/chart.html"
APP_MEDIA_TYPE = "text/html;profile=mcp-app"

_STYLES = ("theme.css", "chart/chart.css", "embedded.css")
_MODULES = (
    "dom.js",
    "chart/scales.js",
    "chart/paint.js",
    "chart/legend.js",
    "chart/gestures.js",
    "chart/chart.js",
    "embedded.js",
)
"""Each after those that it imports. They share one scope, so their top-level names must differ."""
_LINKAGE = re.compile(r"^import [^;]+;\n|^export ", re.MULTILINE)


@cache
def chart_app() -> str:
    """A host lets an App run inline code only, so nothing is left to load."""
    styles, modules = (
        "".join((WEB_FOLDER / name).read_text("utf-8") for name in names)
        for names in (_STYLES, _MODULES)
    )
    return (
        f'<!doctype html><html lang="en" data-version="{__version__}"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>tapeline chart</title><style>{styles}</style>"
        f'<body><script type="module">{_LINKAGE.sub("", modules)}</script></body></html>'
    )
