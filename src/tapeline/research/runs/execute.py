"""Does one run: load, compute by the script's kind, and describe."""

from collections.abc import Mapping
from functools import partial, reduce
from operator import or_
from typing import Any

import numpy as np

from tapeline.core.errors import TapelineError
from tapeline.core.parts import Parts
from tapeline.language import Catalogue, Script, compile_script
from tapeline.research.loader import Loaded
from tapeline.research.runs.backtest import Backtester
from tapeline.research.runs.data import RunData, load_data
from tapeline.research.runs.outputs import definition_result, indicator_result
from tapeline.research.runs.request import RunRequest
from tapeline.research.runs.study import study_result
from tapeline.research.runs.sweep import Sweep, check_sweep_size
from tapeline.research.runs.variants import Variants, variants_of
from tapeline.research.runs.work import Progress, Result, RunCompute
from tapeline.research.scripts import Scripts


async def execute(parts: Parts, account: str, request: RunRequest, progress: Progress) -> Result:
    compute, scripts = parts[RunCompute], parts[Scripts]
    first = request.settings | {name: values[0] for name, values in request.sweep.items()}
    source, uses = request.source, request.uses
    script = (await scripts.compile(account, source=source, settings=first, uses=uses)).script

    def vary(catalogue: Catalogue) -> Variants:
        def compile_with(settings: Mapping[str, Any]) -> Script:
            progress.reach("loading", 0)
            try:
                return compile_script(source, catalogue, {**first, **settings}, uses)
            except TapelineError as error:
                raise TapelineError(error.code, f"With {settings}: {error.message}") from None

        return variants_of(source, request.sweep, compile_with)

    variants = await scripts.checked(account, vary) if request.sweep else None
    needs = reduce(or_, (each.needs for each in variants.scripts)) if variants else script.needs
    data = await load_data(parts, account, request, script, needs, progress)

    def described(result: Result) -> Result:
        said, warnings = data.described()
        result.warnings += [*warnings, *(each.message for each in script.warnings)]
        result.summary |= said | {"warnings": result.warnings}
        result.layout["instruments"] = [each.id for each in data.instruments]
        return result

    if variants is None:
        return await compute.run(lambda: described(_single(script, data, request, progress)))

    def prepare() -> Sweep:
        check_sweep_size(request.sweep, data.bar_count)
        _require_inputs(script, data)
        return Sweep(Backtester(data, request.terms), request.sweep, variants)

    result = await (await compute.run(prepare)).run(compute, progress)
    return await compute.run(partial(described, result))


def _single(script: Script, data: RunData, request: RunRequest, progress: Progress) -> Result:
    _require_inputs(script, data)
    progress.reach("computing", 0)
    if script.entries:
        backtester = Backtester(data, request.terms)
        return backtester.result(backtester.trade_script(script))
    if script.study:
        result = study_result(script.study, data.markets, request.most_events, progress)
        named = (
            name for name, each in script.events.items() if each.fires is script.study.events.fires
        )
        result.layout["events"][0][0] = next(named, "signal")
        return result
    if script.events:
        return definition_result(script, data, request.most_events, progress)
    return indicator_result(script, data, progress)


def _why_short(script: Script, loaded: Loaded) -> str | None:
    """Why no bar can be judged. That must not pass for "it never happened"."""
    events = [*script.events.values(), *([script.study.events] if script.study else [])]
    conditions = [each.when for each in script.entries] or [each.state for each in events]
    reason = loaded.why_short(script.needs) if conditions else None
    return reason if reason and np.isnan(loaded.values(conditions)).all() else None


def _require_inputs(script: Script, data: RunData) -> None:
    """An instrument that lacks an input is left out with a warning, if another has it."""
    nodes = list(script.nodes())
    reasons = [each.why_unknown(nodes) or _why_short(script, each) for each in data.markets]
    if all(reasons):
        raise TapelineError("insufficient_data", str(reasons[0]))
    data.warnings += [f"Left out: {reason}" for reason in reasons if reason]
    data.markets = [each for each, reason in zip(data.markets, reasons, strict=True) if not reason]
    if script.entries or script.study:
        data.require_prices()
        data.warnings += data.unadjusted_splits()
