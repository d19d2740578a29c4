import csv
import json

from tests.support.command import tapeline

LOOPS = """
@each_bar
def spin(previous, x):
    while x > 0:
        x = x + 1
    return x
plot(spin(close))
"""


def test_a_file_runs_on_two_markets_side_by_side_and_writes_its_trades(tmp_path):
    script, out = tmp_path / "cross.tl", tmp_path / "trades.csv"
    source = (
        "n = input(20)\r\nenter_long(close > sma(close, n))\r\nexit_long(close < sma(close, n))"
    )
    script.write_text(source, "utf-8-sig")
    flags = "--on", "BTCUSDT, ETHUSDT,NOPE", "--bars", 300, "--set", "n=10", "--out", out, "--demo"
    done = tapeline("run", script, *flags, exits=4)
    counts = next(line for line in done.stdout.splitlines() if line.startswith("trade_count"))
    with out.open() as file:
        traded = [row["instrument"] for row in csv.DictReader(file) if row["simulated"]]
    assert counts.split()[1:] == [str(traded.count(f"SIM:{x}USDT")) for x in ("BTC", "ETH")]
    assert "NOPE: The run failed. Unknown symbol" in done.stderr


def test_a_run_not_waited_for_is_done_by_the_command_that_waits():
    sweep = "--sweep", "fast_length=5..15:5", "--bars", 200, "--no-wait", "--json", "--demo"
    sweep += "--as-of", "2024-06-01T00:30Z"
    queued = json.loads(tapeline("run", "tapeline/ema-cross", "--on", "BTCUSDT", *sweep).stdout)
    assert queued["status"] == "queued"
    run = json.loads(tapeline("runs", "get", queued["id"], "--wait", "--json", "--demo").stdout)
    assert run["summary"]["sweep"]["settings_tried"] == 3
    assert run["summary"]["window"]["to"] == "2024-06-01T00:00:00.000Z"


def test_exit_codes_tell_a_bad_script_from_a_failed_run_on_a_server(demo):
    remote = {"url": demo.url, "token": demo.key}
    tapeline("run", "emaa(close, 3)", "--on", "BTCUSDT", exits=1, **remote)
    failed = tapeline("run", LOOPS, "--on", "BTCUSDT", "--bars", 5, exits=2, **remote)
    assert "steps" in failed.stderr
    reader = remote | {"token": demo.new_key(scopes=["scripts:read"])}
    tapeline("run", "close > open", "--on", "BTCUSDT", exits=3, **reader)
