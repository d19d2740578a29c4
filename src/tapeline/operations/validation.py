"""Reads arguments as callers really send them, and finds every problem in one go."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, get_args, get_origin

import msgspec
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tapeline.core.errors import InvalidArguments, Problem, TapelineError, did_you_mean, quoted
from tapeline.operations.arguments import Arguments

MAX_PROBLEMS = 30
_SYNONYMS = (
    ("symbol", "instrument"),
    ("symbols", "instruments"),
    ("timeframe", "interval"),
    ("q", "query"),
    ("run", "run_id"),
)
"""Tools keep the names of the systems that they replace, so each takes the other name too."""


def read_arguments(
    kind: type[Arguments], given: Mapping[str, Any], now_ms: int
) -> tuple[Arguments | None, list[Problem]]:
    """The arguments, and every problem with them."""
    # Some clients send null for what they leave out.
    values = {name: value for name, value in given.items() if value is not None}
    for other, own in _own_names(kind).items():
        if other in values and own not in values:
            values[own] = values.pop(other)
    problems = [*_decode_text(kind, values), *_control_characters(values)]
    args = None
    try:
        args = kind.model_validate(values, context=now_ms)
    except ValidationError as invalid:
        reported = {problem.param for problem in problems}
        errors = invalid.errors(include_url=False)
        for error in errors[:MAX_PROBLEMS]:
            if _argument(error) not in reported:
                problems += _problems(kind, error)
        bad = set(map(_argument, errors))
        try:
            rest = {name: value for name, value in values.items() if name not in bad}
            good = kind.model_validate(rest, context=now_ms)
            problems += [one for one in good.problems(now_ms) if one.param not in bad]
        except ValidationError:
            pass  # A required argument is among the bad, so the rest cannot be judged together.
    if args:
        problems += args.problems(now_ms)
    return args, list(dict.fromkeys(problems))


@cache
def _own_names(kind: type[Arguments]) -> dict[str, str]:
    """For each synonym that is no argument, the argument that it stands for."""
    known, pairs = _names_at(kind, ()), (*_SYNONYMS, *(pair[::-1] for pair in _SYNONYMS))
    return {other: own for other, own in pairs if own in known and other not in known}


def _argument(error: ErrorDetails) -> str:
    return str(error["loc"][0]) if error["loc"] else "arguments"


def _decode_text(kind: type[Arguments], values: dict[str, Any]) -> Iterable[Problem]:
    """Lists and objects often arrive as text: JSON, or names with commas between."""
    for name, container in _containers(kind).items():
        text = values.get(name)
        if isinstance(text, dict) and container is list:
            values[name] = [text]
        elif isinstance(text, str) and text.lstrip()[:1] in ("[", "{"):
            try:
                value = msgspec.json.decode(text)
            except (msgspec.DecodeError, RecursionError) as error:
                yield Problem(name, f"This text is not valid JSON ({error}).")
            else:
                values[name] = [value] if container is list and isinstance(value, dict) else value
        elif isinstance(text, str) and container is list:
            values[name] = _split_outside_brackets(text)


def _split_outside_brackets(text: str) -> list[str]:
    parts, depth = [""], 0
    for piece in text.split(","):
        parts[-1] += piece
        depth += piece.count("(") + piece.count("[") - piece.count(")") - piece.count("]")
        if depth > 0:
            parts[-1] += ","
        else:
            parts.append("")
    return [part.strip() for part in parts if part.strip()]


def _control_characters(values: Mapping[str, Any]) -> Iterable[Problem]:
    # PostgreSQL cannot store a NUL, and no argument has a use for one.
    for name, value in values.items():
        if isinstance(value, str) and "\0" in value:
            yield Problem(name, "It holds a NUL character.")


@cache
def _containers(kind: type[Arguments]) -> dict[str, type]:
    """The arguments that are lists or objects."""

    def container(annotation: Any) -> type | None:
        origin = get_origin(annotation) or annotation
        if origin in (list, dict):
            return origin  # type: ignore[no-any-return]
        if isinstance(origin, type) and issubclass(origin, BaseModel):
            return dict
        return next(filter(None, map(container, get_args(annotation))), None)

    found = {
        info.alias or name: container(info.annotation) for name, info in kind.model_fields.items()
    }
    return {name: one for name, one in found.items() if one}


def _problems(kind: type[Arguments], error: ErrorDetails) -> list[Problem]:
    # Pydantic adds the branch of a union to the place; a caller knows only names and positions.
    path = [p for p in error["loc"][1:] if isinstance(p, int) or p.isidentifier()]
    param = _argument(error)[:64] + "".join(
        f"[{part}]" if isinstance(part, int) else f".{part[:64]}" for part in path
    )
    cause = error.get("ctx", {}).get("error")
    cause = cause.args[0] if isinstance(cause, ValueError) and cause.args else cause
    if isinstance(cause, InvalidArguments):
        return [Problem(**problem) for problem in cause.details["problems"]]
    if isinstance(cause, TapelineError):
        return [Problem(param, cause.message, cause.code)]
    if error["type"] == "missing":
        return [Problem(param, "This argument is required.", "missing_parameter")]
    if error["type"] == "extra_forbidden":
        known = _names_at(kind, error["loc"][:-1])
        hint = did_you_mean(str(error["loc"][-1]), known) or f" Known: {', '.join(known[:20])}."
        return [Problem(param, f"Unknown argument.{hint}", "unknown_parameter")]
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "It should")
    return [Problem(param, f"{message.rstrip('.')}, not {quoted(error['input'])}.")]


def _names_at(kind: type[BaseModel], place: Sequence[int | str]) -> list[str]:
    def model_in(annotation: Any) -> type[BaseModel] | None:
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            return annotation
        return next(filter(None, map(model_in, get_args(annotation))), None)

    for part in place:
        if isinstance(part, str) and part in kind.model_fields:
            kind = model_in(kind.model_fields[part].annotation) or kind
    return [info.alias or name for name, info in kind.model_fields.items()]
