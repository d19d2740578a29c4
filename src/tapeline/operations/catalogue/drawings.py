"""What the interactive chart reads, in the web page and as an MCP App."""

from typing import Any

from pydantic import Field

from tapeline.charts.interactive import drawing
from tapeline.core.compute import Compute
from tapeline.core.errors import TapelineError
from tapeline.operations.arguments import Arguments
from tapeline.operations.catalogue.charts import ChartArguments, chart_market, finished_run
from tapeline.operations.charting import runs
from tapeline.operations.charting.app import APP_MEDIA_TYPE, CHART_APP_URI, chart_app
from tapeline.operations.dispatch import perform
from tapeline.operations.registry import Call, Resource, Resources, operation, operations
from tapeline.operations.tools import decode_arguments


class DrawingRequest(Arguments):
    arguments: str = Field(description="Those of generate_chart, as JSON")


async def _unlisted(_call: Call) -> list[Resource]:
    return []


async def _the_app(_call: Call) -> list[Resource]:
    return [Resource(CHART_APP_URI, "Interactive chart", "Shows a generate_chart call")]


@operation(
    route="POST /v1/chart/drawing",
    scope="market:read",
    open_world=True,
    example={"symbol": "BTCUSDT", "indicators": ["bbands", "rsi"], "bars": 50},
)
async def post_drawing(call: Call, args: ChartArguments) -> dict[str, Any]:
    """What `generate_chart` would paint, as bars, panes and colours for an interactive chart. Its
    shape follows the web page and may change; `format: series` is the stable one."""
    run = await finished_run(call, args.run) if args.run else None
    if run and (view := runs.view_of(run, args.view)) != "prices":
        raise TapelineError("invalid_parameter", f"view: {view} is a picture only.")
    market = await chart_market(call, args, run)
    drawn = await call.parts[Compute].run(lambda: drawing(market.chart(log=args.log)))
    return drawn | {"provenance": market.provenance}


# An App reads it as a resource, since a tool's result is cut at 40 KB and the tools are fixed.
@operation(
    route="GET /v1/chart/drawing",
    scope="market:read",
    open_world=True,
    resources=(Resources("tapeline://drawings/{arguments}", _unlisted),),
    example={"arguments": '{"symbol": "BTCUSDT", "bars": 50}'},
)
async def get_drawing(call: Call, args: DrawingRequest) -> Any:
    """The same as the POST, for the MCP App."""
    given = decode_arguments(args.arguments.encode())
    return await perform(call, operations()["post_drawing"], given)


@operation(
    route="GET /v1/chart/app",
    scope="market:read",
    metered=False,
    resources=(Resources(CHART_APP_URI, _the_app, APP_MEDIA_TYPE),),
    example={},
)
async def get_chart_app(call: Call, args: Arguments) -> str:
    """The HTML of the MCP App that shows `generate_chart` as an interactive chart."""
    return chart_app()
