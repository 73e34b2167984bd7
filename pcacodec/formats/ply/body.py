"""The rows of a PLY file's elements, as text or binary."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from pcacodec.errors import InputError
from pcacodec.formats import rows
from pcacodec.formats.ply.header import BIG_ENDIAN, TYPES, Element, Header
from pcacodec.stream.limits import MAX_METADATA

if TYPE_CHECKING:
    from pcacodec.formats.text import TextRows

MAX_LIST_ENTRIES = 1 << 22  # elements with lists are read entry by entry


class Body(NamedTuple):
    dtype: np.dtype
    chunks: Iterable[np.ndarray]  # of the vertices
    other_rows: bytes  # of all other elements, binary little-endian


def check_limits(others: list[Element]) -> None:
    _check_size(sum(element.rows * _least_row_bytes(element) for element in others))
    if sum(element.rows * len(element.properties) for element in others if element.has_lists) > MAX_LIST_ENTRIES:
        raise InputError(f"the elements with lists are past the limit of {MAX_LIST_ENTRIES} rows times properties")


def _least_row_bytes(element: Element) -> int:
    return sum(TYPES[item.count_type or item.type].itemsize for item in element.properties)


def read_binary(file: BinaryIO, header: Header, size: int) -> Body:
    vertex, swap, body_at = header.vertex, header.encoding == BIG_ENDIAN, file.tell()
    dtype, other_rows = vertex.dtype, bytearray()
    for element in header.elements:
        if element is vertex:
            at = file.tell()
            rows.check_room(rows.bytes_left(file), vertex.rows, dtype.itemsize, vertex.what)
            file.seek(at + vertex.rows * dtype.itemsize)
        else:
            other_rows += binary_element(file, element, swap)
            _check_size(len(other_rows))
    _check_tail(file, vertex, body_at)
    chunks = rows.binary_chunks(file, at, dtype, vertex.rows, size)
    swapped = rows.Repeatable(lambda: (chunk.byteswap(inplace=True) for chunk in chunks))
    return Body(dtype, swapped if swap else chunks, bytes(other_rows))


def _check_tail(file: BinaryIO, vertex: Element, body_at: int) -> None:
    """Padding may follow the rows, unless it could as well be more rows, or the end of rows that begin too late."""
    at, size = file.tell(), rows.bytes_left(file)
    if not size:
        return
    rows.check_padding(file, at, at + size, vertex.rows, vertex.what)
    tail = rows.read_at(file, at, size)
    if size % vertex.dtype.itemsize == 0 and b"\0" in tail:
        raise rows.surplus_error(vertex.rows, vertex.what, f"{size} bytes remain")
    file.seek(body_at)
    if tail.strip(b"\r\n") and not file.read(size).strip(b"\r\n"):
        raise InputError("a blank line follows end_header, so it is unclear where the binary rows begin")


def _check_size(size: int) -> None:
    if size > MAX_METADATA:
        raise InputError(f"the elements besides the vertices are past the limit of {MAX_METADATA} bytes")


def write_element(file: BinaryIO, stored: BinaryIO, element: Element, ascii: bool) -> None:
    """Copies the rows of an element other than the vertices from a cloud's metadata."""
    if ascii and element.has_lists:
        file.writelines(map(_to_line, _list_rows(stored, element, swap=False)))
    elif ascii and element.properties:
        from pcacodec.formats.text import write_text

        write_text(file, [np.frombuffer(binary_element(stored, element, swap=False), element.dtype)])
    else:
        file.write(binary_element(stored, element, swap=False))


def binary_element(file: BinaryIO, element: Element, swap: bool) -> bytes:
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
            length = 1
            if count_kind is not None:
                _, length_bytes = take(count_kind, 1)
                row.append((count_kind, length_bytes))
                length = int.from_bytes(length_bytes, "little")
            row.append(take(kind, length))
        yield row


def _to_line(row: list[tuple[np.dtype, bytes]]) -> bytes:
    return " ".join(str(value) for kind, data in row for value in np.frombuffer(data, kind)).encode() + b"\n"


def read_text(file: BinaryIO, header: Header, size: int) -> Body:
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
    return Body(points.dtype, rows.slices(points, size), bytes(other_rows))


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
