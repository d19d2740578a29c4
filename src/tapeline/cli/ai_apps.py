"""Where each AI app keeps its MCP servers, and how it writes one."""

import json
import os
import shutil
from collections.abc import Callable, MutableMapping
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from platformdirs import user_config_path

from tapeline.core.errors import TapelineError

SERVER_NAME = "tapeline"
Entry = dict[str, Any]


class AiApp(NamedTuple):
    path: Callable[[], Path]
    table: str
    over_http: Callable[[str, str], Entry]
    """From the URL and the Authorization header."""
    names_type: bool = False

    def over_stdio(self, command: list[str], env: dict[str, str]) -> Entry:
        entry = {"command": command[0], "args": command[1:], "env": env}
        return ({"type": "stdio"} if self.names_type else {}) | entry

    def text_with(self, entry: Entry, existing: str = "") -> str:
        is_toml = self.path().suffix == ".toml"
        try:
            document = tomlkit.parse(existing) if is_toml else json.loads(existing.strip() or "{}")
            if not isinstance(document, MutableMapping):
                raise ValueError("it is not an object")
            document.setdefault(self.table, {})[SERVER_NAME] = entry
        except (ValueError, TypeError) as error:
            raise TapelineError(
                "invalid_file",
                f"{self.path()} is left as it is, since it could not be written back whole "
                f"({error}). Run this without --write, and paste the setup in.",
            ) from None
        if is_toml:
            return tomlkit.dumps(document)
        return json.dumps(document, indent=2, ensure_ascii=False) + "\n"

    def read(self) -> str:
        return self.path().read_text("utf-8-sig") if self.path().exists() else ""

    def write(self, text: str) -> None:
        """In one step, since the app may be reading it. A file that holds a key is private."""
        path = self.path().resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"{path.name}.{os.getpid()}")
        draft.touch(0o600)
        draft.write_text(text, "utf-8")
        if path.exists() and "Bearer " not in text:
            shutil.copymode(path, draft)
        draft.replace(path)


def _typed(url: str, authorization: str) -> Entry:
    return {"type": "http", "url": url, "headers": {"Authorization": authorization}}


def _bridged(url: str, authorization: str) -> Entry:
    """Claude Desktop's file takes only commands, and splits their arguments on spaces."""
    arguments = ["-y", "mcp-remote", url, "--header", "Authorization:${AUTHORIZATION}"]
    return {"command": "npx", "args": arguments, "env": {"AUTHORIZATION": authorization}}


def _folder(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / usual)


def _app_data(name: str) -> Path:
    return user_config_path(name, appauthor=False, roaming=True)


AI_APPS = {
    "claude": AiApp(
        lambda: _folder("CLAUDE_CONFIG_DIR", "") / ".claude.json", "mcpServers", _typed, True
    ),
    "claude-desktop": AiApp(
        lambda: _app_data("Claude") / "claude_desktop_config.json", "mcpServers", _bridged
    ),
    "cursor": AiApp(
        lambda: Path.home() / ".cursor" / "mcp.json",
        "mcpServers",
        lambda url, authorization: {"url": url, "headers": {"Authorization": authorization}},
    ),
    "codex": AiApp(
        lambda: _folder("CODEX_HOME", ".codex") / "config.toml",
        "mcp_servers",
        lambda url, authorization: {"url": url, "http_headers": {"Authorization": authorization}},
    ),
    "vscode": AiApp(lambda: _app_data("Code") / "User" / "mcp.json", "servers", _typed, True),
}

CONNECTOR_MENUS = {
    "claude-ai": "In claude.ai, open Settings, Connectors, Add custom connector",
    "chatgpt": "In ChatGPT, turn on developer mode, then open Settings, Connectors, Create",
}
