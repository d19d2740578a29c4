from importlib.resources import files

import pytest

from tapeline.core.errors import TapelineError
from tapeline.core.interval import Interval
from tapeline.core.settings import load_settings
from tapeline.core.times import DAY_MS, HOUR_MS

NOW = 1_741_005_000_000
EXAMPLE = files("tapeline.access").joinpath("plans.toml").read_text("utf-8")


@pytest.fixture
def configured(tmp_path):
    def load(text):
        (tmp_path / "config.toml").write_text(text)
        return load_settings(home=tmp_path)

    return load


@pytest.mark.parametrize(
    ("name", "rates", "streams", "hours"),
    [
        ("free", (30, 10_000), 0, (1, 4, 24, 7 * 24, 30 * 24)),
        ("traders", (60, 200_000), 3, (24, 3 * 24, 7 * 24, 30 * 24, None)),
        ("financial", (300, 2_000_000), 10, (3 * 24, 7 * 24, 30 * 24, 72 * 24, None)),
        ("startup", (600, 20_000_000), 20, (7 * 24, 30 * 24, 90 * 24, None, None)),
    ],
)
def test_the_example_has_the_published_limits(configured, name, rates, streams, hours):
    plan = configured(EXAMPLE).plans[name]
    assert (plan.requests_per_minute, plan.requests_per_month, plan.streams) == (*rates, streams)
    for steps, depth in zip(("1s 1m", "5m 15m", "30m 1h", "4h", "1d 1w"), hours, strict=True):
        for step in steps.split():
            assert plan.depth_ms(Interval.parse(step)) == (depth and depth * HOUR_MS)


def test_history_is_a_window_back_from_now(configured):
    plan, hour = configured(EXAMPLE).plans["free"], Interval.parse("1h")
    plan.check_history(hour, NOW, count=24)
    plan.check_history(hour, NOW, since_ms=NOW - DAY_MS)
    plan.check_history(Interval.parse("3mo"), NOW)
    for asked in (
        {"count": 25},
        {"since_ms": NOW - DAY_MS - 1},
        {"until_ms": NOW - DAY_MS - 1},
        {"until_ms": NOW - 12 * HOUR_MS, "count": 13},
        {"until_ms": NOW + DAY_MS, "count": 25},
    ):
        with pytest.raises(TapelineError) as refusal:
            plan.check_history(hour, NOW, **asked)
        assert refusal.value.code == "history_depth"
        details = {"window_s": 86400, "earliest_ms": NOW - DAY_MS, "max_limit": 24}
        assert refusal.value.details == details


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("requests_per_minut = 5", "plans.p.requests_per_minut. Did you mean requests_per_minute"),
        ("alerts = -1", "plans.p.alerts"),
        ('history = "30d"', "write it like"),
        ('history = { 1h = "a week" }', "'a week' is not a span"),
        ('history = { 1x = "7d" }', "Unknown timeframe"),
    ],
)
def test_a_slip_in_a_plan_is_named(configured, line, said):
    with pytest.raises(TapelineError) as refusal:
        configured(f"[plans.p]\n{line}")
    assert said in refusal.value.message
