"""Insights: pin a study, and keep the pinned ones in order."""

import secrets
from typing import Annotated, Any

from pydantic import Field

from tapeline.core.errors import TapelineError
from tapeline.core.times import iso, parse_instant
from tapeline.operations.arguments import Arguments, Paged
from tapeline.operations.registry import Call, operation
from tapeline.research.insights import Insight, Insights, Pinned
from tapeline.research.runs.records import Run, Runs
from tapeline.research.scripts import Scripts

Name = Annotated[str, Field(min_length=1, max_length=100)]
Description = Annotated[str, Field(max_length=1000)]
_PINNED = {"insight": "{pin_insight.id}"}


class NewInsight(Arguments):
    run: str = Field(max_length=100, description="A finished study")
    definition: str | None = Field(
        None, max_length=200, description="The saved script whose events it studied"
    )
    name: Name | None = None
    description: Description | None = None
    replace: bool = Field(True, description="One of the same name")
    dry_run: bool = False


class OneInsight(Arguments):
    insight: str = Field(max_length=100)


class InsightChange(OneInsight):
    name: Name | None = None
    description: Description | None = None


@operation(
    route="POST /v1/insights",
    scope="scripts:write",
    toolset="research",
    effect="set",
    example={"run": "{run_script.id}", "definition": "tapeline/rsi"},
)
async def pin_insight(call: Call, args: NewInsight) -> dict[str, Any]:
    """Pin a study to its event, instruments and timeframe. Later events in scans and alerts then
    show what followed similar ones, with the record since the study kept apart.
    """
    run = await call.parts[Runs].find(call.account, args.run)
    if run.kind != "study":
        message = f"{run.id} is a run of a {run.kind}. Pin a run of a script that has study()."
        raise TapelineError("invalid_request", message)
    if run.status != "succeeded":
        call.parts[Runs].require_results(run)
    request, summary = run.request, run.summary
    if not summary["events_total"]:
        raise TapelineError(
            "invalid_request", f"{run.id} found no events, so it has nothing to show."
        )
    definition = await _definition(call, run, args.definition)
    pinned = Pinned(
        run.id,
        request.source,
        request.uses,
        request.settings,
        run.layout["cuts"],
        [*summary["horizons"], *summary.get("groups", ())],
        parse_instant(summary["window"]["to"], call.now_ms()),
        summary["provenance"].get("simulated", False),
    )
    insight = Insight(
        f"ins_{secrets.token_hex(8)}",
        call.account,
        args.name or run.label or definition,
        args.description,
        definition,
        run.layout["instruments"],
        request.timeframe,
        True,
        pinned,
        call.now_ms(),
    )
    if args.dry_run:
        return _shown(insight) | {"id": None, "active": False, "dry_run": True}
    await call.parts[Insights].save(insight, replace=args.replace)
    return _shown(insight)


@operation(route="GET /v1/insights", scope="scripts:read", example={})
async def list_insights(call: Call, args: Paged) -> dict[str, Any]:
    """The account's insights, newest first."""
    insights = await call.parts[Insights].listed(call.account)
    return args.answer("data", [_named(each) for each in args.page(insights)], len(insights))


@operation(
    route="GET /v1/insights/{insight}", scope="scripts:read", open_world=True, example=_PINNED
)
async def get_insight(call: Call, args: OneInsight) -> dict[str, Any]:
    """An insight, with what has followed its events since the study ended."""
    insights = call.parts[Insights]
    insight = await insights.find(call.account, args.insight)
    return _shown(insight) | {"out_of_sample": await insights.record(insight)}


@operation(
    route="PATCH /v1/insights/{insight}",
    scope="scripts:write",
    effect="set",
    example=_PINNED | {"description": "RSI under 30 on the hour"},
)
async def update_insight(call: Call, args: InsightChange) -> dict[str, Any]:
    """Change an insight's name or description."""
    return await _changed(call, args, **args.model_dump(exclude={"insight"}, exclude_none=True))


@operation(
    route="POST /v1/insights/{insight}/activate",
    scope="scripts:write",
    effect="set",
    example=_PINNED,
)
async def activate_insight(call: Call, args: OneInsight) -> dict[str, Any]:
    """Make this the insight that its definition, instruments and timeframe show."""
    return await _changed(call, args, is_active=True)


@operation(
    route="POST /v1/insights/{insight}/deactivate",
    scope="scripts:write",
    effect="set",
    example=_PINNED,
)
async def deactivate_insight(call: Call, args: OneInsight) -> dict[str, Any]:
    """Keep an insight, but stop showing it."""
    return await _changed(call, args, is_active=False)


@operation(
    route="DELETE /v1/insights/{insight}", scope="scripts:write", effect="destroy", example=_PINNED
)
async def delete_insight(call: Call, args: OneInsight) -> dict[str, Any]:
    """Delete an insight. Its run stays."""
    insight = await call.parts[Insights].find(call.account, args.insight)
    await call.parts[Insights].remove(insight)
    return {"id": insight.id, "deleted": True}


async def _definition(call: Call, run: Run, ref: str | None) -> str:
    """Its name without a version, once it is shown to have the event that was studied."""
    if not ref:
        return (run.script or run.id).partition("@")[0]
    scripts, request = call.parts[Scripts], run.request
    definition = await scripts.compile(call.account, ref=ref)
    studied = await scripts.compile(
        call.account, source=request.source, settings=request.settings, uses=request.uses
    )
    events, study = definition.script.named_events, studied.script.study
    name = (definition.ref or ref).partition("@")[0]
    used = {
        each.partition("@")[0].removeprefix(f"{call.account}/") for each in request.uses.values()
    }
    is_same = study and any(study.events.state in (e.state, e.fires) for e in events.values())
    if not is_same and name not in used:
        example = f'study(use("{name}").{next(iter(events), "event_name")})'
        message = f"{run.id} did not study an event of {name}. Run {example} and pin that."
        raise TapelineError("invalid_request", message)
    return name


async def _changed(call: Call, args: OneInsight, **changes: Any) -> dict[str, Any]:
    insights = call.parts[Insights]
    insight = (await insights.find(call.account, args.insight))._replace(**changes)
    await insights.save(insight)
    return _named(insight)


def _named(insight: Insight) -> dict[str, Any]:
    return {
        "id": insight.id,
        "name": insight.name,
        "description": insight.description,
        "definition": insight.definition,
        "instruments": insight.instruments,
        "timeframe": insight.timeframe,
        "active": insight.is_active,
        "run": insight.pinned.run,
        "valid_from": iso(insight.pinned.valid_from_ms),
    } | ({"simulated": True} if insight.pinned.simulated else {})


def _shown(insight: Insight) -> dict[str, Any]:
    return _named(insight) | {"in_sample": insight.pinned.in_sample(None)}
