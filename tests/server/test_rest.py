import io

from arro3.io import read_parquet

from tapeline.core.table import encode
from tapeline.operations.tabular import to_csv

CANDLES = {"symbol": "BTCUSDT", "timeframe": "1d", "limit": 5}


def test_rows_come_as_csv_and_parquet(demo):
    rows = demo.http.get("/v1/klines", params=CANDLES).json()["data"]
    lines = demo.http.get("/v1/klines", params=CANDLES, headers={"accept": "text/csv"}).text.split()
    assert lines[1].startswith("{time},{open},{high},{low},{close}".format(**rows[0]))
    file = demo.http.get("/v1/klines", params=CANDLES | {"format": "parquet"}).content
    table = read_parquet(io.BytesIO(file)).read_all()
    assert table["close"].to_pylist() == [row["close"] for row in rows]


def test_an_empty_list_is_a_file_with_no_rows(demo):
    assert demo.http.get("/v1/runs?format=csv").text.split() == ["time"]
    file = demo.http.get("/v1/runs?format=parquet").content
    assert read_parquet(io.BytesIO(file)).read_all().num_rows == 0


def test_nested_values_become_columns():
    rows = [{"a": {"b": 1, "c": [1, 2]}}, {"a": None, "d": "x"}]
    assert to_csv(encode({"data": rows})).split() == [b"a.b,a.c,d", b'1,"[1,2]",', b",,x"]


def test_a_cell_that_starts_like_a_formula_stays_text(demo):
    demo.http.post("/v1/keys", json={"name": "=HYPERLINK(A1)"})
    assert ",'=HYPERLINK(A1)," in demo.http.get("/v1/keys?format=csv").text


def test_an_error_has_one_shape(demo):
    reply = demo.http.get("/v1/instrument")
    error = reply.json()["error"]
    assert (reply.status_code, error["code"]) == (404, "not_found")
    assert "Did you mean /v1/instruments" in error["message"]
    assert {"details", "request_id"} <= set(error)
    assert demo.http.get("/v1/instruments?q=a&q=b").status_code == 422
    assert demo.http.post("/v1/keys", content="{").status_code == 400


def test_a_list_pages_to_its_end(demo):
    whole = demo.http.get("/v1/instruments?limit=1000").json()["instruments"]
    paged, query = [], {"limit": 3}
    while query.get("cursor", "") is not None:
        page = demo.http.get("/v1/instruments", params=query).json()
        paged, query["cursor"] = paged + page["instruments"], page["next_cursor"]
    assert len(paged) > 3
    assert paged == whole


def test_a_repeated_write_happens_once(serve, database_url):
    server, same = serve(), {"idempotency-key": "k"}
    first, again = (server.http.post("/v1/keys", json={"name": "a"}, headers=same) for _ in "12")
    assert again.json()["id"] == first.json()["id"]
    assert [key["name"] for key in server.http.get("/v1/keys").json()["data"]].count("a") == 1
    assert server.http.post("/v1/keys", json={"name": "b"}, headers=same).status_code == 409
    other = server.user("bob").http.post("/v1/keys", json={"name": "a"}, headers=same)
    assert other.json()["id"] != first.json()["id"]
