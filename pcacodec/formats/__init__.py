"""Point cloud files: PLY, PCD and LAS/LAZ. A file is read as what its first bytes say, and written as its name says."""

import importlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from types import ModuleType

import numpy as np

from pcacodec.cloud import ChunkedCloud, PointCloud, Source, packed_colour
from pcacodec.errors import InputError, OutputError
from pcacodec.formats import rows
from pcacodec.system.inputs import START_BYTES, Origin, seekable_input
from pcacodec.system.output import Target, atomic_output

__all__ = [
    "EXTENSIONS",
    "Origin",
    "depends_on_rows",
    "for_new_points",
    "format_of",
    "plain_form",
    "read",
    "read_chunks",
    "sniff",
    "source_extension",
    "with_true_metadata",
    "without_appended_index",
    "writable_name",
    "write",
    "write_chunks",
]

EXTENSIONS = (".ply", ".pcd", ".las", ".laz")
COPC_EXTENSION = ".copc.laz"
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
def read_chunks(origin: Origin, size: int = rows.CHUNK_POINTS) -> Iterator[ChunkedCloud]:
    """The cloud in pieces of up to `size` points, which can be gone through again and again within the block.

    Memory follows `size`, except for text and for compressed PCD, which are read whole.
    """
    path = os.fspath(origin) if isinstance(origin, str | os.PathLike) else ""
    with ExitStack() as cleanup:
        with _naming(path):
            file = cleanup.enter_context(seekable_input(origin, lambda start: sniff(start, path)))
            family = sniff(file.read(START_BYTES), path)
            file.seek(0)
            cloud = _module(family).read(file, size)

        def chunks() -> Iterator[np.ndarray]:
            with _naming(path):
                yield from cloud.chunks

        yield replace(cloud, chunks=rows.Repeatable(chunks), source=replace(cloud.source, count=cloud.count))


def write(
    target: Target, cloud: PointCloud, ascii: bool = False, format: str | None = None, portable: bool = False
) -> list[str]:
    """Writes the cloud, replacing any old file once the new one is whole. Returns notes on what had to change.

    `format` is "ply", "pcd", "las" or "laz". By default it is a path's extension, or the cloud's own for an open file.
    `portable` gives up exactness for a file that any viewer reads: float positions and 8-bit colour.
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
    with atomic_output(target, overwrite) as file, ExitStack() as cleanup:
        notes: list[str] = []
        if portable or cloud.source.format != family:
            from pcacodec.formats.conversion import convert

            cloud, notes = convert(cloud, family, portable, cleanup)
        if family == "las":
            return notes + _module(family).write(file, cloud, compress=format == "laz")
        # These headers count the points, and a writer of text must know whether it can print packed colour.
        if cloud.count is None or (ascii and packed_colour(cloud.dtype)):
            cloud = cleanup.enter_context(rows.spooled(cloud))
        cloud, metadata_notes = with_true_metadata(cloud)
        cloud, text_notes = _printable(cloud) if ascii else (cloud, [])
        return notes + metadata_notes + text_notes + _module(family).write(file, cloud, cloud.count, ascii)


def with_true_metadata(cloud: ChunkedCloud) -> tuple[ChunkedCloud, list[str]]:
    """The cloud without what its metadata would say falsely of a part of the source, and notes on what changed.

    Only PLY needs this. The metadata of PCD and LAS counts the points, so their writers can tell by themselves.
    """
    source, count = cloud.source, cloud.count
    if source.format != "ply" or not source.metadata or count is None or source.count in (None, count):
        return cloud, []
    from pcacodec.formats.ply.part import for_part

    metadata, notes = for_part(source.metadata, source.count or 0, count)
    return replace(cloud, source=Source(source.format, metadata, count)), notes


def depends_on_rows(cloud: ChunkedCloud) -> bool:
    """Whether the metadata needs every point in its place, as a pixel grid, a PLY's edges and LAS waveforms do."""
    return bool(cloud.source.metadata) and _module(cloud.source.format).depends_on_rows(cloud)


def for_new_points(cloud: ChunkedCloud, count: int) -> Source:
    """The source for `count` points that stand for the whole cloud, but are not its own.

    A file that is written with it has their counts and bounds, and needs no note to say so.
    """
    source = cloud.source
    return Source(source.format, source.metadata and _module(source.format).for_new_points(cloud, count), count)


def without_appended_index(source: Source) -> Source:
    """The source without the record which says that its LAZ file had a spatial index after its points."""
    if source.format != "las":
        return source
    return replace(source, metadata=_module("las").without_appended_index(source.metadata))


def plain_form(cloud: ChunkedCloud) -> ChunkedCloud:
    """The cloud free of its format's conventions, as a conversion to PLY names it, and without metadata.

    Positions are in world units, and each value that was packed with others is a property. Types and the scale of
    colour are not changed. The chunks can be gone through as often as the cloud's can.
    """
    from pcacodec.formats import conversion

    return conversion.plain_form(cloud)


def format_of(path: str | os.PathLike[str]) -> str:
    """The format that an output's extension names, in any case."""
    if os.fspath(path).lower().endswith(COPC_EXTENSION):
        raise OutputError(f"cannot write {path}: pcacodec writes plain LAZ, not COPC, so leave .copc out of the name")
    extension = os.path.splitext(path)[1].lower()
    if extension not in EXTENSIONS:
        raise OutputError(f"cannot tell the format of {path}: end its name in .ply, .pcd, .las or .laz")
    return extension[1:]


def writable_name(name: str) -> str:
    """The name for a file that is written in place of the source `name`: scan.copc.laz gives scan.laz."""
    if not name.lower().endswith(COPC_EXTENSION):
        return name
    return name[: -len(COPC_EXTENSION)] + os.path.splitext(name)[1]


def source_extension(source: Source) -> str:
    if source.format == "las":
        from pcacodec.formats.las import was_compressed

        return ".laz" if was_compressed(source.metadata) else ".las"
    return f".{source.format}"


def _module(family: str) -> ModuleType:
    """The reader and writer of "ply", "pcd" or "las". Each is loaded when needed, so that commands start fast."""
    return importlib.import_module(f"{__name__}.{family}")


def _printable(cloud: ChunkedCloud) -> tuple[ChunkedCloud, list[str]]:
    """Text keeps only the sign of a NaN, so packed colour whose bits are a NaN becomes an integer."""
    packed = packed_colour(cloud.dtype)
    if not packed or not any(np.isnan(chunk[packed]).any() for chunk in cloud.chunks):
        return cloud, []
    dtype = rows.retyped(cloud.dtype, [packed], "<u4")
    note = f"{packed} is written as an unsigned integer: as floats in text, some colours would be NaN"
    return rows.mapped(cloud, lambda chunk: chunk.view(dtype)), [note]


def sniff(start: bytes, path: str = "") -> str:
    """The format family that a file's first bytes show. A file of none is refused."""
    start = start.removeprefix(rows.BOM)
    extension = os.path.splitext(path)[1].lower()
    for name, signature in SIGNATURES.items():
        # Much else begins with a comment, as a PCD does.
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
