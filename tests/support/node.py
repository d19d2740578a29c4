"""Scripts in `tests/node`, which use the official TypeScript SDK."""

import json
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "node"


def node_command(script, *arguments):
    node = FOLDER / "node_modules" / ".bin" / "node"
    if not node.exists():
        pytest.skip("needs `npm install --prefix tests/node`")
    return [str(node), str(FOLDER / script), *map(str, arguments)]


def run_node(script, *arguments, env=None):
    """The JSON that a script prints."""
    command = node_command(script, *arguments)
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)
