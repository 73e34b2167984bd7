"""What the formats share: limits, header lines, and binary rows."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import BinaryIO, cast

import numpy as np

from pcacodec.cloud import MAX_POINTS, ChunkedCloud, join_records, make_dtype, properties_of
from pcacodec.errors import InputError, OutputError
from pcacodec.system.inputs import START_BYTES

Columns = dict[str, np.ndarray]  # the values of each property

MAX_HEADER = 1 << 20  # bytes of a PLY or PCD header
MAX_PADDING = 1 << 20  # bytes after the last row
PADDING_BYTES = b"\0\t\n\r\x1a "
CHUNK_POINTS = 1 << 20
SPOOL_IN_MEMORY = 64 << 20  # bytes; a larger spool moves to the disk
FLOAT_TOLERANCE = 1e-6  # the share of a cloud's extent by which float32 may move a point unnoticed
BOM = b"\xef\xbb\xbf"
WORD = re.compile(rb"[^\x00- ]+")
TYPE_NAMES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "i8": "int64",
    "u8": "uint64",
    "f2": "half",
    "f4": "float",
    "f8": "double",
}


def type_name(kind: np.dtype) -> str:
    return TYPE_NAMES[kind.str[1:]]


def is_64_bit_integer(kind: np.dtype) -> bool:
    return kind.kind in "iu" and kind.itemsize == 8


def to_text(word: bytes) -> str:
    """A name as a string from which `to_bytes` gives the same bytes, whatever their encoding."""
    return word.decode("utf-8", "surrogateescape")


def to_bytes(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def quoted(word: bytes) -> str:
    return repr(word[:40].decode("utf-8", "replace"))


def header_word(name: str, format_name: str) -> bytes:
    if not WORD.fullmatch(to_bytes(name)):
        raise OutputError(f"{format_name} cannot hold the property name {name!r}: it must be one word")
    return to_bytes(name)


def parse_count(word: bytes, where: str) -> int:
    if not re.fullmatch(rb"\+?\d{1,30}", word):
        raise InputError(f"{where}: {quoted(word)} is not a count")
    if int(word) > MAX_POINTS:
        raise InputError(f"{where}: the count {int(word)} is past the limit of {MAX_POINTS}")
    return int(word)


def header_lines(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Numbered lines that are not blank, each given with the file standing just after it.

    A lone CR ends a line only if it ends the first, since a binary body may begin with any byte.
    """
    start = file.read(START_BYTES)
    file.seek(0)
    lone_cr = re.match(rb"[^\r\n]*\r+[^\r\n]", start) is not None
    head = start if len(start) < START_BYTES else file.read(MAX_HEADER)
    line_pattern = rb"([^\r\n]*)([\r\n]|\Z)" if lone_cr else rb"([^\n]*)(\n|\Z)"
    for number, line in enumerate(re.finditer(line_pattern, head), 1):
        if line.end() == MAX_HEADER:
            raise InputError(f"the header does not end within the limit of {MAX_HEADER} bytes")
        if text := line[1].removeprefix(BOM).lstrip().rstrip(b"\r"):
            file.seek(line.end())
            yield number, text


def bytes_left(file: BinaryIO) -> int:
    at = file.tell()
    end = file.seek(0, os.SEEK_END)
    file.seek(at)
    return end - at


def check_room(room: int, count: int, row_bytes: int, what: str) -> None:
    if count * row_bytes > room:
        raise InputError(
            f"the file ends early (truncated, or a wrong count): the header counts {count} {what}, "
            f"but there is data for at most {max(room, 0) // row_bytes}"
        )


def surplus_error(count: int, what: str, evidence: str) -> InputError:
    return InputError(f"more rows than the header counts: {evidence} after its {count} {what}")


def is_padding(file: BinaryIO, start: int, end: int) -> bool:
    """Whether these bytes are only line ends, blanks or zeros."""
    return end - start <= MAX_PADDING and not read_at(file, start, end - start).strip(PADDING_BYTES)


def check_padding(file: BinaryIO, start: int, end: int, count: int, what: str) -> None:
    """Refuses the bytes after the last row, unless they are padding."""
    if not is_padding(file, start, end):
        raise surplus_error(count, what, f"{end - start} bytes that nothing accounts for come")


class Repeatable:
    """Chunks that can be gone through more than once."""

    def __init__(self, start: Callable[[], Iterable[np.ndarray]]) -> None:
        self.start = start

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self.start())


def binary_chunks(file: BinaryIO, at: int, dtype: np.dtype, count: int, size: int) -> Repeatable:
    """Reads into fresh arrays: pages of a memory map would stay resident, and change if the file did."""

    def read_chunk(start: int) -> np.ndarray:
        chunk = np.empty(min(size, count - start), dtype)
        file.seek(at + start * dtype.itemsize)
        if file.readinto(chunk.view(np.uint8)) != chunk.nbytes:  # type: ignore[attr-defined]
            raise InputError("the file became shorter while it was read")
        return chunk

    return Repeatable(lambda: map(read_chunk, range(0, count, size)))


def read_at(file: BinaryIO, at: int, size: int) -> bytes:
    """Bytes that the file is known to have."""
    file.seek(at)
    if len(data := file.read(size)) < size:
        raise InputError("the file became shorter while it was read")
    return data


def regrouped(chunks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The same rows in chunks of `size`, but for the last."""
    held: list[np.ndarray] = []
    room = size
    for chunk in chunks:
        while len(chunk):
            part, chunk = chunk[:room], chunk[room:]
            held.append(part)
            room -= len(part)
            if not room:
                yield join_records(held, held[0].dtype)
                held, room = [], size
    if held:
        yield join_records(held, held[0].dtype)


def slices(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


@contextmanager
def spooled(cloud: ChunkedCloud, size: int = CHUNK_POINTS) -> Iterator[ChunkedCloud]:
    """The cloud, counted and repeatable, from a temporary file: for a writer that must see it all before it begins."""
    import tempfile

    with tempfile.SpooledTemporaryFile(SPOOL_IN_MEMORY) as spool:
        file = cast(BinaryIO, spool)
        write_binary(file, cloud.chunks)
        count = file.tell() // cloud.dtype.itemsize
        yield replace(cloud, count=count, chunks=binary_chunks(file, 0, cloud.dtype, count, size))


def write_binary(file: BinaryIO, chunks: Iterable[np.ndarray]) -> None:
    for chunk in chunks:
        file.write(np.ascontiguousarray(chunk).view(np.uint8).data)


def indexed_names(name: str, length: int) -> list[str]:
    """The properties that stand for a field of several values."""
    return [name] if length == 1 else [f"{name}[{index}]" for index in range(length)]


def retyped(dtype: np.dtype, names: list[str], kind: str) -> np.dtype:
    return np.dtype([(name, kind if name in names else old) for name, old in properties_of(dtype)])


def by_name(rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The rows with the properties of `dtype`; those that they lack are zero."""
    if rows.dtype == dtype:
        return rows
    result = np.zeros(len(rows), dtype)
    for name in set(dtype.names or ()).intersection(rows.dtype.names or ()):
        result[name] = rows[name]
    return result


def unused_name(name: str, taken: set[str]) -> str:
    """The name, with a number added if it is taken. It is taken from then on."""
    result = name if name not in taken else f"{name}_{len(taken)}"
    while result in taken:
        result += "_"
    taken.add(result)
    return result


def mapped(cloud: ChunkedCloud, change: Callable[[np.ndarray], np.ndarray]) -> ChunkedCloud:
    """The cloud with each chunk changed as it is asked for."""
    dtype = change(np.empty(0, cloud.dtype)).dtype
    return replace(cloud, dtype=dtype, chunks=Repeatable(lambda: map(change, cloud.chunks)))


def columns_of(points: np.ndarray) -> Columns:
    return {name: points[name] for name in points.dtype.names or ()}


def from_columns(columns: Columns) -> np.ndarray:
    dtype = make_dtype([(name, values.dtype) for name, values in columns.items()])
    return np.rec.fromarrays(list(columns.values()), dtype).view(dtype, np.ndarray)
