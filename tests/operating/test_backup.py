"""Backups of a database with a row in every table, as each release wrote it."""

import json
import lzma
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from tapeline.core.errors import TapelineError
from tapeline.store.backup import back_up, restore
from tests.support import everything
from tests.support.alerts import firings, log_notices
from tests.support.command import serving, tapeline
from tests.support.levels import repeating
from tests.support.server import eventually

RELEASES = sorted(Path(__file__).with_name("releases").glob("*.json"))


def unpacked(release, file):
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(lzma.decompress(release.with_suffix(".db.xz").read_bytes()))
    return file


@pytest.fixture
def file(tmp_path):
    return unpacked(RELEASES[-1], tmp_path / "backup.db")


def rows_of(file):
    with closing(sqlite3.connect(file)) as connection:
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {n: sorted(connection.execute(f'SELECT * FROM "{n}"'), key=repr) for (n,) in names}


def lost(then, now, path=""):
    """Where `now` differs from `then`, but for keys that were added."""
    if isinstance(then, dict) and isinstance(now, dict):
        return [each for key in then for each in lost(then[key], now.get(key), f"{path}.{key}")]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return [each for pair in zip(then, now, strict=True) for each in lost(*pair, f"{path}[]")]
    return [] if then == now or path.endswith(everything.NOT_STORED) else [(path, then, now)]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_a_releases_data_opens_whole(release, tmp_path, database_url, serve, clock):
    noted, home = json.loads(release.read_text("utf-8")), tmp_path / "home"
    if database_url:
        restore(home, database_url, unpacked(release, tmp_path / "old.db"), displaced_to=None)
    else:
        unpacked(release, home / "tapeline.db")
    clock.set(noted["now_ms"])
    server = serve(**everything.PLANS)
    owner = server.holder_of(noted["key"])
    now = everything.shown(owner, noted["shown"])
    then_ids = [key["id"] for key in noted["shown"]["/v1/keys"]["data"]]
    keys = {key["id"]: key for key in now["/v1/keys"]["data"]}  # With this server's own.
    now["/v1/keys"]["data"] = [keys[each] for each in then_ids]
    assert lost(noted["shown"], now) == []

    # What is added gets numbers that are not in use.
    csv = b"date,open,high,low,close\n2024-01-02,10,12,9,11\n2024-01-03,11,13,10,12\n"
    assert owner.http.post("/v1/files?symbol=MORE", content=csv).is_success
    before = firings(owner)
    log_notices(server, 7)
    assert firings(owner)[:-1] == before


def test_every_value_survives_the_way_through_postgres(file, tmp_path, postgres):
    home, url = tmp_path / "home", postgres.new_database()
    restore(home, None, file, displaced_to=None)
    counts = back_up(home, None, tmp_path / "from-sqlite.db")
    assert restore(home, url, tmp_path / "from-sqlite.db", displaced_to=None) == counts
    back_up(home, url, tmp_path / "from-postgres.db")
    there, back = rows_of(tmp_path / "from-sqlite.db"), rows_of(tmp_path / "from-postgres.db")
    assert dict(there.pop("counters")) | {"restores": 2} == dict(back.pop("counters"))
    assert there == back
    assert all(counts[name] for name in counts.keys() & rows_of(file).keys())


def test_a_backup_under_writes_is_one_moment(serve, database_url, tmp_path):
    server, numbers = serve(), count()
    with repeating(lambda: log_notices(server, *(next(numbers) for _ in range(5))), 0):
        firings(server, 5)
        back_up(server.settings.home, database_url, tmp_path / "now.db")
    rows = rows_of(tmp_path / "now.db")
    assert len(rows["notifications"]) == dict(rows["counters"])["notifications"] >= 5
    assert (tmp_path / "now.db").stat().st_mode & 0o077 == 0


def test_a_serving_database_is_replaced_and_the_server_goes_on(database_url, file, tmp_path):
    noted, on = json.loads(RELEASES[-1].read_text("utf-8")), {"database_url": database_url}
    with serving(**on) as (process, owner):
        mine = {"slug": "oversold", "source": "close < 1"}
        assert owner.call("save_script", **mine)
        assert owner.call("get_script", script="oversold@1")["source"] == mine["source"]
        assert "--replace" in tapeline("restore", file, exits=4, **on).stderr
        done = json.loads(tapeline("restore", file, "--replace", "--json", **on).stdout)

        eventually(lambda: owner.http.get("/v1/me").status_code == 401, 60)
        owner.http.headers["authorization"] = f"Bearer {noted['key']}"
        eventually(lambda: owner.http.get("/v1/me").is_success, 60)
        assert owner.http.get("/v1/scripts/oversold@1").json()["source"] == "rsi(close, 14) < 30"
        assert process.poll() is None
    assert "close < 1" in repr(rows_of(done["replaced"])["script_versions"])


def spoil(file, how):
    if how == "newer":
        with closing(sqlite3.connect(file)) as connection, connection:
            connection.execute("UPDATE alembic_version SET version_num = '9999'")
    else:
        whole = file.read_bytes()
        file.write_bytes(
            {"cut": whole[: len(whole) // 2], "empty": b"", "text": b"a,b\n" * 999}[how]
        )


@pytest.mark.parametrize("how", ["cut", "empty", "text", "newer"])
def test_a_file_that_is_no_good_changes_nothing(how, file, tmp_path):
    home = unpacked(RELEASES[-1], tmp_path / "home/tapeline.db").parent
    back_up(home, None, tmp_path / "migrated.db")
    before = rows_of(home / "tapeline.db")
    spoil(file, how)
    with pytest.raises(TapelineError, match="Nothing was changed"):
        restore(home, None, file, displaced_to=tmp_path / "displaced.db")
    assert rows_of(home / "tapeline.db") == before


def test_a_backup_overwrites_nothing_and_invents_nothing(file, tmp_path):
    with pytest.raises(TapelineError, match="no database"):
        back_up(tmp_path / "mistyped", None, tmp_path / "new.db")
    home = unpacked(RELEASES[-1], tmp_path / "home/tapeline.db").parent
    with pytest.raises(TapelineError, match="exists already"):
        back_up(home, None, file)
    with pytest.raises(TapelineError, match="Cannot write in"):
        back_up(home, None, tmp_path / "no/such/folder.db")
