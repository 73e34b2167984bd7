"""The codec's public functions. docs/python.md describes them."""

import io
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, TypeGuard

import numpy as np

from pcacodec import formats
from pcacodec.cloud import ChunkedCloud, PointCloud
from pcacodec.errors import InputError
from pcacodec.formats import Origin
from pcacodec.options import Options
from pcacodec.pipeline.coders import Runtime, choose_coding, require_coders, weights_of
from pcacodec.pipeline.decoder import Selection, decode_stream
from pcacodec.pipeline.describe import describe
from pcacodec.pipeline.editing import edit
from pcacodec.pipeline.encoder import encode_stream
from pcacodec.pipeline.source import open_source
from pcacodec.pipeline.spool import Scratch
from pcacodec.pipeline.survey import input_checksum
from pcacodec.stream.container import MAGIC, StreamReader, is_sequence
from pcacodec.summary import Info, Summary
from pcacodec.system.floats import standard_floats
from pcacodec.system.inputs import seekable_input
from pcacodec.system.output import Target, atomic_output, check_output, is_file_path
from pcacodec.system.workers import Progress, Workers

Cloud = PointCloud | np.ndarray | Origin  # an array is structured, or (n, 3) positions


@standard_floats()
def encode(cloud: Cloud, *, threads: int | None = None, **options: Any) -> bytes:
    """The stream for a cloud. `options` are the fields of `Options`."""
    chosen, stream = Options(**options), io.BytesIO()
    with Workers(threads) as workers, open_cloud(cloud) as source:
        encode_stream(source, stream, chosen, workers, None, _unwatched)
    return stream.getvalue()


@standard_floats()
def decode(
    data: Origin,
    *,
    geometry: Cloud | None = None,
    box: Sequence[float] | None = None,
    level: int = 0,
    weights: Path | None = None,
    device: str | None = None,
    threads: int | None = None,
    max_memory: float | None = None,
) -> PointCloud:
    """The cloud in a stream, or the part of it in a `box`, or a preview that stops `level` octree levels early.

    A cloud that needs more than `max_memory` bytes, by default all that are free, is refused.
    """
    selection, runtime = Selection(box, level), Runtime(weights, device)
    with (
        open_stream(data) as reader,
        Workers(threads) as workers,
        _open_reference(geometry) as reference,
        decode_stream(reader, selection, reference, runtime, workers, None, _unwatched, max_memory) as cloud,
    ):
        return cloud.join()


@standard_floats()
def encode_file(
    source: Cloud,
    target: Target,
    *,
    overwrite: bool = False,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Summary:
    """As `encode`, from file to file, in memory that follows the size of a tile."""
    chosen = Options(**options)
    check_output(target, overwrite, source)
    with Workers(threads, executor) as workers, open_cloud(source) as cloud, atomic_output(target, overwrite) as file:
        return encode_stream(cloud, file, chosen, workers, scratch_beside(target, executor), progress or _unwatched)


@standard_floats()
def decode_file(
    source: Origin,
    target: Target,
    *,
    overwrite: bool = False,
    ascii: bool = False,
    portable: bool = False,
    geometry: Cloud | None = None,
    box: Sequence[float] | None = None,
    level: int = 0,
    weights: Path | None = None,
    device: str | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Summary:
    """As `decode`, into the format that `target`'s extension names. An open file or a device gets the source's."""
    check_output(target, overwrite, source, geometry)
    selection, runtime, scratch = Selection(box, level), Runtime(weights, device), scratch_beside(target, executor)
    counts: list[int] = []
    with (
        open_stream(source) as reader,
        Workers(threads, executor) as workers,
        _open_reference(geometry) as reference,
        decode_stream(reader, selection, reference, runtime, workers, scratch, progress or _unwatched) as cloud,
    ):
        format = None if is_file_path(target) else describe(reader).source_format
        notes = formats.write_chunks(
            target,
            replace(cloud, chunks=tallied(cloud, counts)),
            ascii,
            format,
            overwrite=overwrite,
            portable=portable,
        )
        return Summary(describe(reader), sum(counts), notes=tuple(notes))


def info(stream: Origin, *, check: bool = True) -> Info:
    """What a stream holds, with every byte checked and nothing decoded.

    Without `check` only the header is read, and the tiles' bytes count as header. A sequence is always checked, and
    gives a `SequenceInfo`.
    """
    with open_stream_file(stream) as file:
        if is_sequence(file):
            from pcacodec.pipeline.describe_sequence import describe_sequence

            return describe_sequence(file)
        reader = _reader_of(file)
        for _ in reader.tiles() if check else ():
            pass
        return describe(reader)


@standard_floats()
def came_from(stream: Origin, source: Cloud, **options: Any) -> bool:
    """Whether the stream was made from this file's cloud, with these options and weights. Nothing is coded."""
    chosen = Options(**options)
    with open_stream(stream) as reader:
        header, version = reader.header, reader.version
    if version == 1:  # 0.1.0 let the order go without being asked
        chosen = replace(chosen, any_order=False)
    if header.options_checksum != chosen.checksum:
        return False
    with open_cloud(source) as whole:
        cloud, _, rounded = edit(whole, chosen)
        if version == 1:  # and it did not notice such an index
            cloud = replace(cloud, source=formats.without_appended_index(cloud.source))
        if cloud.count != header.source_points or input_checksum(cloud) != header.input_checksum:
            return False
        wanted = weights_of(choose_coding(cloud, chosen, rounded))
    return weights_of(header.coding).items() <= wanted.items()  # labels use no colour weights


@contextmanager
def open_stream(origin: Origin | np.ndarray) -> Iterator[StreamReader]:
    with open_stream_file(origin) as file:
        yield _reader_of(file)


@contextmanager
def open_stream_file(origin: Origin | np.ndarray) -> Iterator[BinaryIO]:
    if isinstance(origin, np.ndarray) and origin.dtype == np.uint8 and origin.ndim == 1:
        origin = origin.tobytes()
    if not is_origin(origin):
        raise InputError(f"a stream is bytes, a path or an open binary file, and not {_kind_of(origin)}")
    with ExitStack() as cleanup:
        try:
            file = cleanup.enter_context(seekable_input(origin, lambda start: start.startswith(MAGIC)))
        except OSError as error:
            raise InputError(f"cannot read {origin!s}: {error.strerror}") from error
        yield file


def _reader_of(file: BinaryIO) -> StreamReader:
    reader = StreamReader(file)
    require_coders(reader.header.coding)
    return reader


def open_cloud(cloud: Cloud) -> AbstractContextManager[ChunkedCloud]:
    if isinstance(cloud, np.ndarray) and cloud.dtype.names:
        cloud = PointCloud(cloud)
    elif isinstance(cloud, np.ndarray) and cloud.shape[1:] == (3,):
        cloud = PointCloud.from_arrays(cloud)
    if isinstance(cloud, PointCloud):
        return nullcontext(formats.with_true_metadata(ChunkedCloud.of(cloud))[0])
    if not is_origin(cloud):
        raise InputError(
            f"a cloud is a PointCloud, a file, a structured array or (n, 3) positions, and not {_kind_of(cloud)}: "
            "PointCloud.from_arrays(xyz, rgb) makes one"
        )
    return open_source(cloud)


def _open_reference(geometry: Cloud | None) -> AbstractContextManager[ChunkedCloud | None]:
    return nullcontext() if geometry is None else open_cloud(geometry)


def is_origin(value: object) -> TypeGuard[Origin]:
    is_binary_file = hasattr(value, "read") and not isinstance(value, io.TextIOBase)
    return is_binary_file or isinstance(value, str | os.PathLike | bytes | bytearray | memoryview)


def _kind_of(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape}"
    return "a text file" if isinstance(value, io.TextIOBase) else f"a {type(value).__name__}"


def scratch_beside(target: Target, executor: Executor | None) -> Scratch:
    """The output's folder has room for such a cloud, and on a cluster it is storage that the workers share."""
    return Scratch(Path(os.path.realpath(target)).parent if is_file_path(target) else None, executor is not None)


def tallied(cloud: ChunkedCloud, counts: list[int]) -> Iterator[np.ndarray]:
    for chunk in cloud.chunks:
        counts.append(len(chunk))
        yield chunk


def _unwatched(_done: int, _total: int) -> None:
    pass
