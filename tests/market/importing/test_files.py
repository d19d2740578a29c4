"""Imported instruments, through the server and the command line."""

import json

from tests.support.command import tapeline

HEADER = "time,open,high,low,close,volume\n"


def hours(first, last, close=11):
    return HEADER + "".join(
        f"2025-01-06T{h:02}:00Z,10,12,9,{close},5\n" for h in range(first, last)
    )


def post(user, text, symbol="mine", **options):
    return user.http.post("/v1/files", params={"symbol": symbol} | options, content=text).json()


def closes(user, timeframe="1h"):
    answer = user.call("get_market_data", symbol="file:mine", timeframe=timeframe, klines=50)
    return [row["close"] for row in answer["data"][f"klines@{timeframe}"]][::-1]


def test_importing_again_merges(serve, database_url):
    server = serve()
    assert post(server, hours(0, 4))["symbol"] == "FILE:MINE"
    assert closes(server) == [11] * 4
    report = post(server, hours(2, 5, close=12) + hours(7, 8, close=10))
    assert (report["added"], report["changed"]) == (2, 2)
    assert report["gaps"]["longest"] == [
        {"after": "2025-01-06T04:00:00.000Z", "next": "2025-01-06T07:00:00.000Z"}
    ]
    assert closes(server) == [11, 11, 12, 12, 12, 10]
    assert closes(server, "4h") == [12, 10]
    post(server, hours(0, 2, close=9), replace="true")
    assert closes(server) == [9, 9]


def test_one_bad_file_stores_nothing(serve):
    server = serve()
    post(server, hours(0, 2))
    files = [("files", ("a.csv", hours(2, 5))), ("files", ("b.csv", hours(5, 8, close="x")))]
    error = server.http.post("/v1/files?symbol=mine", files=files).json()["error"]
    assert (error["code"], error["details"]) == ("invalid_file", {"file": "b.csv", "line": 2})
    assert closes(server) == [11, 11]


def test_accounts_have_their_own_names(serve, database_url):
    server = serve()
    bob = server.user("bob")
    post(server, hours(0, 2))
    post(bob, hours(0, 3, close=12))
    assert (closes(server), closes(bob)) == ([11, 11], [12, 12, 12])
    bob.http.delete("/v1/files/mine").raise_for_status()
    assert "Unknown symbol" in bob.refusal("get_market_data", symbol="FILE:MINE", klines=1)
    assert closes(server) == [11, 11]


def test_an_exchanges_calendar_ends_the_day(serve):
    server = serve()
    rows = "".join(f"2025-01-06 {hour}:30,10,12,9,11,5\n" for hour in range(9, 16))
    post(server, HEADER + rows, tz="America/New_York", calendar="xnys")
    at_the_close = {"symbol": "FILE:MINE", "timeframe": "1d", "as_of": "2025-01-06T21:00Z"}
    [day] = server.call("get_market_data", klines=1, **at_the_close)["data"]["klines@1d"]
    assert (day["time"], day["volume"]) == ("2025-01-06T00:00:00.000Z", 35)


def test_the_command_imports_beside_a_server_and_through_it(serve, tmp_path):
    server = serve(database_url=None)
    (tmp_path / "bars").mkdir()
    (tmp_path / "bars" / "a.csv").write_text(hours(0, 2))
    (tmp_path / "b.csv").write_text(hours(2, 4, close=12).replace("Z", ""))
    told = tapeline("import", tmp_path / "bars", "--symbol", "mine").stdout
    assert "FILE:MINE: 2 1h bars, 2025-01-06T00:00:00.000Z to 2025-01-06T01:00:00.000Z" in told
    assert closes(server) == [11, 11]
    remote = {"url": server.url, "token": server.key, "home": tmp_path / "elsewhere"}
    arguments = ("import", tmp_path / "b.csv", "--symbol", "mine", "--tz", "-01:00", "--json")
    assert json.loads(tapeline(*arguments, **remote).stdout)["first"] == "2025-01-06T03:00:00.000Z"
    assert closes(server) == [11, 11, 12, 12]
    assert "No such file" in tapeline("import", "none.csv", "--symbol", "x", exits=4).stderr
