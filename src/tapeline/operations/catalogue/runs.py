"""Runs of scripts: start one, follow it, list them, cancel one."""

from bisect import bisect_right
from math import inf
from time import monotonic
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, Field

from tapeline.access.places import Places
from tapeline.core.caveats import caveats
from tapeline.core.errors import TapelineError
from tapeline.core.table import Rows, encode
from tapeline.core.times import iso
from tapeline.operations.arguments import Arguments, Offset, Paged
from tapeline.operations.fitting import MAX_TEXT_BYTES
from tapeline.operations.paging import numbered
from tapeline.operations.registry import Call, Resource, Resources, operation
from tapeline.operations.run_requests import NewRun, settled
from tapeline.operations.run_tables import TableName, table_page
from tapeline.operations.tabular import to_csv
from tapeline.research.runs.records import Run, Runs, Status, new_run_id
from tapeline.research.runs.worker import Worker

_USUAL_WAIT_S, _LONGEST_WAIT_S = 20, 23
_HEADLINES = ("bars", "events_total", "trade_count", "return_pct", "max_drawdown_pct", "sharpe")
_RESOURCES_LISTED, _MOST_CSV_ROWS = 20, 1000

RunId = Annotated[str, Field(max_length=100, validation_alias=AliasChoices("run", "id"))]


class OneRun(Arguments):
    run: RunId


class RunWait(OneRun):
    wait: float | bool = Field(False, description="Seconds to wait for its end, up to 25")
    table: TableName | None = Field(None, description="Rows in place of the summary")
    limit: int = Field(200, ge=1, le=50_000)
    cursor: Offset = 0
    csv: bool = Field(False, description="The table as CSV text")


class RunList(Paged):
    script: str | None = Field(None, max_length=200)
    status: Status | None = None
    kind: Literal["indicator", "definition", "study", "strategy"] | None = None


@operation(
    route="POST /v1/runs",
    scope="runs:write",
    toolset="research",
    effect="create",
    open_world=True,
    heavy=True,
    example={
        "source": "study(rsi(close, 14) < 30, horizons=[6, 24])",
        "instrument": "BTCUSDT",
        "window": {"bars": 1000},
    },
)
async def run_script(call: Call, args: NewRun) -> dict[str, Any]:
    """Run a script over history. Its outputs decide the kind: plot() values, events, a study() of
    what followed them, or a backtest of enter_long/enter_short with costs. Gives id, status and
    summary; if still running, use get_run. Manual: read_docs topics language and research.
    """
    started = monotonic()
    program, request = await settled(call, args)
    worker, kind = call.parts[Worker], program.script.kind
    run = Run(new_run_id(), call.account, kind, program.ref, args.label, request, call.now_ms())
    wait = True if args.wait is None else args.wait
    run = await worker.submit(run, call.caller.plan, will_wait=wait > 0)
    run = await _waited(call, run, wait, monotonic() - started)
    failure = run.failure or {}
    if failure.get("kind") not in (None, "script", "internal", "cancelled"):
        raise TapelineError(failure["code"], failure["message"], run=run.id)
    return run_view(run)


async def _recent_runs(call: Call) -> list[Resource]:
    return [
        Resource(f"tapeline://runs/{run.id}", run.label or run.script or run.id, _about(run))
        for run in await call.parts[Runs].listed(call.account, _RESOURCES_LISTED)
    ]


@operation(
    route="GET /v1/runs/{run}",
    scope="scripts:read",
    toolset="research",
    resources=(Resources("tapeline://runs/{run}", _recent_runs),),
    example={"run": "{run_script.id}"},
)
async def get_run(call: Call, args: RunWait) -> dict[str, Any]:
    """A run's status, progress and summary, or one of its tables."""
    run = await _waited(call, await call.parts[Runs].find(call.account, args.run), args.wait)
    if args.table or args.csv:
        call.parts[Runs].require_results(run)
        name = args.table or run.layout["tables"][0]
        rows = await call.parts[Runs].table(run, name)
        answer = table_page(run, name, rows, args.limit, args.cursor)
        return _with_csv(answer, name) if args.csv else answer
    inline = run.script is None and run.request.shows_source
    return run_view(run) | ({"source": run.request.source} if inline else {})


@operation(route="GET /v1/runs", scope="scripts:read", toolset="research", example={"limit": 5})
async def list_runs(call: Call, args: RunList) -> dict[str, Any]:
    """The account's runs, newest first, with their main figures."""
    found = await call.parts[Runs].listed(
        call.account,
        args.limit + 1,
        before=args.cursor,
        script=args.script and args.script.strip().lower().removeprefix(f"{call.account}/"),
        status=args.status,
        kind=args.kind,
    )
    rows = list(map(_listed, found[: args.limit]))
    return numbered(rows, [run.number for run in found], len(found))


@operation(
    route="POST /v1/runs/{run}/cancel",
    scope="runs:write",
    toolset="research",
    effect="destroy",
    example={"run": "{run_script.id}"},
)
async def cancel_run(call: Call, args: OneRun) -> dict[str, Any]:
    """Stop a run that is queued or running. One that has ended stays as it is."""
    runs = call.parts[Runs]
    return _listed(await runs.cancel(await runs.find(call.account, args.run)))


def run_view(run: Run) -> dict[str, Any]:
    view = _named(run) | {"settings": run.request.settings}
    if run.status == "succeeded":
        expiry = {"results_expire_at": iso(run.expires_ms or 0), "tables": run.layout["tables"]}
        return view | {"summary": dict(run.summary)} | expiry
    view |= {"summary": None, "progress": {"pct": run.pct, "phase": run.phase}}
    if run.failure:
        return view | {"failure": run.failure}
    return view | {"next": f'Call get_run with {{"run": "{run.id}", "wait": 25}}.'}


def _with_csv(answer: dict[str, Any], name: str) -> dict[str, Any]:
    """A page with its rows as one text, of as many as a tool's answer can hold."""
    rows: Rows = answer.pop(name)

    def written(count: int) -> dict[str, Any]:
        rows.shown = count
        text = to_csv(encode(caveats(answer) | {name: rows})).decode() if count else ""
        return answer | {"csv": text.replace("\r\n", "\n")}

    counts = range(1, min(rows.total, _MOST_CSV_ROWS) + 1)
    return written(bisect_right(counts, MAX_TEXT_BYTES, key=lambda n: len(encode(written(n)))))


def _named(run: Run) -> dict[str, Any]:
    instruments = run.request.instruments
    return {
        "id": run.id,
        "status": run.status,
        "kind": run.kind,
        "script": run.script,
        **({"label": run.label} if run.label else {}),
        **(
            {"instruments": instruments} if len(instruments) > 1 else {"instrument": instruments[0]}
        ),
        "timeframe": run.request.timeframe,
        "created_at": iso(run.created_ms),
    }


def _listed(run: Run) -> dict[str, Any]:
    row = _named(run) | {name: run.summary[name] for name in _HEADLINES if name in run.summary}
    if run.summary.get("provenance", {}).get("simulated"):
        row["simulated"] = True
    if not run.is_finished:
        row["progress"] = {"pct": run.pct, "phase": run.phase}
    return row | ({"failure": run.failure} if run.failure else {})


def _about(run: Run) -> str:
    markets = ", ".join(run.request.instruments[:3])
    return f"A {run.kind} on {markets}, {run.request.timeframe}: {run.status}."


async def _waited(call: Call, run: Run, wait: float, spent_s: float = 0) -> Run:
    """True is the usual wait: in a single command, which has no later poll, until the end."""
    worker = call.parts[Worker]
    if wait is True:
        wait = _USUAL_WAIT_S if worker.is_serving else inf
    if run.is_finished or wait <= 0:
        return run
    if worker.is_serving:
        wait = min(wait, _LONGEST_WAIT_S - spent_s)
    async with call.parts[Places].waiting(call.caller, wait) as seconds:
        return await worker.wait(run, seconds)
