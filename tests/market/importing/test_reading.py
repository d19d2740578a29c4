"""One clean file, saved again as people and their programs save it."""

import gzip
import io
import json
import zipfile
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from arro3.core import Array, DataType, Table
from arro3.io import write_ipc, write_parquet
from hypothesis import given
from hypothesis import strategies as st

from tapeline.core.errors import TapelineError
from tapeline.core.interval import Interval
from tapeline.core.series import PRICE_COLUMNS
from tapeline.core.times import DAY_MS, HOUR_MS, to_datetime
from tapeline.market.importing import formats
from tapeline.market.importing.options import Options, parse_zone
from tapeline.market.importing.reading import read_files
from tests.support.bars import ms, random_bars

BARS = random_bars(120, "4h", price=2500)
NAMES = [*PRICE_COLUMNS, "volume"]
HEADER = ["Date", "Open", "High", "Low", "Close", "Volume"]
ROWS = [
    [to_datetime(time), *(float(BARS[name][row]) for name in NAMES)]
    for row, time in enumerate(BARS.time)
]
TIMES = {
    "iso": lambda t: t.isoformat(),
    "zulu": lambda t: f"{t:%Y-%m-%dT%H:%M:%S}.000Z",
    "tokyo": lambda t: t.astimezone(ZoneInfo("Asia/Tokyo")).isoformat(" "),
    "dotted": lambda t: f"{t:%d.%m.%Y %H:%M}",
    "american": lambda t: f"{t.month}/{t.day}/{t:%y %I:%M:%S %p}",
    "midnight left out": lambda t: f"{t:%Y/%m/%d %H:%M}".removesuffix(" 00:00"),
    "named month": lambda t: f"{t:%a, %b %d, %Y %H:%M}",
    "short month": lambda t: f"{t:%d-%b-%Y %H:%M} GMT+0000",
    "compact": lambda t: f"{t:%Y%m%d %H%M%S}",
    "digits": lambda t: f"{t:%Y%m%d%H%M}",
    "seconds": lambda t: f"{t.timestamp():.0f}",
    "seconds with a point": lambda t: f"{t.timestamp():.1f}",
    "nanoseconds": lambda t: f"{t.timestamp():.0f}000000000",
    "serial": lambda t: f"{t.timestamp() / 86400 + 25569:.8f}",
}
NUMBERS = {
    "plain": repr,
    "comma": lambda v: repr(v).replace(".", ","),
    "grouped": lambda v: f"{v:,.3f}",
    "german": lambda v: f"{v:,.3f}".translate(str.maketrans(",.", ".,")),
    "french": lambda v: f"{v:,.3f} €".replace(",", "\xa0").replace(".", ","),
    "swiss": lambda v: f"{v:,.3f}".replace(",", "'"),
    "dollars": lambda v: f"${v}",
    "scientific": lambda v: f"{v:.8E}",
}


def written(time="iso", number="plain", separator=",", header=HEADER, rows=ROWS):
    cells = [header, *([TIMES[time](row[0]), *map(NUMBERS[number], row[1:])] for row in rows)]
    quote = lambda cell: f'"{cell}"' if separator in cell else cell  # noqa: E731
    return [separator.join(map(quote, row)) for row in cells if row]


def read(*contents, **options):
    def as_bytes(content):
        return content if isinstance(content, bytes) else "\n".join([*content, ""]).encode()

    files = [(f"f{number}.csv", as_bytes(each)) for number, each in enumerate(contents)]
    return read_files(files, Options(**options))


def refusal(*contents, **options):
    with pytest.raises(TapelineError) as raised:
        read(*contents, **options)
    return raised.value.message


def assert_clean(result):
    assert str(result.interval) == "4h"
    assert result.bars.time.tolist() == BARS.time.tolist()
    for name in NAMES:
        assert result.bars[name].tolist() == pytest.approx(BARS[name].tolist(), rel=1e-14)


def candles_at(times):
    return ["time,open,high,low,close", *(f"{time},10,12,9,11" for time in times)]


@pytest.mark.parametrize("time", TIMES)
def test_spellings_of_a_time(time):
    assert_clean(read(written(time)))


@given(
    time=st.sampled_from(sorted(TIMES)),
    number=st.sampled_from(sorted(NUMBERS)),
    separator=st.sampled_from(",;\t|"),
    case=st.sampled_from([str.upper, str.lower, "<{}>".format, " {} ".format]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from([[], ["Cours de l'été", ""], ["sep=;"], ["Exported,2025-02-01,3"]]),
    footer=st.sampled_from([[], ["", "Source: our desk, 2025"]]),
    newest_first=st.booleans(),
    empty_rows=st.booleans(),
)
def test_any_way_of_saving(
    time, number, separator, case, line_end, encoding, title, footer, newest_first, empty_rows
):
    rows = ROWS[::-1] if newest_first else ROWS
    lines = written(time, number, separator, [*map(case, HEADER)], rows)
    lines[30:30] = ["", separator * 5] * empty_rows
    assert_clean(read(line_end.join([*title, *lines, *footer]).encode(encoding)))


def test_no_header_and_a_clock_of_its_own():
    lines = [f"{t:%Y.%m.%d,%H:%M},{','.join(map(repr, values))}" for t, *values in ROWS]
    assert_clean(read(lines))


def test_a_kline_has_its_taker_volume():
    lines = [f"{t},10,12,9,11,100,{t + 59_999},1100,7,60,660,0" for t in (1.7e12, 1.7e12 + 60_000)]
    bars = read([line.replace(".0", "") for line in lines]).bars
    assert [bars[name][0] for name in ("buy_volume", "quote_volume", "trades")] == [60, 1100, 7]


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def arrow(write):
    times = Array(BARS.time.tolist(), DataType.int64()).cast(DataType.timestamp("ms"))
    columns = {name: Array(BARS[name].tolist(), DataType.float64()) for name in NAMES}
    write(Table.from_pydict({"date": times} | columns), file := io.BytesIO())
    return file.getvalue()


def workbook(extra_cell=None):
    frame = pd.DataFrame([[t.replace(tzinfo=None), *rest] for t, *rest in ROWS], columns=HEADER)
    with pd.ExcelWriter(file := io.BytesIO()) as writer:
        pd.DataFrame({"Notes": ["From the broker"]}).to_excel(writer, sheet_name="About")
        frame.to_excel(writer, sheet_name="Bars", startrow=2, startcol=1, index=False)
        if extra_cell:
            writer.sheets["Bars"][extra_cell] = 1
    return file.getvalue()


LISTS = [[int(t.timestamp() * 1000), *rest] for t, *rest in ROWS]
RECORDS = [dict(zip("tohlcv", row, strict=True)) for row in LISTS]


@pytest.mark.parametrize(
    "content",
    [
        lambda: gzip.compress("\n".join(written()).encode()),
        lambda: zipped(
            a="\n".join(written(rows=ROWS[:70])), b="\n".join(written(rows=ROWS[60:])), README="Hi"
        ),
        lambda: arrow(write_parquet),
        lambda: arrow(write_ipc),
        workbook,
        lambda: json.dumps(LISTS).encode(),
        lambda: json.dumps({"code": 0, "result": {"list": RECORDS}}, indent=1).encode(),
        lambda: json.dumps({key: [row[key] for row in RECORDS] for key in "tohlcv"}).encode(),
        lambda: "\n".join(map(json.dumps, RECORDS)).encode(),
    ],
    ids="gzip zip parquet feather excel json nested columns lines".split(),  # noqa: SIM905
)
def test_formats(content):
    assert_clean(read(content()))


def test_what_is_set_aside_is_reported_by_line():
    lines = written()
    lines[3] = lines[3].split(",")[0] + ",null,null,null,null,null"
    result = read([*lines[:10], lines[0], *lines[10:], lines[5], "Total,1,2,3,4,5"])
    assert [each["lines"] for each in result.files[0]["set_aside"]] == [[11, 124], [4]]
    assert (len(result.bars), result.repeats) == (119, 1)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2025-01-06T16:00Z,10,12,9,1O,5", "The close '1O' is not a number"),
        ("2025-01-06T16:00Z,10,9,12,11,5", "the high is not the highest"),
        ("2025-01-06T16:00Z,10,12,9,11,-5", "The volume cannot be -5"),
        ("2025-01-06T16:00Z,10,inf,9,11,5", "The high cannot be inf"),
        ("2025-02-30T16:00Z,10,12,9,11,5", "is not a time"),
        ("2025-01-06T16:00,10,12,9,11,5", "has no zone, while others have one"),
        (",10,12,9,11,5", "prices and no time"),
        ("2025-01-06T12:00Z,10,12,9,11,5", "is also on line 5, with other values"),
        ("2025-01-06T16:00Z,10,12,9,11,5,000", "more cells than there are columns"),
        ("2025-01-06T16:00Z,10,12,9,11,5,000,000", "more cells than there are columns"),
        ('2025-01-06T16:00Z,"10,12,9,11,5', "never closed"),
    ],
)
def test_a_damaged_row_is_named(row, cause):
    lines = written()
    lines[5] = row
    message = refusal(lines)
    assert message.startswith("f0.csv, line 6: ")
    assert cause in message


def test_a_file_that_broke_off():
    text = "\n".join(written())
    assert "line 121: The file ends in the middle" in refusal(text[: text.rindex(",") - 2].encode())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "No candles"),
        (b"<html><body>Too many requests</body></html>", "No candles"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "It is not CSV"),
        (gzip.compress(b"x" * 1000)[:-9], "damaged"),
        (b"[[1,2", "damaged"),
        (written(header=["a", "b", "c", "d", "e", "f"]), "Say what each is with `columns`"),
        (written(header=["Date", "Close", "Close", "Open", "Open", "x"]), "one market"),
        (candles_at(["2025-01-06"]), "Set `timeframe`"),
    ],
)
def test_what_is_no_file_of_candles(content, cause):
    assert cause in refusal(content)


def test_columns_can_be_named():
    assert_clean(read(written(header=list("abxdef")), columns=("time", *NAMES)))


def test_day_or_month_first():
    undecided = candles_at(f"0{day}/01/2025" for day in (1, 2, 3))
    assert "line 3: '02/01/2025' could have the day or the month first" in refusal(undecided)
    assert read(undecided, date_order="day_first").bars.time[-1] == ms("2025-01-03")
    assert read(undecided, date_order="month_first").bars.time[-1] == ms("2025-03-01")
    across_a_weekend = candles_at(f"01/0{day}/2025" for day in (2, 3, 6, 7))
    assert read(across_a_weekend).bars.time[-1] == ms("2025-01-07")


def test_a_comma_that_could_be_either():
    lines = ["date;close", "2025-01-06;1,234", "2025-01-07;1,236"]
    assert "line 2: The close '1,234' could have a decimal comma" in refusal(lines)
    assert read(lines, decimal="comma").bars["close"][0] == 1.234
    assert read(lines, decimal="point").bars["close"][0] == 1234
    assert "line 4" in refusal([*lines[:2], "2025-01-07;1,5", "2025-01-08;1.5"])


def test_a_zone_across_the_end_of_summer_time():
    zone, start = parse_zone("europe/berlin"), datetime(2024, 10, 26, 22, tzinfo=UTC)
    instants = [start + timedelta(hours=hour) for hour in range(6)]
    lines = candles_at(f"{each.astimezone(zone):%Y-%m-%d %H:%M}" for each in instants)
    assert read(lines, zone=zone).bars.time.tolist() == [t.timestamp() * 1000 for t in instants]
    assert "never was" in refusal(candles_at(["2024-03-31 01:00", "2024-03-31 02:00"]), zone=zone)


def test_an_unstated_zone_is_warned_of():
    assert "taken as UTC" in read(written("dotted")).warnings[0]
    assert not read(written("dotted", header=["Gmt time", *HEADER[1:]])).warnings
    assert (
        read(written("dotted"), zone=parse_zone("UTC-5")).bars.time[0] == BARS.time[0] + 5 * HOUR_MS
    )


@pytest.mark.parametrize(
    ("stamp", "days_early"),
    [("{}T00:00:00+02:00", 0), ("{}T14:30:00Z", 0), ("{}T22:00:00Z", 1), ("{}T20:00-04:00", 1)],
)
def test_a_daily_bar_has_its_trading_date_and_is_not_known_early(stamp, days_early):
    days = pd.bdate_range("2023-08-07", periods=10)
    stamps = [stamp.format((day - timedelta(days_early)).date()) for day in days]
    result = read(candles_at(stamps))
    assert result.bars.time.tolist() == [ms(str(day.date())) for day in days]
    assert result.bars.available.tolist() == [ms(each) + DAY_MS for each in stamps]
    assert result.calendar_name == "24/5 UTC"


@pytest.mark.parametrize(
    ("dates", "interval", "first"),
    [
        (["2025-01-05", "2025-01-12", "2025-01-19"], "1w", "2025-01-06"),
        (["2025-01-10", "2025-01-17", "2025-01-24"], "1w", "2025-01-06"),
        (["2025-01-31", "2025-02-28", "2025-03-31"], "1mo", "2025-01-01"),
        (["2025-01-10", "2025-01-13"], "1d", "2025-01-10"),
    ],
)
def test_weeks_and_months(dates, interval, first):
    result = read(candles_at(dates))
    assert (str(result.interval), result.bars.time[0]) == (interval, ms(first))


def test_times_that_mark_the_close():
    lines = candles_at(["2025-01-06 09:01", "2025-01-06 09:02"])
    assert read(lines, stamped_at_close=True).bars.time[0] == ms("2025-01-06T09:00")
    lines = ["close_time,close", "1736154059999,1", "1736154119999,2"]
    assert read(lines).bars.time[0] == ms("2025-01-06T09:00")


def test_timeframes_do_not_mix():
    hourly = candles_at(f"2025-06-01 {hour:02}:00" for hour in range(20))
    assert "Import each timeframe apart" in refusal(written(), hourly)
    assert "Is `timeframe` right" in refusal(hourly, interval=Interval.parse("4h"))


@pytest.mark.parametrize(
    "content",
    [
        lambda: gzip.compress(b"0" * 10**7),
        lambda: zipped(a="0" * 10**7),
        lambda: gzip.compress(gzip.compress(gzip.compress(b"0"))),
        lambda: workbook(extra_cell="XFD1048576"),
    ],
    ids=["gzip", "zip", "nested", "sprawling sheet"],
)
def test_what_unpacks_past_a_limit(monkeypatch, content):
    monkeypatch.setattr(formats, "MAX_UNPACKED_BYTES", 2**20)
    assert "one import takes up to" in refusal(content())
