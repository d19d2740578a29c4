"""Operations' declared examples, called on any surface."""

import json
import re
from typing import NamedTuple
from urllib.parse import quote

from tapeline.operations.registry import operations

_PLACEHOLDER = re.compile(r"\{(\w+)((?:\.\w+)+)}")


class Outcome(NamedTuple):
    status: int
    """Of the HTTP reply."""
    is_refused: bool
    text: str


def over_rest(user, operation, arguments):
    rest = dict(arguments)
    path = re.sub(r"\{(\w+)[^}]*}", lambda match: quote(str(rest.pop(match[1]))), operation.path)
    sent = {"json": rest}
    if operation.method in ("GET", "DELETE") or operation.upload_bytes:
        files = [("files", tuple(upload)) for upload in rest.pop("files", ())]
        query = {name: v if isinstance(v, str) else json.dumps(v) for name, v in rest.items()}
        sent = {"params": query, "files": files or None}
    reply = user.http.request(operation.method, path, **sent)
    return Outcome(reply.status_code, reply.is_error, reply.content.decode(errors="replace"))


def over_mcp(path):
    def call(user, operation, arguments):
        reply = user.rpc("tools/call", {"name": operation.name, "arguments": arguments}, path=path)
        if reply.is_error:
            return Outcome(reply.status_code, True, reply.text)
        result = reply.json()["result"]
        return Outcome(
            200, result["isError"], "".join(c.get("text", "") for c in result["content"])
        )

    return call


SURFACES = {"rest": over_rest, "/mcp": over_mcp("/mcp"), "/v1/mcp": over_mcp("/v1/mcp")}


def surfaces_of(operation):
    return list(SURFACES) if operation.toolset else ["rest"]


def names_objects(operation):
    """Whether its example acts on something that another operation made."""
    return bool(_PLACEHOLDER.search(repr(dict(operation.example))))


class Examples:
    """Makes, as one user, the objects that examples refer to."""

    def __init__(self, user):
        self._user, self._results = user, {}

    def arguments(self, operation):
        return self._filled(dict(operation.example))

    def result(self, name):
        if name not in self._results:
            operation = operations()[name]
            outcome = over_rest(self._user, operation, self.arguments(operation))
            assert not outcome.is_refused, f"the example of {name}: {outcome.text}"
            self._results[name] = json.loads(outcome.text)
        return self._results[name]

    def _filled(self, value):
        if isinstance(value, dict):
            return {key: self._filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._filled(item) for item in value]
        if not isinstance(value, str):
            return value
        if match := _PLACEHOLDER.fullmatch(value):
            return self._part(match)
        return _PLACEHOLDER.sub(lambda match: str(self._part(match)), value)

    def _part(self, match):
        value = self.result(match[1])
        for key in match[2][1:].split("."):
            value = value[int(key) if isinstance(value, list) else key]
        return value
