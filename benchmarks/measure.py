"""Timing, load on a server, and peers in environments of their own."""

import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from http.client import HTTPResponse
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

_ids = count(1)
PEERS = Path(__file__).parent / "peers"
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "benchmark", "version": "1"},
}


def message(method, params=None, **more):
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params or {}} | more).encode()


def median_s(job: Callable[[], Any], repeat: int = 7, clock=time.process_time) -> float:
    """The median CPU time of a job, after one run to warm it."""
    job()
    times = []
    for _ in range(repeat):
        started = clock()
        job()
        times.append(clock() - started)
    return statistics.median(times)


def cpu_s(pid: int) -> float:
    """The CPU time that all threads of a process have used."""
    if sys.platform == "linux":  # Its POSIX clock is exact, where /proc counts in 10 ms.
        return time.clock_gettime(~pid << 3 | 2)
    return sum(psutil.Process(pid).cpu_times()[:2])


@cache
def peer_command(script: str) -> tuple[str, str]:
    """How to run a script of `peers/`, once its inline dependencies are installed."""
    uv, path = [sys.executable, "-m", "uv"], str(PEERS / script)
    subprocess.run([*uv, "sync", "-q", "--compile-bytecode", "--script", path], check=True)
    found = subprocess.check_output([*uv, "python", "find", "--script", path], text=True)
    os.environ["FASTMCP_CHECK_FOR_UPDATES"] = "off"
    return found.strip(), path


def peer(script: str, *arguments: object) -> Any:
    """The JSON on the last line that a peer's script prints."""
    printed = subprocess.check_output([*peer_command(script), *map(str, arguments)], text=True)
    return json.loads(printed.splitlines()[-1])


def tool_call(tool: str, /, **arguments: Any) -> bytes:
    params = {"name": tool, "arguments": arguments}
    return message("tools/call", params, id=next(_ids))


def tool_text(reply: bytes) -> str:
    result = json.loads(reply)["result"]
    assert not result.get("isError"), result
    return next(item["text"] for item in result["content"] if item["type"] == "text")


class Stdio(subprocess.Popen):
    """An MCP server on standard input and output, past its handshake."""

    def __init__(self, command: Sequence[Any], env: dict[str, str] | None) -> None:
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        super().__init__(command, env=env, stderr=subprocess.DEVNULL, **pipes)
        self.send(message("initialize", HELLO, id=0))
        self.stdin.write(message("notifications/initialized") + b"\n")

    def send(self, request: bytes) -> bytes:
        self.stdin.write(request + b"\n")
        self.stdin.flush()
        return self.stdout.readline()

    def __exit__(self, *details: Any) -> None:
        self.kill()
        super().__exit__(*details)


class Load:
    """Kept-alive connections to the server in process `pid`, light enough to share its cores."""

    def __init__(self, url: str, pid: int, key: str = "", connections: int = 8) -> None:
        self._url, self._pid, self._key = urlsplit(url), pid, key
        address = (self._url.hostname, self._url.port)
        self._sockets = [socket.create_connection(address) for _ in range(connections)]

    def send(self, request: bytes | str) -> bytes:
        """The reply to a body, which is posted to the URL, or to a GET of a path."""
        return self._round([request])[0]

    def per_call(self, requests: Iterable[bytes | str]) -> tuple[float, float]:
        """The server's CPU seconds and the wall seconds for each request."""
        requests, width = list(requests), len(self._sockets)
        cpu, wall = cpu_s(self._pid), time.perf_counter()
        for start in range(0, len(requests), width):
            self._round(requests[start : start + width])
        return (cpu_s(self._pid) - cpu) / len(requests), (time.perf_counter() - wall) / len(
            requests
        )

    def _round(self, requests: Sequence[bytes | str]) -> list[bytes]:
        for connection, request in zip(self._sockets, requests, strict=False):
            connection.sendall(self._encoded(request))
        return [_read_reply(connection) for connection in self._sockets[: len(requests)]]

    def _encoded(self, request: bytes | str) -> bytes:
        is_get = isinstance(request, str)
        line, body = (f"GET {request}", b"") if is_get else (f"POST {self._url.path}", request)
        return (
            f"{line} HTTP/1.1\r\nhost: {self._url.netloc}\r\nauthorization: Bearer {self._key}\r\n"
            "accept: application/json, text/event-stream\r\ncontent-type: application/json\r\n"
            f"mcp-protocol-version: 2025-06-18\r\ncontent-length: {len(body)}\r\n\r\n"
        ).encode() + body


def _read_reply(connection: socket.socket) -> bytes:
    reply = HTTPResponse(connection)
    reply.begin()
    body = reply.read()
    assert reply.status == 200 and b'"isError":true' not in body, body[:500]
    return body
