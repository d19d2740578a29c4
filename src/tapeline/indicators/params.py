"""An indicator's settings, and the one place where they are checked."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from tapeline.core.errors import InvalidArguments, Problem, TapelineError, did_you_mean, quoted
from tapeline.core.interval import Interval

MAX_PERIOD = 10_000
MAX_SCANNED_PERIOD = 2_000
"""For windows that are read whole on every bar, so that a million bars take seconds."""
_COLOR = re.compile(r"#?[0-9a-fA-F]{6}")
_TIMEFRAME_WORDS = {"session": "1d", "quarter": "3mo", "year": "12mo", "yearly": "12mo"}


@dataclass(frozen=True, slots=True)
class Param:
    name: str
    type: Literal["integer", "number", "boolean", "string", "timeframe", "color"]
    default: Any
    """None if the setting is optional."""
    min: float = 0
    max: float = 0
    choices: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()

    @property
    def expects(self) -> str:
        if self.type == "boolean":
            return "true or false"
        if self.type == "string":
            return f"one of {', '.join(self.choices)}"
        if self.type == "color":
            return "a colour like #26a69a"
        if self.type == "timeframe":
            return "a timeframe such as 4h, 1d, 1w, 1mo or 12mo"
        kind = "a whole number" if self.type == "integer" else "a number"
        return f"{kind} from {self.min:g} to {self.max:g}"

    def read(self, value: object) -> Any:
        """The value as this parameter's type; None if it is not allowed."""
        if self.type == "boolean":
            return bool(value) if value in (True, False) else None
        if self.type in ("string", "timeframe", "color"):
            return self._read_text(value) if isinstance(value, str) and len(value) <= 32 else None
        if isinstance(value, str):
            with suppress(ValueError):
                value = float(value)
        if isinstance(value, bool) or not isinstance(value, int | float):
            return None
        if not self.min <= value <= self.max:
            return None
        if self.type == "number":
            return float(value)
        return int(value) if value == int(value) else None

    def _read_text(self, text: str) -> str | None:
        if self.type == "string":
            return text.lower() if text.lower() in self.choices else None
        if self.type == "color":
            return "#" + text[-6:].lower() if _COLOR.fullmatch(text) else None
        try:
            return str(Interval.parse(_TIMEFRAME_WORDS.get(text.lower(), text)))
        except TapelineError:
            return None


def whole(name: str, default: int | None, least: int = 1, most: int = MAX_PERIOD) -> Param:
    return Param(name, "integer", default, least, most)


def period(default: int, least: int = 1, most: int = MAX_PERIOD) -> Param:
    """The main length, under each name that libraries give it."""
    aliases = ("length", "timeperiod", "window")
    return Param("period", "integer", default, least, most, aliases=aliases)


def number(name: str, default: float, least: float, most: float, *aliases: str) -> Param:
    return Param(name, "number", default, least, most, aliases=aliases)


def flag(name: str, default: bool) -> Param:
    return Param(name, "boolean", default)


def choice(name: str, *choices: str) -> Param:
    """The first choice is the default."""
    return Param(name, "string", choices[0], choices=choices)


def anchor(name: str, *aliases: str) -> Param:
    """The calendar period with which an indicator starts afresh."""
    return Param(name, "timeframe", "1d", aliases=aliases)


def check(owner: str, params: Sequence[Param], given: Mapping[str, object]) -> dict[str, Any]:
    """Every parameter's value, in declared order. Raises InvalidArguments with all problems."""
    values = {param.name: param.default for param in params}
    named = {name: param for param in params for name in (param.name, *param.aliases)}
    seen: dict[str, str] = {}
    problems = []
    for name, value in given.items():
        param = named.get(name)
        if param is None:
            takes = f"It takes {', '.join(values)}." if values else "It takes none."
            message = f"{owner} has no such parameter.{did_you_mean(name, values)} {takes}"
            problems.append(Problem(name[:64], message, "invalid_indicator"))
        elif seen.setdefault(param.name, name) != name:
            message = f"is another name for {seen[param.name]}; give one of them."
            problems.append(Problem(name, message, "invalid_indicator"))
        elif (read := param.read(value)) is not None:
            values[param.name] = read
        elif value is not None:
            near = did_you_mean(value, param.choices) if isinstance(value, str) else ""
            message = f"must be {param.expects}, not {quoted(value)}.{near}"
            problems.append(Problem(name, message, "invalid_indicator"))
    if problems:
        raise InvalidArguments(problems)
    return values


def problems_under(place: str, error: InvalidArguments) -> list[Problem]:
    """An item's problems, named as parts of the argument that holds it."""
    return [
        Problem(**one | {"param": f"{place}.{one['param']}"}) for one in error.details["problems"]
    ]
