"""The official Python and TypeScript clients, over HTTP and stdio, against the real command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError

from tests.support.bars import ms, random_bars
from tests.support.command import TAPELINE, environment, serving
from tests.support.exchange import Exchange
from tests.support.node import run_node

BARS = random_bars(600)
MARKET = {"symbol": "BINANCE:BTCUSDT", "timeframe": "1h", "as_of": "2025-01-31T00:00Z"}
CALLS = [
    ("get_market_data", MARKET | {"klines": 3}),
    ("get_market_indicators", MARKET | {"indicators": [{"type": "sma", "period": 5}], "limit": 1}),
]


def check(tools, answers):
    assert {"list_instruments", "get_market_data", "get_system_info", "read_docs"} <= set(tools)
    candles, indicators = answers
    assert BARS.available[-1] == ms(MARKET["as_of"])
    assert [row["close"] for row in candles["data"]["klines@1h"]] == list(BARS["close"][:-4:-1])
    [sma] = indicators["data"]["indicators"]["sma"]["values"]
    assert sma["value"] == pytest.approx(sum(BARS["close"][-5:]) / 5)


async def check_python(connection):
    async with connection as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        results = [await client.call_tool(*call) for call in CALLS]
    check(tools, [json.loads(result.content[0].text) for result in results])


def over_stdio(*flags, **settings):
    command, *arguments = [*TAPELINE, "mcp", "stdio", *flags]
    return StdioServerParameters(command=command, args=arguments, env=environment(**settings))


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    with Exchange() as exchange:
        exchange.add("BINANCE:BTCUSDT", "1h", BARS)
        yield {"home": tmp_path_factory.mktemp("clients"), "upstream_relay": exchange.url}


@pytest.fixture(scope="module")
def owner(settings):
    with serving(**settings) as (_, user):
        yield user


@pytest.mark.parametrize("mode", ["legacy", "auto"])
class TestEachRevision:
    @pytest.mark.parametrize("path", ["/mcp", "/v1/mcp"])
    async def test_python_over_http(self, owner, path, mode):
        await check_python(owner.client(path, mode=mode))

    async def test_python_over_stdio(self, settings, mode):
        await check_python(Client(over_stdio(**settings), mode=mode))

    @pytest.mark.parametrize("path", ["/mcp", "/v1/mcp"])
    def test_typescript_over_http(self, owner, path, mode):
        check(**run_node("candles.mjs", mode, json.dumps(CALLS), owner.url + path, owner.key))

    def test_typescript_over_stdio(self, settings, mode):
        command = [*TAPELINE, "mcp", "stdio"]
        check(
            **run_node(
                "candles.mjs", mode, json.dumps(CALLS), *command, env=environment(**settings)
            )
        )


def test_standard_output_is_only_json_rpc(tmp_path):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    messages = [
        {
            "id": 1,
            "method": "initialize",
            "params": hello | {"clientInfo": {"name": "t", "version": "1"}},
        },
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
        {"id": 3, "method": "tools/call", "params": {"name": "get_system_info"}},
    ]
    command = [*TAPELINE, "mcp", "stdio", "--toolsets", "data"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment(log_level="debug"), **pipes) as process:
        process.stdin.write("".join(json.dumps(m | {"jsonrpc": "2.0"}) + "\n" for m in messages))
        process.stdin.flush()
        replies = [json.loads(process.stdout.readline()) for _ in range(3)]
        process.stdin.close()
        assert process.stdout.read() == ""
    assert process.returncode == 0
    results = {reply["id"]: reply["result"] for reply in replies}
    assert "generate_chart" not in [tool["name"] for tool in results[2]["tools"]]
    assert not results[3]["isError"]


async def test_the_kept_list_of_tools_is_that_of_the_toolsets(tmp_path):
    async def listed(*flags):
        async with Client(over_stdio(*flags)) as client:
            return (await client.list_tools()).tools

    made, kept, narrow = await listed(), await listed(), await listed("--toolsets", "data")
    assert kept == made
    assert narrow == made[: len(narrow)] != made


async def test_a_start_that_fails_tells_the_client_why():
    async with Client(over_stdio("--toolsets", "chart")) as client:
        with pytest.raises(MCPError, match="Did you mean charts"):
            await client.list_tools()


async def test_the_wheel_holds_all_that_is_served(settings, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[2], check=True, capture_output=True)
    [wheel], site = tmp_path.glob("*.whl"), tmp_path / "site"
    subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, site], check=True)
    env = environment(**settings | {"home": tmp_path / "home"}) | {"PYTHONPATH": os.fspath(site)}
    imported = [sys.executable, "-c", "import tapeline; print(tapeline.__file__)"]
    assert str(site) in subprocess.check_output(imported, env=env, cwd=tmp_path, text=True)
    manual = [*TAPELINE, "call", "read_docs", '{"topic": "import"}']
    assert subprocess.check_output(manual, env=env, cwd=tmp_path).startswith(b"# Import")
    arguments = [*TAPELINE[1:], "mcp", "stdio"]
    server = StdioServerParameters(command=TAPELINE[0], args=arguments, env=env, cwd=tmp_path)
    await check_python(Client(server))
