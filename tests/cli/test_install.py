"""`tapeline mcp install`, into a home folder of the test's own."""

import json
import tomllib

import pytest
from mcp import Client, StdioServerParameters

from tapeline.cli.ai_apps import AI_APPS
from tests.support.command import tapeline


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE", "XDG_CONFIG_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path))


def existing(app, text):
    path = AI_APPS[app].path()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


async def test_what_is_written_starts_a_server_and_keeps_the_rest():
    path = existing("claude", '\ufeff{"theme": "é", "mcpServers": {"other": {"command": "x"}}}')
    tapeline("mcp", "install", "claude", "--write", "--demo")
    config = json.loads(path.read_text("utf-8"))
    assert (config["theme"], config["mcpServers"]["other"]) == ("é", {"command": "x"})
    async with Client(StdioServerParameters(**config["mcpServers"]["tapeline"])) as client:
        result = await client.call_tool("get_market_data", {"symbol": "BTCUSDT", "klines": 1})
    assert json.loads(result.content[0].text)["instrument"] == "SIM:BTCUSDT"


def test_over_http_it_makes_a_key_that_works(serve):
    server, path = (
        serve(database_url=None),
        existing("codex", '# mine\nmodel = "m"\n\n[mcp_servers.other]\nurl = "u"\n'),
    )
    tapeline("mcp", "install", "codex", "--write", "--url", server.url)
    assert path.read_text().startswith("# mine\n")
    servers = tomllib.loads(path.read_text())["mcp_servers"]
    entry = servers["tapeline"]
    assert (servers["other"], entry["url"]) == ({"url": "u"}, f"{server.url}/mcp")
    assert server.holder_of(None).rpc("ping", headers=entry["http_headers"]).is_success


def test_without_write_it_only_prints():
    printed = json.loads(tapeline("mcp", "install", "vscode").stdout)
    assert printed["servers"]["tapeline"]["args"][-2:] == ["mcp", "stdio"]
    assert not AI_APPS["vscode"].path().exists()
    assert (
        "https://t.example/mcp"
        in tapeline("mcp", "install", "chatgpt", "--url", "https://t.example").stdout
    )


def test_a_file_that_would_lose_something_is_left_alone():
    path = existing("cursor", '{\n// mine\n"mcpServers": {}}')
    assert "left as it is" in tapeline("mcp", "install", "cursor", "--write", exits=4).stderr
    assert "// mine" in path.read_text()
