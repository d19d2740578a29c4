"""The OpenAPI document, derived from the operations."""

from functools import cache
from typing import Any

from tapeline import __version__
from tapeline.core.table import encode
from tapeline.operations.registry import Operation, operations
from tapeline.operations.schemas import input_schema
from tapeline.server.rest import OF_A_RUN

_TEXT = {"type": "string"}
_ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {
            "type": "object",
            "required": ["code", "message", "details", "request_id"],
            "properties": {
                "code": _TEXT,
                "message": _TEXT,
                "details": {"type": "object"},
                "request_id": _TEXT,
            },
        }
    },
}


@cache
def openapi_document() -> bytes:
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations().values():
        path = operation.path.replace(":path}", "}")
        paths.setdefault(path, {})[operation.method.lower()] = _described(operation, path)
    return encode(
        {
            "openapi": "3.1.0",
            "info": {"title": "tapeline", "version": __version__},
            "security": [{"bearer": []}, {"apiKey": []}],
            "paths": dict(sorted(paths.items())),
            "components": {
                "schemas": {"Error": _ERROR},
                "securitySchemes": {
                    "bearer": {"type": "http", "scheme": "bearer"},
                    "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-KEY"},
                },
            },
        }
    )


def _described(operation: Operation, path: str) -> dict[str, Any]:
    schema = input_schema(operation.arguments)
    required, in_body = schema.get("required", []), {}
    takes_json = operation.method not in ("GET", "DELETE") and not operation.upload_bytes
    parameters = []
    for name, argument in schema["properties"].items():
        if f"{{{name}}}" in path:
            parameters.append({"name": name, "in": "path", "required": True, "schema": argument})
        elif takes_json:
            in_body[name] = argument
        elif name != "files":
            place = {"in": "query", "required": name in required, "explode": False}
            parameters.append({"name": name, **place, "schema": argument})
    if operation.effect != "read":
        parameters.append({"name": "Idempotency-Key", "in": "header", "schema": _TEXT})
    elif "format" not in schema["properties"]:
        formats = {"enum": ["json", "csv", "parquet"]}
        parameters.append({"name": "format", "in": "query", "schema": formats})
    error = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    described: dict[str, Any] = {
        "operationId": operation.name,
        "description": operation.description,
        "x-scopes": sorted(operation.scopes),
        "parameters": parameters,
        "responses": {
            "200": {"description": "The result", "content": {"*/*": {}}},
            "default": {"description": "A refusal or a failure", "content": error},
        },
    }
    if operation.name in OF_A_RUN:
        described["responses"]["202"] = {"description": "Not finished", "content": {"*/*": {}}}
    if takes_json:
        needed = [name for name in required if name in in_body]
        body = {"type": "object", "properties": in_body, "required": needed}
        described["requestBody"] = {"content": {"application/json": {"schema": body}}}
    elif operation.upload_bytes:
        kinds = ("application/octet-stream", "multipart/form-data")
        described["requestBody"] = {"required": True, "content": {kind: {} for kind in kinds}}
    return described
