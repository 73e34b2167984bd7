"""Point cloud files: PLY, PCD and LAS/LAZ. A file is read as what its first bytes say, and written as its name says."""

import importlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from pcacodec.cloud import ChunkedCloud, PointCloud, Source, packed_colour
from pcacodec.errors import InputError, OutputError
from pcacodec.formats import rows
from pcacodec.formats.rows import MAX_METADATA
from pcacodec.system.inputs import START_BYTES, Origin, seekable_input
from pcacodec.system.output import Target, atomic_output

__all__ = [
    "EXTENSIONS",
    "MAX_METADATA",
    "Origin",
    "format_of",
    "plain_form",
    "read",
    "read_chunks",
    "source_extension",
    "write",
    "write_chunks",
]

EXTENSIONS = (".ply", ".pcd", ".las", ".laz")
SIGNATURES = {"ply": rb"\s*ply\s", "las": rb"LASF", "pcd": rb"\s*(#|(VERSION|FIELDS|COLUMNS)\s)"}
FOREIGN_SIGNATURES = {
    rb"\Z": "this is an empty file",
    rb"version https://git-lfs": "this is a Git LFS pointer, not the file itself: run git lfs pull",
    rb"PCAC": "this is a pcacodec stream, not a point cloud file: decode it",
    rb"\xff\xfe|\xfe\xff": "this is UTF-16 text: save it as UTF-8 or ASCII",
    rb"\x1f\x8b|PK\x03\x04|\x28\xb5\x2f\xfd|7z\xbc\xaf|\xfd7zXZ|BZh": "this is a compressed archive: unpack it first",
    rb"\s*<(!doctype|html)": "this is a web page, not a point cloud file",
    rb"ASTM-E57": "this is an E57 file: convert it to LAS or PLY first",
}


def read(origin: Origin) -> PointCloud:
    """The cloud in a file, given its path, its bytes or the open binary file."""
    with read_chunks(origin, sys.maxsize) as cloud:
        return cloud.join()


@contextmanager
def read_chunks(origin: Origin, size: int = 1 << 20) -> Iterator[ChunkedCloud]:
    """The cloud in pieces of up to `size` points, which can be gone through again and again within the block.

    Memory follows `size`, except for text and for compressed PCD, which are read whole.
    """
    path = os.fspath(origin) if isinstance(origin, str | os.PathLike) else ""
    with ExitStack() as cleanup:
        with _naming(path):
            file = cleanup.enter_context(seekable_input(origin, lambda start: sniff(start, path)))
            family = sniff(file.read(START_BYTES), path)
            file.seek(0)
            cloud = importlib.import_module(f"{__name__}.{family}").read(file, size)

        def chunks() -> Iterator[np.ndarray]:
            with _naming(path):
                yield from cloud.chunks

        yield replace(cloud, chunks=rows.Repeatable(chunks), source=replace(cloud.source, count=cloud.count))


def write(
    target: Target, cloud: PointCloud, ascii: bool = False, format: str | None = None, portable: bool = False
) -> list[str]:
    """Writes the cloud, replacing any old file once the new one is whole. Returns notes on what the format left out.

    `format` is "ply", "pcd", "las" or "laz". By default it is a path's extension, or the cloud's own for an open file.
    """
    return write_chunks(target, ChunkedCloud.of(cloud), ascii, format, portable)


def write_chunks(
    target: Target,
    cloud: ChunkedCloud,
    ascii: bool = False,
    format: str | None = None,
    portable: bool = False,
    overwrite: bool = True,
) -> list[str]:
    """As `write`, going through the chunks once. Without `overwrite`, an old file is an error."""
    if format is None:
        format = format_of(target) if isinstance(target, str | os.PathLike) else source_extension(cloud.source)[1:]
    if f".{format}" not in EXTENSIONS:
        raise OutputError(f"unknown format {format!r}: use ply, pcd, las or laz")
    family = "las" if format == "laz" else format
    if ascii and family == "las":
        raise OutputError("LAS and LAZ have no text form: `ascii` is for PLY and PCD")
    writer = importlib.import_module(f"{__name__}.{family}")
    with atomic_output(target, overwrite) as file, ExitStack() as cleanup:
        notes: list[str] = []
        if cloud.source.format != family:
            from pcacodec.formats.conversion import convert

            cloud, notes = convert(cloud, family, cleanup)
        if family == "las":
            return notes + writer.write(file, cloud, compress=format == "laz")
        packed = packed_colour(cloud.dtype) if ascii else None
        if cloud.count is None or packed:
            cloud = cleanup.enter_context(rows.spooled(cloud))
        if packed and any(np.isnan(chunk[packed]).any() for chunk in cloud.chunks):
            dtype = rows.retyped(cloud.dtype, [packed], "<u4")
            cloud = replace(cloud, dtype=dtype, chunks=(chunk.view(dtype) for chunk in cloud.chunks))
            notes.append(f"{packed} is written as an unsigned integer: as floats in text, some colours would be NaN")
        return notes + writer.write(file, cloud, cloud.count, ascii)


def plain_form(cloud: ChunkedCloud) -> ChunkedCloud:
    """The cloud free of its format's conventions, as a conversion to PLY names it, and without metadata.

    Positions are in world units, and each value that was packed with others is a property. The chunks can be gone
    through as often as the cloud's can.
    """
    from pcacodec.formats import conversion

    return conversion.plain_form(cloud)


def format_of(path: str | os.PathLike[str]) -> str:
    """The format that a path's extension names, in any case."""
    extension = os.path.splitext(path)[1].lower()
    if extension not in EXTENSIONS:
        raise OutputError(f"cannot tell the format of {path}: end its name in .ply, .pcd, .las or .laz")
    return extension[1:]


def source_extension(source: Source) -> str:
    if source.format == "las":
        from pcacodec.formats.las import was_compressed

        return ".laz" if was_compressed(source.metadata) else ".las"
    return f".{source.format}"


def sniff(start: bytes, path: str = "") -> str:
    start = start.removeprefix(rows.BOM)
    extension = os.path.splitext(path)[1].lower()
    for name, signature in SIGNATURES.items():
        if re.match(signature, start, re.IGNORECASE) and (name != "pcd" or extension == ".pcd" or b"FIELDS" in start):
            return name
    for signature, message in FOREIGN_SIGNATURES.items():
        if re.match(signature, start, re.IGNORECASE):
            raise InputError(message)
    expected = extension[1:].upper() if extension in EXTENSIONS else "PLY, PCD, LAS or LAZ"
    raise InputError(f"not a {expected} file: it begins with {rows.quoted(start[:20])}")


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}" if path else str(error)) from None
    except OSError as error:
        raise InputError(f"cannot read {path or 'the input'}: {error.strerror or error}") from error
