"""The user's own candles, as `FILE:NAME`."""

import re
from collections.abc import Iterable
from datetime import tzinfo
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from tapeline.core.calendar import Calendar, calendar_named
from tapeline.core.compute import Compute
from tapeline.core.errors import Problem, TapelineError, did_you_mean, quoted
from tapeline.core.interval import Interval
from tapeline.core.series import PRICE_COLUMNS, Series
from tapeline.core.times import iso
from tapeline.market.importing import saving
from tapeline.market.importing.options import DateOrder, Decimal, Options, Role, parse_zone
from tapeline.operations.arguments import Arguments, Timeframe, Upload, checked
from tapeline.operations.registry import Call, operation
from tapeline.store.database import Database

MAX_UPLOAD_BYTES = 256 * 2**20
_EXAMPLE = b"date,open,high,low,close\n2024-01-02,10,12,9,11\n2024-01-03,11,13,10,12\n"


def _file_name(text: str, _now_ms: int) -> str:
    name = text.strip().upper().removeprefix("FILE:").strip()
    if not re.fullmatch(r"[\w^][\w.^=&/ -]{0,63}", name):
        raise TapelineError(
            "invalid_parameter",
            f"{quoted(text)} cannot be a name. Use up to 64 letters, digits and . _ - / ^ = &",
        )
    return name


def _exchange(text: str, _now_ms: int) -> str:
    import exchange_calendars

    known = exchange_calendars.get_calendar_names()
    if (code := text.strip().upper()) not in known:
        raise TapelineError(
            "invalid_parameter",
            f"Unknown calendar {quoted(text)}.{did_you_mean(text, known)} Use an exchange's code, "
            "like XNYS or XLON.",
        )
    return "24/7" if code == "24/7" else "24/5 UTC" if code == "24/5" else code


class OneFile(Arguments):
    symbol: Annotated[str, checked(_file_name), Field(description="The NAME of FILE:NAME")]


class ImportArguments(OneFile):
    files: list[Upload] = Field(min_length=1)
    tz: Annotated[
        Annotated[tzinfo, checked(lambda text, _: parse_zone(text))] | None,
        Field(description="Of times that state none: America/New_York, UTC+2"),
    ] = None
    date_order: DateOrder | None = None
    decimal: Decimal | None = None
    columns: Annotated[list[Role], Field(max_length=500, description="What each holds")] = []
    timeframe: Timeframe | None = None
    stamped: Annotated[Literal["open", "close"], Field(description="What a time marks")] = "open"
    calendar: Annotated[str, checked(_exchange)] | None = None
    replace: Annotated[bool, Field(description="Drop this timeframe's bars first")] = False

    def problems(self, now_ms: int) -> Iterable[Problem]:
        named = [role for role in self.columns if role != "skip"]
        prices = set(named) & set(PRICE_COLUMNS)
        is_whole = "time" in named and prices in ({"close"}, set(PRICE_COLUMNS))
        if self.columns and not (is_whole and len(set(named)) == len(named)):
            yield Problem("columns", "Name the time, and the close or all four prices, once each.")


@operation(
    route="POST /v1/files",
    scope="market:write",
    effect="set",
    heavy=True,
    upload_bytes=MAX_UPLOAD_BYTES,
    example={"symbol": "MINE", "files": [Upload("mine.csv", _EXAMPLE)]},
)
async def import_files(call: Call, args: ImportArguments) -> dict[str, Any]:
    """Store candles as FILE:NAME: all of them or none. Importing again merges, and the newer
    file wins. Send the file as the body, or several as a multipart form."""

    def read_files() -> Any:
        from tapeline.market.importing.reading import read_files

        options = Options(
            args.tz, args.date_order, args.decimal, tuple(args.columns), args.timeframe,
            stamped_at_close=args.stamped == "close",
        )  # fmt: skip
        read = read_files(args.files, options)
        calendar_named(args.calendar or read.calendar_name)  # Slow to build, so not in the write.
        return read

    read = await call.parts[Compute].run(read_files)
    saved = await call.parts[Database].write(
        lambda connection: saving.save_bars(
            connection,
            call.account,
            args.symbol,
            read.interval,
            read.bars,
            calendar_name=args.calendar or read.calendar_name,
            is_calendar_given=args.calendar is not None,
            replaces=args.replace,
        )
    )
    warnings = read.warnings
    if (early := int((read.bars.time > call.now_ms()).sum())) > 0:
        warnings.append(f"{early:,} bars are in the future, and hidden until then. Is `tz` right?")
    return {
        "symbol": saved.instrument.id,
        "timeframe": str(read.interval),
        "calendar": saved.instrument.calendar_name,
        "bars": len(read.bars),
        "first": iso(read.bars.time[0]),
        "last": iso(read.bars.time[-1]),
        "added": saved.added,
        "changed": saved.changed,
        "repeated_rows": read.repeats,
        "gaps": _gaps(read.bars, read.interval, saved.instrument.calendar),
        "files": read.files,
        "warnings": warnings,
    }


@operation(
    route="DELETE /v1/files/{symbol:path}",
    scope="market:write",
    effect="destroy",
    example={"symbol": "{import_files.symbol}"},
)
async def remove_file(call: Call, args: OneFile) -> dict[str, Any]:
    """Delete an imported instrument, with its bars of every timeframe."""
    removed = await call.parts[Database].write(
        lambda connection: saving.remove(connection, call.account, args.symbol)
    )
    return {"symbol": removed.id, "removed": True}


def _gaps(bars: Series, interval: Interval, calendar: Calendar) -> dict[str, Any]:
    """Where the calendar has a bar that the file lacks."""
    apart = np.flatnonzero(np.diff(bars.time) > interval.ms)
    due = calendar.next_due_times(calendar.bar_closes(bars.time[apart], interval), interval)
    rows = apart[due < bars.time[apart + 1]]
    longest = rows[np.argsort(bars.time[rows] - bars.time[rows + 1], kind="stable")[:3]]
    spans = [{"after": iso(bars.time[row]), "next": iso(bars.time[row + 1])} for row in longest]
    return {"count": len(rows), "longest": spans}
