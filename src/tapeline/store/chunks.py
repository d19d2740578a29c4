"""A run of rows as bytes: columns, byte-shuffled so that like bytes are neighbours, then zstd."""

from collections.abc import Iterator

import msgspec
import numpy as np
import zstandard

from tapeline.core.series import Series

CHUNK_ROWS = 4096


class _Chunk(msgspec.Struct, array_like=True):
    columns: list[str]
    shuffled: bytes


_DECODER = msgspec.msgpack.Decoder(_Chunk)


def pack(rows: Series) -> bytes:
    words = np.empty((2 + len(rows.columns), len(rows)), "<i8")
    words[0] = np.diff(rows.time, prepend=0)
    words[1] = rows.available - rows.time
    for word, column in zip(words[2:].view("<f8"), rows.columns.values(), strict=True):
        word[:] = column
    shuffled = words.view(np.uint8).reshape(len(words), -1, 8).transpose(0, 2, 1).tobytes()
    return msgspec.msgpack.encode(_Chunk(list(rows.columns), zstandard.compress(shuffled, 1)))


def unpack(data: bytes) -> Series:
    chunk = _DECODER.decode(data)
    shuffled = np.frombuffer(zstandard.decompress(chunk.shuffled), np.uint8)
    planes = shuffled.reshape(2 + len(chunk.columns), 8, -1)
    words = np.stack(list(planes.transpose(1, 0, 2)), axis=2).view("<i8")[..., 0]
    time = np.cumsum(words[0])
    return Series(
        time, time + words[1], dict(zip(chunk.columns, words[2:].view("<f8"), strict=True))
    )


def split(rows: Series) -> Iterator[Series]:
    """Runs of about `CHUNK_ROWS`. Rows that share a time stay together."""
    start = 0
    while start < len(rows):
        last_time = rows.time[min(start + CHUNK_ROWS, len(rows)) - 1]
        end = int(rows.time.searchsorted(last_time, side="right"))
        yield rows.take(slice(start, end))
        start = end
