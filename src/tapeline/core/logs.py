"""Log lines on standard error, as text or JSON, each with the id of the request behind it."""

import json
import logging
import sys
from contextvars import ContextVar
from typing import Protocol

from tapeline.core.times import iso


class Traced(Protocol):
    is_over: bool

    @property
    def id(self) -> str: ...


current_request: ContextVar[Traced | None] = ContextVar("current_request", default=None)


class _Lines(logging.Formatter):
    """More can be said about a record with `extra={"facts": {...}}`."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        facts = dict(getattr(record, "facts", {}))
        # A task keeps the context of the request that started it, and may outlive that request.
        if (request := current_request.get()) and not request.is_over:
            facts["request_id"] = request.id
        time, level = iso(int(record.created * 1000)), record.levelname.lower()
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            line = {"time": time, "level": level, "logger": record.name, "pid": record.process}
            line |= {"message": record.getMessage(), **facts}
            return json.dumps(line | {"exception": trace} if trace else line, default=str)
        # A caller's text in a message must not pass for a line of its own.
        message = "".join(char if char.isprintable() else " " for char in record.getMessage())
        text = " ".join([time, level, message, *(f"{k}={v}" for k, v in facts.items())])
        return f"{text}\n{trace}" if trace else text


def configure(level: str, log_format: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Lines(log_format == "json"))
    logging.basicConfig(handlers=[handler])
    # Only our own: libraries' debug lines hold URLs and headers, and so secrets.
    logging.getLogger("tapeline").setLevel(level.upper())
