"""Runs of studies: what followed some events, beside what follows any bar."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tapeline.core.errors import TapelineError
from tapeline.core.series import Flags, Floats, Series
from tapeline.indicators.engines import ta
from tapeline.language import Node
from tapeline.language.script import Event, Study
from tapeline.research.loader import Loaded
from tapeline.research.runs.groups import Grouping
from tapeline.research.runs.outputs import check_event_count, event_layout
from tapeline.research.runs.rows import EVENT, MARKET, PAYLOAD
from tapeline.research.runs.shifts import FEWEST_EVENTS, Shifts
from tapeline.research.runs.work import Progress, Result, tidy

SMALL_SAMPLE = 30
_PATH_POINTS = 24
_LONG_HISTORY = 200_000
_QUANTILES = {"q05_pct": 0.05, "q25_pct": 0.25, "median_pct": 0.5, "q75_pct": 0.75, "q95_pct": 0.95}
_LARGEST_GRID = 10_000_000
_MOST_CELLS = 400_000_000
"""Steps of all markets, times groups, times horizons and measures."""
_METHOD = (
    "Returns run from the open after the event to the close of the horizon's last bar, with no "
    "costs. The baseline is the same from every bar. Intervals are 95 %, from circular shifts."
)


class Observations:
    """A study's series on one grid of time: a row for each market, a column for each step."""

    def __init__(self, study: Study, markets: Sequence[Loaded]) -> None:
        self.study, self._markets, self._bars = study, markets, [each.shown for each in markets]
        self.times, self._columns = self._bars[0].time, None
        if len(markets) > 1:
            self.times = np.unique(np.concatenate([bars.time for bars in self._bars]))
            if len(self.times) * len(markets) > _LARGEST_GRID:
                raise TapelineError(
                    "too_large",
                    f"These instruments' bars fall at {len(self.times):,} different times, and "
                    f"{_LARGEST_GRID // len(markets):,} would fit. Give them one shorter window.",
                    limit=_LARGEST_GRID // len(markets),
                )
            self._columns = [self.times.searchsorted(bars.time) for bars in self._bars]
        self.events: Flags = self.of(study.events.fires) == 1
        self.dimensions = {name: self.of(node) for name, node in study.by.items()}

    def of(self, node: Node) -> Floats:
        return self._on_grid([each.values([node])[0] for each in self._markets])

    def returns(self, horizon: int) -> Floats:
        """In percent."""
        return self._on_grid([_ahead(bars, bars["close"], horizon) for bars in self._bars])

    def excursions(self, horizon: int) -> tuple[Floats, Floats]:
        """The highest and the lowest that the return stood at within the horizon."""

        def extremes(name: str, rolling: Any) -> Iterator[Floats]:
            for bars in self._bars:
                prices = np.ascontiguousarray(bars[name])
                is_window = 1 < horizon < len(bars)
                yield _ahead(bars, rolling(prices, horizon) if is_window else prices, horizon)

        return self._on_grid([*extremes("high", ta.MAX)]), self._on_grid([*extremes("low", ta.MIN)])

    def _on_grid(self, series: Sequence[Floats]) -> Floats:
        if self._columns is None:
            return series[0][np.newaxis]
        grid = np.full((len(series), len(self.times)), np.nan)
        for row, columns, values in zip(grid, self._columns, series, strict=True):
            row[columns] = values
        return grid


def study_result(
    study: Study, markets: Sequence[Loaded], most_events: int, progress: Progress
) -> Result:
    seen = Observations(study, markets)
    events, layout = _event_table(seen)
    check_event_count(events, most_events)
    grouping = Grouping.fitted(study.by, seen.dimensions, seen.events)
    groups = grouping.split(seen.dimensions, seen.events)
    _check_size(seen, len(groups))
    rows, grouped, baselines, path = [], [], [], []
    ahead = _path_horizons(study.horizons, seen.events.size)
    for done, horizon in enumerate(ahead):
        progress.reach("computing", done / len(ahead))
        returns = seen.returns(horizon)
        shifts, is_known = Shifts(returns, horizon), np.isfinite(returns)
        overall = _against(returns, seen.events, shifts)
        path.append(_path_row(returns[seen.events & is_known], overall))
        compared = []
        for _, mask in groups if horizon in study.horizons else ():
            progress.reach("computing", done / len(ahead))
            compared.append(_against(returns, mask, shifts))
        del shifts  # It is several times the size of the returns.
        if horizon not in study.horizons:
            continue
        outcomes, named = (returns, *seen.excursions(horizon)), {"horizon": horizon}
        baselines.append(named | outcome_figures(*outcomes, is_known))
        rows.append(named | outcome_figures(*outcomes, seen.events) | overall)
        grouped += [
            named | {"group": group} | outcome_figures(*outcomes, mask) | against
            for (group, mask), against in zip(groups, compared, strict=True)
        ]
        del outcomes
    summary: dict[str, Any] = {"events_total": len(events), "horizons": rows, "baseline": baselines}
    if study.by:
        summary["groups"] = grouped
    if study.measures:
        summary["measures"] = list(_measures(seen, groups, progress))
    summary["assumptions"] = {"method": _METHOD} | (
        {"cuts": grouping.cuts} if grouping.cuts else {}
    )
    steps = np.array(ahead, np.int64)
    columns = {name: np.array([row[name] for row in path], np.float64) for name in path[0]}
    tables = {"events": events, "path": Series(steps, steps, columns)}
    warnings = list(_warnings(summary, len(events) - sum(int(mask.sum()) for _, mask in groups)))
    return Result(tidy(summary, 6), tables, layout | {"cuts": grouping.cuts}, warnings)


def outcome_figures(returns: Floats, best: Floats, worst: Floats, mask: Flags) -> dict[str, Any]:
    mask = mask & np.isfinite(returns)
    values = returns[mask]
    quantiles = np.quantile(values, [*_QUANTILES.values()]) if len(values) else np.full(5, np.nan)
    return {
        "n": len(values),
        "mean_pct": _mean(values),
        **dict(zip(_QUANTILES, quantiles.tolist(), strict=True)),
        "hit_rate_pct": 100 * _mean(values > 0),
        "best_excursion_pct": _mean(best[mask]),
        "worst_excursion_pct": _mean(worst[mask]),
    }


def _against(values: Floats, mask: Flags, shifts: Shifts) -> dict[str, Any]:
    baseline, interval = shifts.baseline(mask), shifts.interval(mask)
    return {
        "baseline_mean_pct": baseline,
        "difference_pct": _mean(values[mask & np.isfinite(values)]) - baseline,
        "interval_pct": interval and interval[:2],
        "p_value": interval and interval[2],
        "significant": interval and interval[2] <= 0.05 and not interval[0] <= 0 <= interval[1],
    }


def _measures(
    seen: Observations, groups: Sequence[tuple[Mapping[str, Any], Flags]], progress: Progress
) -> Iterator[dict[str, Any]]:
    for name, node in seen.study.measures.items():
        values = seen.of(node)
        is_known, shifts = np.isfinite(values), Shifts(values, seen.study.horizons[-1])
        for group, mask in [(None, seen.events), *groups]:
            progress.reach("computing", 1)
            own = values[mask & is_known]
            compared = _against(values, mask, shifts)
            yield {
                "measure": name,
                "group": group,
                "n": len(own),
                "mean": _mean(own),
                "median": float(np.median(own)) if len(own) else None,
                **{key.removesuffix("_pct"): value for key, value in compared.items()},
            }


def _path_row(returns: Floats, compared: Mapping[str, Any]) -> dict[str, float]:
    baseline = compared["baseline_mean_pct"]
    low, high = compared["interval_pct"] or (np.nan, np.nan)
    return {
        "n": len(returns),
        "mean_pct": _mean(returns),
        "low_pct": baseline + low,
        "high_pct": baseline + high,
        "baseline_pct": baseline,
    }


def _path_horizons(horizons: Sequence[int], cells: int) -> list[int]:
    points = _PATH_POINTS if cells <= _LONG_HISTORY else 4
    between = np.ceil(np.linspace(0, horizons[-1], points + 1)[1:]).astype(int).tolist()
    return sorted({*between, *horizons})


def _event_table(seen: Observations) -> tuple[Series, dict[str, Any]]:
    """Each event with its payload, its groups, its measures and its returns."""
    study = seen.study
    steps, markets = np.nonzero(seen.events.T)
    nodes = {**study.events.payload, **study.by, **study.measures}
    values = {name: seen.of(node)[markets, steps] for name, node in nodes.items()}
    returns = {f"return_{h}_pct": seen.returns(h)[markets, steps] for h in study.horizons}
    layout = event_layout({"study": Event(study.events.state, study.events.fires, nodes)})
    layout["events"][0][1] |= dict.fromkeys(returns, False)
    columns = {MARKET: markets.astype(np.float64), EVENT: np.zeros(len(steps))}
    columns |= {PAYLOAD + name: each for name, each in (values | returns).items()}
    return Series(seen.times[steps], seen.times[steps], columns), layout


def _check_size(seen: Observations, groups: int) -> None:
    rows = (groups + 1) * (len(seen.study.horizons) + len(seen.study.measures))
    if rows * seen.events.size > _MOST_CELLS:
        raise TapelineError(
            "too_large",
            f"With {rows} rows of groups, horizons and measures, a study may have "
            f"{_MOST_CELLS // rows:,} bars. Use a shorter window, or fewer of those.",
            limit=_MOST_CELLS // rows,
        )


def _warnings(summary: Mapping[str, Any], ungrouped: int) -> Iterator[str]:
    count = summary["horizons"][-1]["n"]
    if not summary["events_total"]:
        yield "There was no event in this window, so its figures are null."
        return
    if count < SMALL_SAMPLE:
        yield (
            f"Only {count} events have an outcome at the longest horizon, a small sample. Under "
            f"{FEWEST_EVENTS} there is no interval."
        )
    if "groups" in summary and ungrouped:
        yield f"{ungrouped} events are in no group, because a value of `by` was unknown."
    rows = (row for key in ("horizons", "groups", "measures") for row in summary.get(key, ()))
    verdicts = [row["significant"] for row in rows if row["significant"] is not None]
    if any(verdicts) and len(verdicts) > 1:
        yield (
            f"{sum(verdicts)} of {len(verdicts)} intervals exclude the baseline. By chance alone, "
            "one in 20 does."
        )


def _ahead(bars: Series, prices: Floats, horizon: int) -> Floats:
    """From the next open to the price so many bars on, in percent."""
    result, count = np.full(len(bars), np.nan), len(bars) - horizon
    if count > 0:
        opens, known = bars["open"][1 : count + 1], result[:count]
        np.subtract(prices[horizon:], opens, out=known, where=opens > 0)
        known /= opens
        known *= 100
    return result


def _mean(values: Floats | Flags) -> float:
    return float(values.mean()) if len(values) else np.nan
