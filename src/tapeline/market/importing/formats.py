"""Archives, workbooks, Arrow files and JSON, as the delimited text that the rest reads."""

import csv
import gzip
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import charset_normalizer
import msgspec

from tapeline.core.errors import TapelineError
from tapeline.market.importing.options import BadFile, is_data_file

MAX_UNPACKED_BYTES = 512 * 2**20
MAX_ROWS = 5_000_000
MAX_FILES = 2000
_MAX_NESTING = 2
_MAX_SHEET_CELLS = 30_000_000
_ZIP, _GZIP = b"PK\x03\x04", b"\x1f\x8b"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class Text(NamedTuple):
    name: str
    content: bytes
    """UTF-8."""


class Unpacker:
    """Holds all files of one import to one limit, however they were packed."""

    def __init__(self) -> None:
        self._bytes_left, self._files_left = MAX_UNPACKED_BYTES, MAX_FILES

    def texts(self, name: str, content: bytes, depth: int = 0) -> Iterator[Text]:
        self._files_left -= 1
        if self._files_left < 0 or depth > _MAX_NESTING:
            raise too_large(name, f"{MAX_FILES:,} files, packed at most {_MAX_NESTING} deep")
        try:
            yield from self._texts(name, content, depth)
        except TapelineError:
            raise
        except Exception as error:  # Each library has errors of its own for a damaged file.
            raise BadFile(name, f"It is damaged or cannot be opened ({error}).") from None

    def _texts(self, name: str, content: bytes, depth: int) -> Iterator[Text]:
        if content.startswith(_GZIP):
            inner = gzip.GzipFile(fileobj=io.BytesIO(content)).read(self._bytes_left + 1)
            self._check_room(name, len(inner))
            yield from self.texts(name, inner, depth + 1)
        elif content.startswith(_ZIP):
            yield from self._zip(name, content, depth)
        else:
            kinds = (read for magic, read in _READERS.items() if content.startswith(magic))
            yield self._counted(name, next(kinds, _plain)(name, content))

    def _zip(self, name: str, content: bytes, depth: int) -> Iterator[Text]:
        archive = zipfile.ZipFile(io.BytesIO(content))
        # zipfile never reads past a member's declared size.
        self._check_room(name, sum(member.file_size for member in archive.infolist()))
        if "xl/workbook.xml" in archive.namelist():
            _refuse_sprawling_sheets(name, archive)
            yield self._counted(name, _workbook(name, content))
        elif "content.xml" in archive.namelist():
            raise BadFile(name, "OpenDocument files are not read. Save it as .xlsx or CSV.")
        else:
            for member in filter(is_data_file, archive.namelist()):
                yield from self.texts(f"{name}/{member}", archive.read(member), depth + 1)

    def _counted(self, name: str, pieces: Iterable[bytes]) -> Text:
        kept = []
        for piece in pieces:
            self._check_room(name, len(piece))
            self._bytes_left -= len(piece)
            kept.append(piece)
        return Text(name, b"".join(kept))

    def _check_room(self, name: str, size: int) -> None:
        if size > self._bytes_left:
            raise too_large(name, f"{MAX_UNPACKED_BYTES // 2**20} MB once unpacked")


def too_large(name: str, limit: str) -> TapelineError:
    return TapelineError(
        "too_large", f"{name}: one import takes up to {limit}. Import it in parts; they merge."
    )


def _plain(name: str, content: bytes) -> Iterator[bytes]:
    decoded = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=1, steps=1
    ).best()
    if decoded is None or "\0" in str(decoded):
        raise BadFile(name, "It is not CSV, JSON, Excel, Parquet, Feather, zip or gzip.")
    if re.match(r'\s*(\[\s*[\[{]|\{\s*")', str(decoded)):
        return _delimited(_json_rows(name, str(decoded)))
    return iter([str(decoded).encode()])


def _json_rows(name: str, text: str) -> Iterable[Sequence[Any]]:
    """A list of rows or records, a record on each line, or an object that holds such a list."""
    is_lines = re.match(r"[^\n]*[}\]]\s*\n\s*[{\[]", text.lstrip())
    value = msgspec.json.Decoder().decode_lines(text) if is_lines else msgspec.json.decode(text)
    while isinstance(value, dict):
        lists = {key: item for key, item in value.items() if isinstance(item, list)}
        if len(lists) > 1 and len(set(map(len, lists.values()))) == 1:
            return [list(lists), *zip(*lists.values(), strict=True)]
        inner = (item for item in value.values() if isinstance(item, list | dict))
        value = max(inner, key=lambda item: len(msgspec.json.encode(item)), default=[None])
    if all(isinstance(row, dict) for row in value):
        names = list(value[0]) if value else []
        return [names, *([row.get(key) for key in names] for row in value)]
    if all(isinstance(row, list) for row in value):
        return value
    raise BadFile(name, "This JSON is not a list of candles.")


def _workbook(name: str, content: bytes) -> Iterator[bytes]:
    from python_calamine import CalamineWorkbook

    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = [
        workbook.get_sheet_by_name(each, load_merged_cells=False) for each in workbook.sheet_names
    ]
    sheets.sort(key=lambda sheet: -sheet.height)
    # Beside the candles there may be notes; a second long sheet could be another market.
    if len(sheets) > 1 and sheets[1].height > max(sheets[0].height / 2, 20):
        both = f"{sheets[0].name!r} and {sheets[1].name!r}"
        raise BadFile(name, f"The sheets {both} both hold data. Save the one to import alone.")
    return _delimited(sheets[0].to_python(skip_empty_area=False))


def _refuse_sprawling_sheets(name: str, archive: zipfile.ZipFile) -> None:
    """The reader makes room for every cell up to the last, so one far cell could fill memory."""
    cells = 0
    for member in archive.namelist():
        places = re.finditer(rb"""\sr\s*=\s*["']([A-Za-z]+)(\d+)""", archive.read(member))
        width = height = 0
        for place in places:
            width, height = max(width, int(place[1], 36) - 9), max(height, int(place[2]))
        cells += width * height
    if cells > _MAX_SHEET_CELLS:
        raise too_large(name, f"{_MAX_SHEET_CELLS:,} cells of a workbook")


def _arrow(name: str, content: bytes) -> Iterator[bytes]:
    from arro3.io import read_ipc, read_parquet, write_csv

    read = read_parquet if content.startswith(b"PAR1") else read_ipc
    for number, batch in enumerate(read(io.BytesIO(content))):
        file = io.BytesIO()
        write_csv(batch, file, header=number == 0)
        yield file.getvalue()


def _delimited(rows: Iterable[Sequence[Any]]) -> Iterator[bytes]:
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(
            int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row
        )
        yield line.getvalue().encode()


_READERS: dict[bytes, Callable[[str, bytes], Iterator[bytes]]] = {
    b"PAR1": _arrow,
    b"ARROW1": _arrow,
    b"\xd0\xcf\x11\xe0": _workbook,
}
