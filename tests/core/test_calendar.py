from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from tapeline.core.calendar import ALWAYS_OPEN, calendar_named, wall_clock
from tapeline.core.interval import DAY, HOUR, MONTH, WEEK, Interval
from tests.support.bars import ms


def test_weeks_open_on_monday_and_months_on_the_first():
    assert ALWAYS_OPEN.bar_at(ms("2026-09-02"), WEEK) == (ms("2026-08-31"), ms("2026-09-07"))
    assert ALWAYS_OPEN.bar_at(ms("2026-09-02"), MONTH) == (ms("2026-09-01"), ms("2026-10-01"))


def test_an_interval_that_does_not_divide_the_day_restarts_at_midnight():
    five_hours = Interval.parse("5h")
    last_of_day = ALWAYS_OPEN.bar_at(ms("2026-09-02T23:00"), five_hours)
    assert last_of_day == (ms("2026-09-02T20:00"), ms("2026-09-03"))


@pytest.mark.parametrize(
    ("instant", "interval", "time", "close"),
    [
        ("2024-07-01T19:45", HOUR, "2024-07-01T19:30", "2024-07-01T20:00"),
        ("2024-07-03T14:00", DAY, "2024-07-03", "2024-07-03T17:00"),  # a half day
        ("2024-07-03T18:00", HOUR, "2024-07-05T13:30", "2024-07-05T14:30"),  # then a holiday
        ("2024-12-02T14:00", HOUR, "2024-12-02T14:30", "2024-12-02T15:30"),  # winter time
        ("2024-03-26T14:00", WEEK, "2024-03-25", "2024-03-28T20:00"),  # Good Friday is shut
    ],
)
def test_new_york_bars_follow_the_exchange_hours(instant, interval, time, close):
    assert calendar_named("XNYS").bar_at(ms(instant), interval) == (ms(time), ms(close))


def test_the_trading_day_is_the_date_at_the_exchange():
    stamped = np.array([ms("2023-08-09T22:00")])
    assert calendar_named("XETR").days(stamped)[0] == ms("2023-08-10")


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"])
def test_wall_clock_agrees_with_zoneinfo(zone):
    instants = ms("2024-01-01") + 1_800_000 * np.arange(17_600)
    expected = [
        datetime.fromtimestamp(t / 1000, ZoneInfo(zone)).replace(tzinfo=UTC).timestamp() * 1000
        for t in instants
    ]
    assert wall_clock(instants, zone).tolist() == expected
