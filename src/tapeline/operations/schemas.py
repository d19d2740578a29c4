"""An operation's arguments as the flat JSON Schema that every client accepts."""

from functools import cache
from typing import Any

from tapeline.operations.arguments import Arguments

# Enforced, and named when broken, but not worth a model's tokens on every listing.
_UNSAID = {"title", "$defs", "minLength", "maxLength", "additionalProperties"}


@cache
def input_schema(kind: type[Arguments]) -> dict[str, Any]:
    schema = kind.model_json_schema()
    flat: dict[str, Any] = _flatten(schema, schema.get("$defs", {}))
    flat.pop("description", None)
    for name, info in kind.model_fields.items():
        # A default that is held parsed, like a cursor's 0, is not what a caller would send.
        declared = flat["properties"].get(info.alias or name, {})
        if declared.get("type") == "string" and "default" in declared:
            if isinstance(info.default, int):
                del declared["default"]
            else:
                declared["default"] = str(info.default)
    return flat


def _flatten(schema: Any, definitions: dict[str, Any]) -> Any:
    if "$ref" in schema:
        named = definitions[schema["$ref"].rpartition("/")[2]]
        schema = named | {key: value for key, value in schema.items() if key != "$ref"}
    flat = {
        key: value
        for key, value in schema.items()
        if key not in _UNSAID and not (key == "default" and (value is None or value is False))
    }
    if "properties" in flat:
        flat["properties"] = {
            name: _flatten(each, definitions) for name, each in flat["properties"].items()
        }
    if "items" in flat:
        flat["items"] = _flatten(flat["items"], definitions)
    if "anyOf" in flat:
        choices = [_flatten(c, definitions) for c in flat.pop("anyOf") if c != {"type": "null"}]
        if len(choices) == 1:
            return choices[0] | flat
        if all(set(choice) == {"type"} for choice in choices):
            return {"type": [choice["type"] for choice in choices]} | flat
        flat["anyOf"] = choices
    return flat
