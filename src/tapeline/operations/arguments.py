"""The base of every operation's arguments, and the types that they share."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    ValidationInfo,
)
from pydantic_core import core_schema

from tapeline.core.errors import (
    Problem,
    TapelineError,
    quoted,
)
from tapeline.core.interval import Interval
from tapeline.core.table import Rows
from tapeline.core.times import LATEST_MS, parse_instant
from tapeline.operations.paging import paged

_LATEST_EPOCH_S = LATEST_MS // 1000


class Arguments(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        arbitrary_types_allowed=True,
        defer_build=True,
    )

    def problems(self, now_ms: int) -> Iterable[Problem]:
        """What is wrong between arguments. Also asked of the good ones when others were bad."""
        return ()


class Upload(NamedTuple):
    name: str
    content: bytes


def checked(check: Any, *, from_type: Any = str) -> Any:
    """An annotation for a value sent as `from_type` and turned by `check(value, now_ms)`.

    The check may raise TapelineError, which is then listed with the call's other problems.
    """

    def validate(value: Any, info: ValidationInfo) -> Any:
        try:
            return check(value, info.context)
        except TapelineError as error:
            raise ValueError(error) from None

    return GetPydanticSchema(
        lambda _, handler: core_schema.with_info_after_validator_function(
            validate, handler.generate_schema(from_type)
        )
    )


def _epoch_ms(value: int, _now_ms: int) -> int:
    if 0 < value < _LATEST_EPOCH_S:
        message = f"{value} looks like seconds. Send milliseconds: {value * 1000}."
        raise TapelineError("invalid_time_range", message)
    if abs(value) > LATEST_MS:
        raise TapelineError("invalid_time_range", f"{quoted(value)} is not epoch milliseconds.")
    return value


def _offset(cursor: str, _now_ms: int) -> int:
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 10):
        raise TapelineError("invalid_parameter", "Send the `next_cursor` of the last answer.")
    return int(cursor)


Symbol = Annotated[str, Field(min_length=1, max_length=100)]
Timeframe = Annotated[Interval, checked(lambda text, _: Interval.parse(text))]
Instant = Annotated[int, checked(parse_instant)]
"""ISO 8601, or a span back from now."""
AsOf = Annotated[Instant | None, Field(description="Answer as of this ISO time")]
EpochMs = Annotated[int, checked(_epoch_ms, from_type=int)]
Offset = Annotated[int, checked(_offset)]


class Paged(Arguments):
    limit: int = Field(50, ge=1, le=1000)
    cursor: Offset = 0

    def page(self, items: Sequence[Any]) -> Sequence[Any]:
        return items[self.cursor : self.cursor + self.limit]

    def answer(self, key: str, page: Sequence[Any] | Rows, total: int) -> dict[str, Any]:
        rows = page if isinstance(page, Rows) else Rows(page)
        return paged(key, rows, total - self.cursor, lambda shown: self.cursor + shown)
