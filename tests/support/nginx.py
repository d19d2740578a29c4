"""A real nginx, with its files in a folder of the test's."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.server import eventually


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def nginx(site, port, folder):
    program = shutil.which("nginx") or pytest.skip("needs nginx")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}}"
        f"http {{ access_log off; {folders} {site} }}"
    )
    command = [program, "-e", folder / "nginx.log", "-c", folder / "nginx.conf"]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: is_listening(port))
            yield
        finally:
            process.terminate()
