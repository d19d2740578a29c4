import json

import pytest

from tapeline.cli import script_files
from tapeline.cli.commands.init import init
from tapeline.cli.options import Mode
from tapeline.core.errors import TapelineError
from tests.support.command import tapeline


@pytest.fixture
def server(serve):
    return serve(demo=True)


@pytest.fixture
def mode(server, monkeypatch):
    monkeypatch.setenv("TAPELINE_URL", server.url)
    monkeypatch.setenv("TAPELINE_TOKEN", server.key)
    return Mode()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    init(tmp_path / "work")
    monkeypatch.chdir(tmp_path / "work" / "scripts")
    return tmp_path / "work" / "scripts"


def statuses(outcomes):
    return [outcome["status"] for outcome in outcomes]


def test_init_keeps_what_the_user_wrote(folder):
    notes = folder.parent / "AGENTS.md"
    notes.write_text(f"# Mine\n\n{notes.read_text()}\nAfter.\n")
    before = notes.read_text()
    init(folder.parent)
    assert notes.read_text() == before


def test_each_template_is_a_script_of_its_kind(folder, mode):
    kinds = ["definition", "indicator", "strategy", "study"]
    for kind in kinds:
        script_files.start(kind, kind)
    assert [each["kind"] for each in script_files.validate(mode, [])] == kinds
    for slug, says in (("study", "exists already"), ("../Out", "cannot name a script")):
        with pytest.raises(TapelineError, match=says):
            script_files.start(slug, "study")


def test_neither_side_is_overwritten_unseen(folder, server, mode):
    def push(**force):
        return statuses(script_files.push(mode, [], {}, **{"force": False} | force))[0]

    def pull(**force):
        return statuses(script_files.pull(mode, [], **{"force": False} | force))[0]

    file = folder / "rule.tl"
    file.write_bytes(b"\xef\xbb\xbfx = 1\r\nclose > x\r\n")
    assert [push(), push()] == ["saved as rule@1", "same as rule@1"]
    server.call("save_script", slug="rule", source="close > 2\r\n")
    assert "version_conflict" in push()
    assert (pull(), file.read_text()) == ("written from rule@2", "close > 2\n")
    file.write_text("close > 3\n")
    assert pull().startswith("kept")
    server.call("save_script", slug="rule", source="close > 4\n")
    assert "version_conflict" in pull() and file.read_text() == "close > 3\n"
    assert script_files.diff(mode, ["rule"])[0]["diff"][-2:] == ["-close > 4", "+close > 3"]
    assert push(force=True) == "saved as rule@4"
    assert statuses(script_files.pull(mode, ["tapeline/rsi"], force=False)) == [
        "written from tapeline/rsi@1"
    ]


def test_push_saves_used_scripts_first_and_a_wrong_file_spares_the_rest(folder, server):
    (folder / "a-user.tl").write_text('close > use("z-line").line')
    (folder / "z-line.tl").write_text('plot(sma(close, 5), name="line")')
    (folder / "wrong.tl").write_text("\nclose > emaa(close, 5)")
    printed = tapeline("scripts", "push", exits=1, url=server.url, token=server.key).stdout
    assert "wrong.tl:2:9: error unknown_name" in printed
    assert [s["slug"] for s in server.call("list_scripts", scope="mine")["data"]] == [
        "a-user",
        "z-line",
    ]


def test_scan_takes_a_file_and_a_falling_sort(folder, server):
    (folder / "rule.tl").write_text("level = sma(close, 3)\nlevel > 1000")
    arguments = ("rule.tl", "--on", "ETHUSDT,BTCUSDT,SOLUSDT", "--sort", "-level", "--json")
    done = tapeline(
        "scan", *arguments, "--column", "max(level, 1)", url=server.url, token=server.key
    )
    rows = json.loads(done.stdout)["rows"]
    assert [row["symbol"] for row in rows] == ["SIM:BTCUSDT", "SIM:ETHUSDT"]
    assert rows[0]["max(level, 1)"] > rows[1]["max(level, 1)"]


@pytest.mark.parametrize(
    "command", [("alerts", "set", "BTCUSDT"), ("scan",), ("chart", "--script")]
)
def test_a_script_file_that_cannot_be_read_is_named(folder, command):
    (folder / "old.tl").write_bytes("# prix élevé\nclose > 1".encode("latin-1"))
    done = tapeline(*command, "old.tl", "--demo", cwd=folder.parent, exits=4)
    assert "old.tl is not UTF-8" in done.stderr
