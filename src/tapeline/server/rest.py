"""Operations as REST routes."""

import hashlib
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from starlette.formparsers import MultiPartException
from starlette.requests import Request as FormRequest
from starlette.routing import compile_path
from starlette.types import Message

from tapeline.access.idempotency import Idempotency
from tapeline.core.caller import Caller
from tapeline.core.compute import Compute
from tapeline.core.errors import InvalidArguments, Problem, TapelineError, did_you_mean, quoted
from tapeline.core.parts import Parts
from tapeline.core.table import encode
from tapeline.core.times import iso
from tapeline.operations.arguments import Upload
from tapeline.operations.dispatch import MAX_WAIT_S, admit, perform
from tapeline.operations.registry import Call, Operation, Picture, operations
from tapeline.operations.tabular import FORMATS
from tapeline.operations.tools import decode_arguments
from tapeline.research.runs.records import UNFINISHED
from tapeline.server.request import Request
from tapeline.server.stream import while_connected

OF_A_RUN = ("run_script", "get_run")


class Rest:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._routes: dict[str, dict[str, Operation]] = {}
        for operation in operations().values():
            self._routes.setdefault(operation.path, {})[operation.method] = operation
        self._patterns = [(compile_path(path)[0], path) for path in self._routes if "{" in path]

    async def handle(self, request: Request, caller: Caller) -> None:
        operation, in_path = self._find(request)
        call, request.operation = Call(caller, self._parts), operation.name
        try:
            await admit(call, operation)
            await self._answer(request, call, operation, in_path)
        except TapelineError as error:
            if not operation.field_route:
                raise
            await request.refuse(error, error.code, status="error", server_time=iso(call.now_ms()))

    def _find(self, request: Request) -> tuple[Operation, dict[str, str]]:
        path = request.path.rstrip("/")
        methods, in_path = self._routes.get(path), {}
        for pattern, template in self._patterns if methods is None else ():
            if match := pattern.match(path):
                methods, in_path = self._routes[template], match.groupdict()
                if request.method in methods:
                    break
        if methods is None:
            near = did_you_mean(path, self._routes)
            raise TapelineError("not_found", f"No route {quoted(path)}.{near}")
        if request.method not in methods:
            request.reply_headers.append((b"allow", ", ".join(methods).encode()))
            raise TapelineError("method_not_allowed", f"This route takes {', '.join(methods)}.")
        return methods[request.method], in_path

    async def _answer(
        self, request: Request, call: Call, operation: Operation, in_path: Mapping[str, str]
    ) -> None:
        given = _query_arguments(request)
        file_format = _file_format(request, operation, given)
        body = b""
        if operation.upload_bytes:
            body = await request.body(operation.upload_bytes)
            given["files"] = await _uploads(request, body)
        elif request.method != "GET" and (body := await request.body()):
            given |= decode_arguments(body)
        given |= in_path

        async def run() -> Any:
            wait_s = None if operation.upload_bytes else MAX_WAIT_S + 5
            # A poll whose client has left must not take anything from the queue.
            async with while_connected(request) if operation.effect == "drain" else nullcontext():
                result = await perform(call, operation, given, wait_s)
            if operation.field_route:
                return {"status": "ok", "server_time": iso(call.now_ms())} | result
            return result

        key = request.header(b"idempotency-key")
        if key and operation.effect != "read":
            asked = encode([operation.name, request.path, request.scope["query_string"]]) + body

            async def answer_and_kept() -> tuple[bytes, bytes]:
                result = await run()
                hidden = dict.fromkeys(operation.secret_keys)
                return encode(result), encode(result | hidden if hidden else result)

            digest = hashlib.sha256(asked).hexdigest()
            once = self._parts[Idempotency].once(call.account, key, digest, answer_and_kept)
            kept = await once
            status = _run_status(decode_arguments(kept)) if operation.name in OF_A_RUN else 200
            return await request.reply(status, kept)
        result = await run()
        if operation.name in OF_A_RUN and file_format == "json":
            return await request.reply(_run_status(result), encode(result))
        await self._send(request, result, file_format)

    async def _send(self, request: Request, result: Any, file_format: str) -> None:
        if isinstance(result, Picture):
            if result.data is None or "image/" in request.header(b"accept"):
                return await request.reply(200, result.image, result.media_type.encode(), _INERT)
            result = result.data | {"image": result.image, "media_type": result.media_type}
        if isinstance(result, str):
            return await request.reply(200, result.encode(), b"text/markdown; charset=utf-8")
        await send_as(self._parts, request, encode(result), file_format)


# An SVG that is opened on its own must not be able to run anything.
_INERT = [(b"content-security-policy", b"default-src 'none'; style-src 'unsafe-inline'")]


async def send_as(parts: Parts, request: Request, body: bytes, file_format: str) -> None:
    if file_format == "json":
        return await request.reply(200, body)
    media_type, write = FORMATS[file_format]
    await request.reply(200, await parts[Compute].run(lambda: write(body)), media_type.encode())


def _run_status(run: Mapping[str, Any]) -> int:
    return 202 if run.get("status") in UNFINISHED else 200


def _query_arguments(request: Request) -> dict[str, Any]:
    query = request.query
    if repeated := [name for name in query if len(query.getlist(name)) > 1]:
        message = "Give it once; a list has commas between its items."
        raise InvalidArguments([Problem(name, message, "repeated_parameter") for name in repeated])
    return dict(query)


def _file_format(request: Request, operation: Operation, given: dict[str, Any]) -> str:
    if "format" in given and "format" not in operation.arguments.model_fields:
        asked = str(given.pop("format")).lower()
        if asked != "json" and asked not in FORMATS:
            raise InvalidArguments([Problem("format", f"Use json, {' or '.join(FORMATS)}.")])
        return asked
    accept = request.header(b"accept")
    return next(
        (name for name, (kind, _) in FORMATS.items() if accept == kind.split(";")[0]), "json"
    )


async def _uploads(request: Request, body: bytes) -> list[Upload]:
    if not request.header(b"content-type").startswith("multipart/form-data"):
        return [Upload("upload", body)]

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    try:
        async with FormRequest(request.scope, receive).form() as form:
            files = [file for _, file in form.multi_items() if not isinstance(file, str)]
            return [Upload(file.filename or "upload", await file.read()) for file in files]
    except (MultiPartException, ValueError) as error:
        raise TapelineError("invalid_request", f"The upload cannot be read: {error}") from None
