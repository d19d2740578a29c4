"""Starts runs and follows them to their end, with progress on a terminal."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from tapeline.cli.client import call_operation, locally
from tapeline.cli.output import progress_bars
from tapeline.core.caller import LOCAL_OWNER
from tapeline.core.errors import CODES, TapelineError
from tapeline.core.parts import Parts
from tapeline.core.settings import Settings
from tapeline.core.table import encode
from tapeline.operations.dispatch import perform
from tapeline.operations.registry import Call, operations

T = TypeVar("T")
Ask = Callable[[str, Mapping[str, Any]], Awaitable[Any]]
_PAGE_ROWS = 50_000
_LOCAL_POLL_S, _REMOTE_POLL_S = 0.25, 2


def in_one_session(settings: Settings, work: Callable[[Ask], Awaitable[T]]) -> T:
    """Several calls to one process, since a local run lives only as long as that does."""

    async def remotely() -> T:
        return await work(
            lambda name, given: asyncio.to_thread(call_operation, settings, name, given)
        )

    def here(parts: Parts) -> Awaitable[T]:
        async def ask(name: str, given: Mapping[str, Any]) -> Any:
            result = await perform(Call(LOCAL_OWNER, parts), operations()[name], given, None)
            return msgspec.json.decode(encode(result))

        return work(ask)

    return asyncio.run(remotely()) if settings.url else locally(settings, here)


async def run_each(
    ask: Ask, settings: Settings, requests: Sequence[Mapping[str, Any]], *, waits: bool
) -> list[dict[str, Any]]:
    """A run for each request. One of several that is refused is listed with its error."""
    runs = []
    for request in requests:
        try:
            run = await ask("run_script", {**request, "wait": _poll_s(settings) if waits else 0})
            runs.append(await follow(ask, settings, run, owns=True) if waits else run)
        except TapelineError as error:
            if len(requests) == 1 or error.code == "script_invalid":
                raise
            failure = {"kind": "refused", "code": error.code, "message": error.message}
            runs.append(
                {"instrument": request["instrument"], "status": "failed", "failure": failure}
            )
    return runs


async def follow(
    ask: Ask, settings: Settings, run: dict[str, Any], *, owns: bool = False
) -> dict[str, Any]:
    """If it `owns` the run, an interrupt cancels it."""
    bar = progress_bars()
    task = bar.add_task("")
    try:
        while run["status"] in ("queued", "running"):
            said = f"{run.get('instrument', run['id'])} {run['progress']['phase']}"
            bar.update(task, description=said, completed=run["progress"]["pct"])
            bar.start()
            run = await ask("get_run", {"run": run["id"], "wait": _poll_s(settings)})
            if settings.url and run["status"] in ("queued", "running"):
                await asyncio.sleep(_LOCAL_POLL_S)  # A server whose waits are full answers at once.
    except asyncio.CancelledError:
        if owns:
            with suppress(TapelineError):
                await ask("cancel_run", {"run": run["id"]})
        raise
    finally:
        if bar.live.is_started:
            bar.stop()
    return run


async def every_row(ask: Ask, name: str, arguments: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Of all the pages. What must never go unsaid, such as `simulated`, is put on each row."""
    rows, cursor = [], "0"
    while cursor:
        limit = _PAGE_ROWS if name == "get_results" else 1000
        page = await ask(name, {**arguments, "limit": limit, "cursor": cursor})
        flags = {key: True for key, value in page.items() if value is True}
        listed = next(
            each for key, each in page.items() if type(each) is list and key != "warnings"
        )
        rows += [row | flags for row in listed]
        cursor = page["next_cursor"]
    return rows


def exit_code(run: Mapping[str, Any]) -> int:
    failure = run.get("failure")
    if not failure:
        return 0
    is_the_runs_own = failure["kind"] in ("script", "internal", "cancelled")
    return CODES["run_failed" if is_the_runs_own else failure["code"]].exit_code


def _poll_s(settings: Settings) -> float:
    return _REMOTE_POLL_S if settings.url else _LOCAL_POLL_S
