"""The official conformance suite. It also fails if an expected failure starts to pass."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import environment
from tests.support.node import node_command

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    env = environment(home=tmp_path_factory.mktemp("conformance"))
    command = [sys.executable, HERE / "fixtures.py"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()
        process.terminate()


@pytest.mark.parametrize("path", ["/mcp", "/v1/mcp"])
@pytest.mark.parametrize(("year", "flags"), [(2025, []), (2026, ["--requirements", "2026-07-28"])])
def test_conformance(url, path, year, flags, tmp_path):
    suite = node_command(f"node_modules/conformance-{year}/dist/index.js", "server", *flags)
    command = [*suite, "--url", url + path, "--expected-failures", HERE / f"expected-{year}.yml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout.partition("SUMMARY")[2] + done.stderr
