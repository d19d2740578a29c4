"""The `tapeline` command, in a process of its own."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

from tests.support.server import User

TAPELINE = [sys.executable, "-m", "tapeline"]


def environment(**settings):
    """This process's variables and the settings. It is offline unless given a relay."""
    settings = {"offline": "upstream_relay" not in settings} | settings
    given = {f"TAPELINE_{name.upper()}": str(v) for name, v in settings.items() if v is not None}
    return os.environ | given


def tapeline(*arguments, exits=0, cwd=None, stdin="", **settings):
    done = subprocess.run(
        [*TAPELINE, *map(str, arguments)],
        env=environment(**settings),
        cwd=cwd,
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=200,
    )
    assert done.returncode == exits, done.stdout + done.stderr
    return done


@contextmanager
def serving(*arguments, key=None, port=0, **settings):
    """`tapeline serve`: its process, and its owner, with the key that it printed unless given."""
    command = [*TAPELINE, "serve", "--port", str(port), *arguments]
    env = environment(**settings)
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            greeting = ""
            while "mcp install" not in greeting:
                line = process.stdout.readline()
                assert line, f"serve ended: {greeting}"
                greeting += line
            url = re.search(r"http://[\d.:]+", greeting)[0]
            owner = User(url, key or re.search(r"tl_live_\w+", greeting)[0])
            yield process, owner
            owner.disconnect()
        finally:
            process.terminate()
