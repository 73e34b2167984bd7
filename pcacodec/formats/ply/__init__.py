"""PLY files.

A cloud's metadata is its file in binary little-endian form with the vertices taken out, or nothing if the header says
no more than the points do.
"""

import io
from typing import BinaryIO

import numpy as np

from pcacodec.cloud import ChunkedCloud, Source, properties_of
from pcacodec.formats import rows
from pcacodec.formats.ply import body, part
from pcacodec.formats.ply.header import ASCII, LITTLE_ENDIAN, plain_header, read_header

COMMENT = b"comment "


def read(file: BinaryIO, size: int) -> ChunkedCloud:
    header = read_header(file)
    body.check_limits(header.other_elements)
    read_body = body.read_text if header.encoding == ASCII else body.read_binary
    dtype, chunks, other_rows = read_body(file, header, size)
    metadata = header.with_vertices(dtype, 0).to_bytes() + other_rows
    if metadata == with_comments([], dtype):
        metadata = b""
    ordered = any(element.rows for element in header.other_elements)
    return ChunkedCloud(dtype, header.vertex.rows, chunks, Source("ply", metadata), ordered)


def write(file: BinaryIO, cloud: ChunkedCloud, count: int, ascii: bool) -> list[str]:
    stored = io.BytesIO(cloud.source.metadata)
    header = read_header(stored) if cloud.source.metadata else plain_header([])
    header = header.with_vertices(cloud.dtype, count, ASCII if ascii else LITTLE_ENDIAN)
    body.check_limits(header.other_elements)
    file.write(header.to_bytes())
    for element in header.elements:
        if element is not header.vertex:
            body.write_element(file, stored, element, ascii)
        elif ascii:
            from pcacodec.formats.text import write_text

            write_text(file, cloud.chunks)
        else:
            rows.write_binary(file, cloud.chunks)
    wide = [name for name, kind in properties_of(cloud.dtype) if rows.is_64_bit_integer(kind)]
    if wide:
        return [f"most programs refuse a PLY with 64-bit integers ({', '.join(wide)}): `portable` casts them"]
    return []


def describe(metadata: bytes) -> tuple[list[bytes], list[str]]:
    """The text of the comments, and the names of what else only PLY holds."""
    if not metadata:
        return [], []
    header = read_header(io.BytesIO(metadata))
    lines = header.all_comments
    comments = [line[len(COMMENT) :] if line.lower().startswith(COMMENT.strip()) else line for line in lines]
    return comments, [f"the {element.rows} {element.what}" for element in header.elements if element.rows]


def depends_on_rows(cloud: ChunkedCloud) -> bool:
    return part.depends_on_rows(cloud.source.metadata, cloud.count or 0)


def for_new_points(cloud: ChunkedCloud, count: int) -> bytes:
    if count == cloud.count:
        return cloud.source.metadata
    return part.for_part(cloud.source.metadata, cloud.count or 0, count)[0]


def with_comments(comments: list[bytes], dtype: np.dtype) -> bytes:
    return plain_header([COMMENT + text for text in comments]).with_vertices(dtype, 0).to_bytes()
