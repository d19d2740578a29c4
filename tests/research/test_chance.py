"""How often studies and sweeps take noise for an edge."""

import numpy as np
import pytest

from tapeline.research.runs.overfitting import deflated_sharpe
from tapeline.research.runs.shifts import Shifts

TRIALS = 1000
BARS = 1500


def forward(steps, horizon):
    """The sum of the next steps after each bar."""
    total = np.cumsum(steps, axis=-1)
    result = np.full(steps.shape, np.nan)
    result[..., :-horizon] = total[..., horizon:] - total[..., :-horizon]
    return np.atleast_2d(result)


def slow_wave(rng, length):
    return np.convolve(rng.normal(size=BARS + length - 1), np.ones(length), "valid") / length**0.5


def sparse(rng):
    return forward(rng.normal(size=BARS), 6), rng.random(BARS) < 0.02, 6


def overlapping(rng):
    return forward(rng.normal(size=BARS), 48), rng.random(BARS) < 0.2, 48


def clustered(rng):
    events = (slow_wave(rng, 60) > 0.8) & (rng.random(BARS) < 0.6)
    return forward(rng.standard_t(3, BARS), 24), events, 24


def in_wild_times(rng):
    """As in real markets, the events come when the price moves most."""
    wildness = slow_wave(rng, 30)
    events = (wildness > 1) & (rng.random(BARS) < 0.3)
    return forward(rng.normal(size=BARS) * np.exp(wildness / 2), 6), events, 6


def made_from_the_price(rng):
    steps = rng.normal(size=BARS)
    is_low = np.convolve(steps, np.ones(14))[:BARS] < -4
    return forward(steps, 6), is_low & ~np.roll(is_low, 1), 6


def every_day_at_nine(rng):
    return forward(rng.normal(size=BARS), 3), np.arange(BARS) % 24 == 9, 3


def on_markets_that_move_together(rng):
    outcomes = forward(rng.normal(size=BARS) + 0.3 * rng.normal(size=(3, BARS)), 12)
    outcomes[2, :400] = np.nan
    return outcomes, np.tile(rng.random(BARS) < 0.03, (3, 1)), 12


def excludes_the_baseline(outcomes, events, horizon):
    interval = Shifts(outcomes, horizon).interval(np.atleast_2d(events))
    return interval and not interval[0] <= 0 <= interval[1]


@pytest.mark.parametrize(
    "trial",
    [
        sparse,
        overlapping,
        clustered,
        in_wild_times,
        made_from_the_price,
        every_day_at_nine,
        on_markets_that_move_together,
    ],
)
def test_on_noise_the_interval_is_wrong_about_once_in_twenty(trial):
    rng = np.random.default_rng(1)
    verdicts = [excludes_the_baseline(*trial(rng)) for _ in range(TRIALS)]
    share = np.mean([each for each in verdicts if each is not None])
    print(f"{trial.__name__}: {share:.1%} of {TRIALS}")
    assert 0.03 <= share <= 0.07


@pytest.mark.parametrize("trial", [sparse, every_day_at_nine])
def test_a_planted_effect_is_found_and_lies_in_the_interval(trial):
    rng, found, covered = np.random.default_rng(2), [], []
    for _ in range(100):
        _, events, horizon = trial(rng)
        steps = rng.normal(size=BARS) + 2 * np.roll(events, 1)
        low, high, _ = Shifts(forward(steps, horizon), horizon).interval(events[None])
        found.append(low > 0)
        # The baseline holds the planted moves too.
        alongside = (horizon - 1) * events.mean() if trial is sparse else 0
        covered.append(low <= 2 * (1 + alongside - horizon * events.mean()) <= high)
    assert np.mean(found) > 0.9 < np.mean(covered)


def test_strides_through_a_long_history_give_the_interval_of_every_shift(monkeypatch):
    rng = np.random.default_rng(3)
    outcomes = forward(rng.standard_t(4, (2, 150_001)), 12)
    outcomes[1, :30_000] = np.nan
    events = np.repeat(rng.random((2, 30_001)) < 0.01, 5, axis=1)[:, :150_001]
    strided = Shifts(outcomes, 12).interval(events)
    monkeypatch.setattr("tapeline.research.runs.shifts._LONG", np.inf)
    low, high, p_value = Shifts(outcomes, 12).interval(events)
    assert strided[:2] == pytest.approx((low, high), abs=0.04 * (high - low))
    assert strided[2] == pytest.approx(p_value, abs=0.03)


def test_events_get_no_credit_for_being_on_the_market_that_rose():
    rng = np.random.default_rng(4)
    outcomes = forward(rng.normal(size=(2, BARS)) + np.array([[0], [1]]), 6)
    events = rng.random((2, BARS)) < [[0], [0.1]]
    shifts = Shifts(outcomes, 6)
    assert shifts.baseline(events) == pytest.approx(np.nanmean(outcomes[1]))
    assert shifts.interval(events) == pytest.approx(Shifts(outcomes[1:], 6).interval(events[1:]))


def test_one_lucky_bar_is_not_significant():
    returns = np.append(np.zeros(999), 0.05)
    alike = np.full(3, returns.mean() / returns.std(ddof=1))
    assert deflated_sharpe(returns, alike).probability == pytest.approx(0.841, abs=1e-3)  # z = 1


def test_the_deflated_sharpe_ratio_matches_its_papers_example():
    """Bailey and López de Prado: Sharpe 2.5 over 1,250 days, skew -3, kurtosis 10, best of 100."""
    # Two values give a skew of -3 and a kurtosis of 10 when the rarer has this share.
    losses = round(1250 * (1 - 3 / 13**0.5) / 2)
    returns = np.where(np.arange(1250) < losses, -1.0, 0.0)
    returns = (returns - returns.mean()) / returns.std(ddof=1) + 2.5 / 250**0.5
    trials = np.resize([1.0, -1.0], 100)
    deflated = deflated_sharpe(returns, trials / trials.std(ddof=1) * (0.5 / 250) ** 0.5)
    assert deflated.luck == pytest.approx(0.1132, abs=1e-4)
    assert deflated.probability == pytest.approx(0.9004, abs=1e-3)
