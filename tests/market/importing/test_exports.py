"""Files as vendors export them, against the readings that come with them."""

import csv

import pytest

from tests.support.bars import ms
from tests.support.shared import DATA, shared_file

EXPECTED = DATA / "exports" / "expected.csv"
READINGS = (
    list(csv.DictReader(EXPECTED.read_text("utf-8").splitlines())) if EXPECTED.exists() else []
)
TOLD = {
    "histdata.csv": {"tz": "UTC-5"},
    "damaged_wrong_header.csv": {"columns": "time,open,high,low,close,volume"},
}


@pytest.fixture(scope="module")
def later(demo):
    demo.clock.set(ms("2027-01-01"))
    return demo


def upload(server, name, **options):
    files = {"files": (name, shared_file(f"exports/{name}").read_bytes())}
    return server.http.post("/v1/files", params={"symbol": name} | options, files=files).json()


def stored(server, name, timeframe):
    asked = {"symbol": f"FILE:{name}", "timeframe": timeframe, "limit": 1000}
    newest = server.http.get("/v1/klines", params=asked).json()["data"]
    before = {"until_ms": ms(newest[-1]["time"]) - 1, "since_ms": 10**12}
    older = server.http.get("/v1/klines", params=asked | before).json()["data"] or []
    return sorted([*newest, *older], key=lambda row: row["time"])


@pytest.mark.parametrize("reading", [r for r in READINGS if r["interval"]], ids=lambda r: r["file"])
def test_an_export_reads_as_expected(later, reading):
    name = reading["file"]
    report = upload(later, name, **TOLD.get(name, {}))
    assert report.get("timeframe") == reading["interval"], report
    assert report["files"][0]["order"] == reading["order_in_file"]
    rows = stored(later, name, reading["interval"])
    assert len(rows) == int(reading["rows"])
    assert ms(rows[0]["time"]) == ms(reading["first_time_utc"])
    assert ms(rows[-1]["time"]) == ms(reading["last_time_utc"])
    first_open = pytest.approx(float(reading["first_open"])) if reading["first_open"] else None
    assert rows[0]["open"] == first_open
    assert rows[-1]["close"] == pytest.approx(float(reading["last_close"]), rel=1e-11)


@pytest.mark.parametrize(
    ("name", "volume"),
    [
        ("tradingview_unix.csv", 795.150377),
        ("mt5_bars.csv", 6070),
        ("histdata.csv", None),
        ("binance_spot_ms.csv", 2001.56071),
    ],
)
def test_the_right_column_is_the_volume(later, name, volume):
    report = upload(later, name, replace="true")
    assert stored(later, name, report["timeframe"])[0]["volume"] == volume


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("damaged_excel_timestamps.csv", "line 2: A spreadsheet has rounded the time"),
        ("damaged_wrong_header.csv", "the columns are not what they seem"),
    ],
)
def test_a_damaged_export_is_refused(later, name, cause):
    assert cause in upload(later, name)["error"]["message"]
