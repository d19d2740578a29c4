"""The server that `tapeline login` chose, and its key, in a file that only the user can read."""

import json
import re
from pathlib import Path

from tapeline.core.errors import TapelineError

_FILE = "login.json"


def server_url(url: str) -> str:
    """People paste the MCP endpoint's URL as often as the server's."""
    return re.sub(r"(?<!/)(/v1)?(/mcp)?/?(\?.*)?$", "", url.strip(), count=1)


def saved_login(home: Path) -> dict[str, str]:
    """Its `url` and `token`; empty if there is none."""
    path = home / _FILE
    try:
        saved = json.loads(path.read_bytes())
        return {"url": saved["url"], "token": saved["token"]}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, KeyError, TypeError):
        message = f"{path} cannot be read. Delete it, and run `tapeline login` again."
        raise TapelineError("invalid_request", message) from None


def save_login(home: Path, url: str, token: str) -> None:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = home / f"{_FILE}.new"
    draft.touch(mode=0o600)
    draft.write_text(json.dumps({"url": url, "token": token}), "utf-8")
    draft.replace(home / _FILE)


def forget_login(home: Path) -> None:
    (home / _FILE).unlink(missing_ok=True)
