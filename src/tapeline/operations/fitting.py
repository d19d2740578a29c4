"""Cuts an answer to the size that a tool may return, on whole rows, and says what was left out."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Any

from tapeline.core.errors import TapelineError
from tapeline.core.table import Rows, encode

MAX_TEXT_BYTES = 40_000
_SHORT_LIST = 8
"""A plain list up to this long is a value, such as a list of venues, and not rows."""


def fit_text(text: str) -> bytes:
    whole = text.encode()
    if len(whole) <= MAX_TEXT_BYTES:
        return whole
    note = b"\n\n[Cut here to fit 40 KB. The REST route of this call gives all of it.]"
    return whole[: MAX_TEXT_BYTES - len(note)].rpartition(b"\n")[0] + note


def fit_json(result: Any, link: str | None) -> bytes:
    """Every list is held to the same number of rows: the most that fits."""
    answer = result if isinstance(result, dict) else {"rows": result}
    lists = dict(_row_lists(answer, ""))
    summaries = {path: rows.summary() for path, rows in lists.items()}

    def written(most: int) -> bytes:
        cut: dict[str, Any] = {}
        for path, rows in lists.items():
            rows.shown = min(most, rows.total)
            if rows.shown < rows.total:
                cut[path] = {"shown": rows.shown, "of": rows.total}
                if rows.resume and rows.shown:
                    cut[path]["next"] = rows.resume(rows.shown)
                if summaries[path]:
                    cut[path]["summary_of_all"] = summaries[path]
        return encode(answer | {"truncated": {"lists": cut, **_how_to_get_the_rest(link)}})

    # Each row takes at least two bytes.
    longest = min(max((rows.total for rows in lists.values()), default=0), MAX_TEXT_BYTES // 2)
    most = bisect_right(range(1, longest + 1), MAX_TEXT_BYTES, key=lambda n: len(written(n)))
    text = written(most)
    if len(text) > MAX_TEXT_BYTES:
        raise TapelineError(
            "too_large", f"The answer is over 40 KB even with no rows. Ask for less. {link or ''}"
        )
    return text


def fit_list(page: Iterable[tuple[int, dict[str, Any]]], total: int) -> list[dict[str, Any]]:
    """For an answer that must be a bare list: its last row says if there are more.

    Each row comes with the cursor that continues after it.
    """
    rows: list[dict[str, Any]] = []
    room, last = MAX_TEXT_BYTES - 100, 0
    for cursor, row in page:
        if (room := room - len(encode(row)) - 1) < 0 and rows:
            break
        rows.append(row)
        last = cursor
    if len(rows) < total:
        rows[-1] |= {"more": total - len(rows), "next_cursor": str(last)}
    return rows


def _how_to_get_the_rest(link: str | None) -> dict[str, str]:
    how = "Cut to fit 40 KB. For the rest, repeat the call with a list's `next` arguments"
    if link is None:
        return {"rest": f"{how}, or ask for less at once."}
    return {
        "rest": f"{how}, or open `link` within 15 minutes (also as .json or .parquet).",
        "link": link,
    }


def _row_lists(value: dict[str, Any], prefix: str) -> Iterator[tuple[str, Rows]]:
    for key, item in value.items():
        path = f"{prefix}{key}"
        if isinstance(item, list) and (len(item) > _SHORT_LIST or len(encode(item)) > 4000):
            if len(item) <= _SHORT_LIST and all(isinstance(each, dict) for each in item):
                for index, each in enumerate(item):
                    yield from _row_lists(each, f"{path}[{index}].")
            item = value[key] = Rows(item)
        if isinstance(item, Rows):
            yield path, item
        elif isinstance(item, dict):
            yield from _row_lists(item, f"{path}.")
