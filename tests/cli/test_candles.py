import csv
import json
import subprocess

import pytest

from tests.support.bars import random_bars
from tests.support.command import TAPELINE, environment, tapeline


def test_a_long_window_is_paged_from_a_server(server, exchange):
    bars = random_bars(1356)
    exchange.add("BINANCE:BTCUSDT", "1h", bars)
    asked = ("candles", "BINANCE:BTCUSDT", "--from", "2025-01-07", "--csv")
    printed = tapeline(*asked, url=server.url, token=server.key).stdout
    assert [float(row["close"]) for row in csv.DictReader(printed.splitlines())] == [
        *bars["close"][24:]
    ]


def test_a_table_says_that_it_is_simulated_and_json_has_the_same_rows():
    asked = ("candles", "btc", "-n", "2", "--tf", "1d", "--as-of", "2025-01-01", "--demo")
    title, _, *lines = tapeline(*asked).stdout.splitlines()
    rows = json.loads(tapeline(*asked, "--json").stdout)["data"]
    assert title.startswith("SIM:BTCUSDT 1d, simulated")
    assert [line.split()[:2] for line in lines] == [[r["time"], str(r["open"])] for r in rows]
    assert rows[-1]["time"].startswith("2024-12-31")


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["candles", "BTCUSTD", "--demo"], 4, "Did you mean SIM:BTCUSDT"),
        (["candles", "BTCUSDT", "--limt", "1"], 4, "--limit"),
        (["candles", "BINANCE:BTCUSDT", "--offline"], 5, "offline"),
    ],
)
def test_exit_codes(arguments, code, cause):
    assert cause in tapeline(*arguments, exits=code).stderr


def test_a_reader_that_leaves_early_is_no_error():
    command = [*TAPELINE, "candles", "BTCUSDT", "-n", "3000", "--csv", "--demo"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(), **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_bash_completes_a_command():
    script = tapeline("completion", "bash").stdout
    ask = 'COMP_WORDS=(tapeline can); COMP_CWORD=1; _tapeline; echo "${COMPREPLY[@]}"'
    done = subprocess.run(["bash"], input=f"{script}\n{ask}", capture_output=True, text=True)
    assert done.stdout.split() == ["candles"]
