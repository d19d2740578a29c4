import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tapeline.research.scripts import Scripts
from tests.support.workers import workers_busy

LINE = '# A moving average.\nn = input(5, min=2)\nplot(sma(close, n), name="line")\n'


@pytest.fixture
def server(serve):
    return serve(demo=True)


def test_validation_describes_a_script_and_saves_nothing(demo):
    checked = demo.call(
        "validate_script",
        source="n = input(20, max=50)\nline = sma(close, n)[2]\nplot(line)\n"
        'event("up", of("ETHUSDT", at("1d", obv())) > line, level=line)',
        settings={"n": 30},
    )
    interface = checked["interface"]
    assert (checked["ok"], checked["kind"], checked["diagnostics"]) == (True, "definition", [])
    assert interface["settings"] == {"n": {"default": 20, "value": 30, "max": 50}}
    assert (interface["outputs"], interface["payloads"]) == (["line"], {"up": ["level"]})
    assert (interface["timeframes"], interface["symbols"]) == (["1d"], ["ETHUSDT"])
    assert (interface["warmup_bars"], interface["from_origin"]) == (29 + 2 + 1, True)
    assert demo.call("list_scripts", scope="mine")["data"] == []


def test_a_wrong_script_is_an_answer_of_validation_and_a_refusal_of_saving(demo):
    source = "x = 1\nclose > emaa(close, 20)"
    checked = demo.call("validate_script", source=source)
    [found] = checked["diagnostics"]
    assert not checked["ok"]
    assert (found["line"], found["column"], found["code"]) == (2, 9, "unknown_name")
    assert "ema" in found["fix"]
    assert "Line 2, column 9" in demo.refusal("save_script", slug="wrong", source=source)
    reply = demo.http.post("/v1/scripts", json={"slug": "wrong", "source": source})
    assert (reply.status_code, reply.json()["error"]["code"]) == (422, "script_invalid")
    assert "No script" in demo.refusal("get_script", script="wrong")


def test_versions_never_change(database_url, server):
    first = server.call("save_script", slug="line", source=LINE)
    assert (first["ref"], first["description"]) == ("line@1", "A moving average.")
    assert server.call("save_script", slug="line", source=LINE, base_version=0)["changed"] is False
    edit = {"source": LINE.replace("sma", "ema"), "base_version": 1, "change_summary": "Faster"}
    assert server.http.put("/v1/scripts/line", json=edit).json()["version"] == 2
    stale = server.http.put("/v1/scripts/line", json=edit | {"source": "close"})
    assert (stale.status_code, stale.json()["error"]["code"]) == (409, "version_conflict")
    server.restart()
    assert server.call("get_script", script="line@1")["source"] == LINE
    assert server.call("get_script", slug="line")["source"] == edit["source"]
    assert "latest is 2" in server.refusal("get_script", script="line@3")
    versions = server.http.get("/v1/scripts/line/versions").json()["data"]
    assert [(v["version"], v["change_summary"]) for v in versions] == [(2, "Faster"), (1, None)]


def test_of_several_saves_on_one_base_only_one_is_taken(database_url, server):
    def save(number):
        body = {"slug": "race", "source": f"close > {number}", "base_version": 0}
        return server.http.post("/v1/scripts", json=body).status_code

    server.http.get("/health")
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(save, range(4))) == [200, 409, 409, 409]


def test_use_is_pinned_on_saving(server):
    def line_of(**script):
        program = server.run(lambda parts: parts[Scripts].compile("owner", **script))
        return program.script.plots["line"].values

    user = 'plot(use("line", n=9).line, name="line")'
    server.call("save_script", slug="line", source=LINE)
    saved = server.call("save_script", slug="user", source=user)
    assert saved["dependencies"] == [{"ref": "line@1", "as": "line", "version": 1}]
    server.call("save_script", slug="line", source=LINE.replace("sma", "ema"))
    assert line_of(ref="user") is line_of(source="line = sma(close, 9)\nline")
    assert line_of(source=user) is line_of(source="line = ema(close, 9)\nline")
    assert server.call("save_script", slug="user", source=user)["version"] == 2


def test_a_public_script_can_be_used_but_not_read(server):
    bob = server.user("bob")
    server.call("save_script", slug="secret", source=LINE)
    shared = {"slug": "shared", "source": 'plot(use("secret").line, name="line")'}
    server.call("save_script", **shared)
    assert "No script" in bob.refusal("get_script", script="owner/shared")
    server.call("save_script", **shared, visibility="public")
    assert [s["ref"] for s in bob.call("list_scripts", q="owner/")["data"]] == ["owner/shared@1"]
    seen = bob.http.get("/v1/scripts/owner/shared").json()
    assert seen["interface"]["outputs"] == ["line"] and "source" not in seen
    bob.call("save_script", slug="mine", source='close > use("owner/shared").line')
    both = 'a = use("owner/shared").line\na > use("owner/secret@1").line'
    assert [d["line"] for d in bob.call("validate_script", source=both)["diagnostics"]] == [2]
    server.call("save_script", **shared, visibility="private")
    assert bob.call("get_script", script="mine")["diagnostics"] == []
    assert not bob.call("validate_script", source='use("owner/shared").line')["ok"]


def test_built_in_scripts_are_listed_and_served_as_resources(demo):
    listed = demo.call("list_scripts", scope="library", limit=1000)["data"]
    assert listed and all(each["description"] and each["kind"] for each in listed)
    uris = [each["uri"] for each in demo.rpc("resources/list").json()["result"]["resources"]]
    assert "tapeline://scripts/tapeline/rsi" in uris
    read = demo.rpc("resources/read", {"uri": "tapeline://scripts/tapeline/rsi@1"}).json()
    assert "rsi(close, length)" in json.loads(read["result"]["contents"][0]["text"])["source"]
    assert "Did you mean tapeline/rsi?" in demo.refusal("get_script", script="rsi")


def test_scripts_are_checked_while_every_worker_is_busy(server):
    with workers_busy(server):
        assert server.call("validate_script", source="close > open")["ok"]
