"""PLY files.

A cloud's metadata is its file in binary little-endian form with the vertices taken out, or nothing if the header says
no more than the points do.
"""

import io
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from pcacodec.cloud import ChunkedCloud, Source
from pcacodec.errors import InputError
from pcacodec.formats import rows
from pcacodec.formats.ply_header import (
    ASCII,
    BIG_ENDIAN,
    LITTLE_ENDIAN,
    TYPES,
    Element,
    Header,
    plain_header,
    read_header,
)

if TYPE_CHECKING:
    from pcacodec.formats.text import TextRows

MAX_LIST_ENTRIES = 1 << 22  # elements with lists are read entry by entry


def read(file: BinaryIO, size: int) -> ChunkedCloud:
    header = read_header(file)
    others = [element for element in header.elements if element is not header.vertex]
    _check_limits(others)
    dtype, chunks, other_rows = (_read_text if header.encoding == ASCII else _read_binary)(file, header, size)
    metadata = header.with_vertices(dtype, 0).to_bytes() + other_rows
    if metadata == plain_header([]).with_vertices(dtype, 0).to_bytes():
        metadata = b""
    ordered = any(element.rows for element in others)
    return ChunkedCloud(dtype, header.vertex.rows, chunks, Source("ply", metadata), ordered)


def write(file: BinaryIO, cloud: ChunkedCloud, count: int, ascii: bool) -> list[str]:
    stored = io.BytesIO(cloud.source.metadata)
    header = read_header(stored) if cloud.source.metadata else plain_header([])
    header = header.with_vertices(cloud.dtype, count, ASCII if ascii else LITTLE_ENDIAN)
    _check_limits([element for element in header.elements if element is not header.vertex])
    file.write(header.to_bytes())
    write_rows = rows.write_binary
    if ascii:
        from pcacodec.formats.text import write_text as write_rows
    for element in header.elements:
        if element is header.vertex:
            write_rows(file, cloud.chunks)
        elif ascii and element.has_lists:
            file.writelines(map(_to_line, _list_rows(stored, element, False)))
        elif ascii and element.properties:
            write_rows(file, [np.frombuffer(_binary_element(stored, element, False), element.dtype)])
        else:
            file.write(_binary_element(stored, element, False))
    return []


def describe(metadata: bytes) -> tuple[list[bytes], list[str]]:
    """The text of the comments, and the names of what else only PLY holds."""
    if not metadata:
        return [], []
    header = read_header(io.BytesIO(metadata))
    lines = header.comments + [line for element in header.elements for line in element.comments]
    comments = [line[8:] if line.lower().startswith(b"comment") else line for line in lines]
    return comments, [f"the {element.rows} {element.what}" for element in header.elements if element.rows]


def with_comments(comments: list[bytes], dtype: np.dtype) -> bytes:
    return plain_header([b"comment " + text for text in comments]).with_vertices(dtype, 0).to_bytes()


def _check_limits(others: list[Element]) -> None:
    _check_size(sum(element.rows * _least_row_bytes(element) for element in others))
    if sum(element.rows * len(element.properties) for element in others if element.has_lists) > MAX_LIST_ENTRIES:
        raise InputError(f"the elements with lists are past the limit of {MAX_LIST_ENTRIES} rows times properties")


def _least_row_bytes(element: Element) -> int:
    return sum(TYPES[item.count_type or item.type].itemsize for item in element.properties)


def _read_binary(file: BinaryIO, header: Header, size: int) -> tuple[np.dtype, Iterable[np.ndarray], bytes]:
    vertex, swap, body_at = header.vertex, header.encoding == BIG_ENDIAN, file.tell()
    dtype, other_rows = vertex.dtype, bytearray()
    for element in header.elements:
        if element is vertex:
            at = file.tell()
            rows.check_room(rows.bytes_left(file), vertex.rows, dtype.itemsize, vertex.what)
            file.seek(at + vertex.rows * dtype.itemsize)
        else:
            other_rows += _binary_element(file, element, swap)
            _check_size(len(other_rows))
    _check_tail(file, vertex, body_at)
    chunks = rows.binary_chunks(file, at, dtype, vertex.rows, size)
    swapped = rows.Repeatable(lambda: (chunk.byteswap(inplace=True) for chunk in chunks))
    return dtype, swapped if swap else chunks, bytes(other_rows)


def _check_tail(file: BinaryIO, vertex: Element, body_at: int) -> None:
    """Padding may follow the rows, unless it could as well be more rows, or the end of rows that begin too late."""
    at, size = file.tell(), rows.bytes_left(file)
    if not size:
        return
    rows.check_padding(file, size, vertex.rows, vertex.what)
    file.seek(at)
    tail = file.read()
    if size % vertex.dtype.itemsize == 0 and b"\0" in tail:
        raise rows.surplus_error(vertex.rows, vertex.what, f"{size} bytes remain")
    file.seek(body_at)
    if tail.strip(b"\r\n") and not file.read(size).strip(b"\r\n"):
        raise InputError("a blank line follows end_header, so it is unclear where the binary rows begin")


def _check_size(size: int) -> None:
    if size > rows.MAX_METADATA:
        raise InputError(f"the elements besides the vertices are past the limit of {rows.MAX_METADATA} bytes")


def _binary_element(file: BinaryIO, element: Element, swap: bool) -> bytes:
    """The element's rows, little-endian."""
    if not element.properties:
        return b""
    rows.check_room(rows.bytes_left(file), element.rows, _least_row_bytes(element), element.what)
    if not element.has_lists:
        values = np.frombuffer(file.read(element.rows * element.dtype.itemsize), element.dtype)
        return (values.byteswap() if swap else values).tobytes()
    data = bytearray()
    for row in _list_rows(file, element, swap):
        data += b"".join([values for _, values in row])
        _check_size(len(data))
    return bytes(data)


def _list_rows(file: BinaryIO, element: Element, swap: bool) -> Iterator[list[tuple[np.dtype, bytes]]]:
    """Each row as runs of little-endian values with their type."""

    def take(kind: np.dtype, count: int) -> tuple[np.dtype, bytes]:
        size = count * kind.itemsize
        _check_size(size)
        if len(data := file.read(size)) < size:
            raise InputError(f"the file ends early, within its {element.what}")
        return kind, np.frombuffer(data, kind).byteswap().tobytes() if swap else data

    kinds = [(TYPES.get(item.count_type), item.kind) for item in element.properties]
    for _ in range(element.rows):
        row = []
        for count_kind, kind in kinds:
            if count_kind is not None:
                row.append(take(count_kind, 1))
            row.append(take(kind, 1 if count_kind is None else int.from_bytes(row[-1][1], "little")))
        yield row


def _to_line(row: list[tuple[np.dtype, bytes]]) -> bytes:
    return " ".join(str(value) for kind, data in row for value in np.frombuffer(data, kind)).encode() + b"\n"


def _read_text(file: BinaryIO, header: Header, size: int) -> tuple[np.dtype, Iterable[np.ndarray], bytes]:
    from pcacodec.formats.text import TextRows

    text, other_rows = TextRows(file), bytearray()
    for element in header.elements:
        if element is header.vertex:
            points = text.read_points(element.dtype, element.rows, element.what)
        elif element.has_lists:
            for _ in range(element.rows):
                other_rows += _text_list_row(text, element)
                _check_size(len(other_rows))
        elif element.properties:
            other_rows += text.read(element.dtype, element.rows, element.what).tobytes()
    text.finish(len(points), header.vertex.what)
    return points.dtype, rows.slices(points, size), bytes(other_rows)


def _text_list_row(text: "TextRows", element: Element) -> bytes:
    words, data = text.words()[::-1], bytearray()

    def take(name: bytes, kind: np.dtype) -> int:
        if not words:
            raise InputError(f"{text.where()}: too few values, or too few {element.what}")
        value = text.parse(words.pop(), name.decode(errors="replace"), kind)
        data.extend(value)
        return int.from_bytes(value, "little")

    for item in element.properties:
        for _ in range(take(item.name, TYPES[item.count_type]) if item.count_type else 1):
            take(item.name, item.kind)
    if words:
        raise InputError(f"{text.where()}: too many values for one of the {element.what}")
    return bytes(data)
