"""`tapeline chart`."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from tapeline.cli.options import DEFAULT_MODE, AsJson, Flag, FromOrLast, Mode, Timeframe, To
from tapeline.core.errors import TapelineError

Several = Annotated[list[str] | None, Parameter(negative="")]
Output = Annotated[Path, Parameter(alias=("--out", "-o"), allow_leading_hyphen=True)]


def register(app: App) -> None:
    app.command(chart)


def chart(
    symbol: Annotated[str | None, Parameter(alias="-s")] = None,
    *,
    interval: Annotated[Timeframe, Parameter(alias=("--interval", "-i"))] = None,
    bars: Annotated[int | None, Parameter(alias="-n")] = None,
    panels: Annotated[Several, Parameter(alias=["-p", "--indicators"])] = None,
    output: Output = Path("chart.png"),
    width: int = 1920,
    height: int = 1080,
    source: Literal["auto", "binance", "yahoo"] = "auto",
    start: FromOrLast = None,
    to: To = None,
    script: str | None = None,
    run: str | None = None,
    view: Literal["prices", "path", "heatmap"] | None = None,
    book: str | None = None,
    field: Several = None,
    level: Several = None,
    compare: Several = None,
    theme: Literal["dark", "light"] = "dark",
    log: Flag = False,
    live: Flag = False,
    as_json: AsJson = False,
    mode: Mode = DEFAULT_MODE,
) -> None:
    """Draw a chart into a PNG or SVG file.

    Parameters
    ----------
    symbol
        With none, a simulated market.
    interval
        4h unless given.
    bars
        120 unless this or --from is given.
    panels
        Indicators, like rsi or "ema(50)"; repeat it for more. Default: cipher_b, macd.
    output
        Ending in .png or .svg; - writes a PNG to standard output.
    source
        The venue of a symbol that names none.
    start
        An ISO time, or a span like 90d.
    script
        A .tl file, a saved script's slug, or source text. Its plots and events are drawn.
    run
        The id of a run to draw.
    view
        Which picture of the run.
    book
        A paper book, whose fills, position and orders are drawn.
    field
        A field as a pane, like funding_rate or "macro(DGS10)".
    level
        A price, or LABEL=PRICE.
    compare
        Another symbol, rebased.
    log
        Use a log scale.
    live
        Include the forming bar.
    """
    from tapeline.cli.output import print_json
    from tapeline.cli.project import script_text

    to_stdout, suffix = str(output) == "-", output.suffix.lower()
    if suffix not in (".png", ".svg") and not to_stdout:
        raise TapelineError("invalid_request", f"--output must end in .png or .svg: {output}")
    if as_json and (to_stdout or suffix == ".svg"):
        raise TapelineError("invalid_request", "--json goes with a .png file as --output.")
    if symbol and source != "auto" and ":" not in symbol:
        symbol = f"{source.upper()}:{symbol}"
    if not (panels is not None or script or run or book or field or compare):
        panels = ["cipher_b", "macd"]
    levels = (text.rpartition("=") for text in level or ())
    arguments: dict[str, Any] = {
        "symbol": symbol,
        "timeframe": interval,
        "bars": 120 if bars is None and not (start or run) else bars,
        "indicators": None if panels is None else ",".join(panels),
        "from": start,
        "to": to,
        "script": script and script_text(script),
        "run": run,
        "view": view,
        "book": book,
        "fields": field and ",".join(field),
        "levels": [{"label": label, "price": price} for label, _, price in levels],
        "compare": compare and ",".join(compare),
        "format": "svg" if suffix == ".svg" else "both" if as_json else "png",
        "width": width,
        "height": height,
        "theme": theme,
        "log": log,
        "live": live or None,
    }
    picture = mode.call("post_chart", **arguments)
    if to_stdout:
        sys.stdout.buffer.write(picture.image)
        return
    try:
        output.write_bytes(picture.image)
    except OSError as error:
        raise TapelineError(
            "invalid_request", f"Cannot write {output}: {error.strerror}."
        ) from None
    if as_json:
        print_json(picture.data | {"output": str(output)})
    else:
        print(output)
