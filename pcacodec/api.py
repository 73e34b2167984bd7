"""The codec's public functions. docs/python.md describes them."""

import io
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pcacodec import formats
from pcacodec.cloud import ChunkedCloud, PointCloud
from pcacodec.errors import InputError
from pcacodec.formats import Origin
from pcacodec.options import Options
from pcacodec.pipeline import spool
from pcacodec.pipeline.decoder import Selection, decode_stream
from pcacodec.pipeline.encoder import choose_coding, encode_stream
from pcacodec.pipeline.spool import Scratch
from pcacodec.pipeline.survey import survey
from pcacodec.stream.container import MAGIC, StreamReader
from pcacodec.stream.header import Runtime
from pcacodec.summary import Info, Summary
from pcacodec.system.inputs import seekable_input
from pcacodec.system.output import Target, atomic_output, check_output, is_file_path
from pcacodec.system.workers import Progress, Workers


@np.errstate(all="ignore")
def encode(cloud: PointCloud, *, threads: int | None = None, **options: Any) -> bytes:
    """The stream for a cloud. `options` are the fields of `Options`."""
    stream = io.BytesIO()
    with Workers(threads) as workers:
        encode_stream(ChunkedCloud.of(cloud), stream, Options(**options), workers, None, _unwatched)
    return stream.getvalue()


@np.errstate(all="ignore")
def decode(
    data: Origin,
    *,
    geometry: PointCloud | Origin | None = None,
    box: Sequence[float] | None = None,
    level: int = 0,
    weights: Path | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> PointCloud:
    """The cloud in a stream, or the part of it in a `box`, or a preview that stops `level` octree levels early."""
    with (
        _open_stream(data) as reader,
        _open_reference(geometry) as reference,
        Workers(threads) as workers,
        decode_stream(
            reader, Selection(box, level), reference, Runtime(weights, device), workers, None, _unwatched
        ) as cloud,
    ):
        return cloud.join()


@np.errstate(all="ignore")
def encode_file(
    source: Origin,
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
    with _open_cloud(source) as cloud, atomic_output(target, overwrite) as file, Workers(threads, executor) as workers:
        return encode_stream(cloud, file, chosen, workers, _scratch(target, executor), progress or _unwatched)


@np.errstate(all="ignore")
def decode_file(
    source: Origin,
    target: Target,
    *,
    overwrite: bool = False,
    ascii: bool = False,
    geometry: PointCloud | Origin | None = None,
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
    selection, runtime, scratch = Selection(box, level), Runtime(weights, device), _scratch(target, executor)
    counts: list[int] = []
    with (
        _open_stream(source) as reader,
        _open_reference(geometry) as reference,
        Workers(threads, executor) as workers,
        decode_stream(reader, selection, reference, runtime, workers, scratch, progress or _unwatched) as cloud,
    ):
        format = None if is_file_path(target) else reader.info().source_format
        notes = formats.write_chunks(
            target, replace(cloud, chunks=_tallied(cloud, counts)), ascii, format, overwrite=overwrite
        )
        return Summary(reader.info(), sum(counts), notes=tuple(notes))


def info(stream: Origin, *, check: bool = True) -> Info:
    """What a stream holds, with every byte checked and nothing decoded.

    Without `check` only the header is read, and the tiles' bytes count as header.
    """
    with _open_stream(stream) as reader:
        for _ in reader.tiles() if check else ():
            pass
        return reader.info()


@np.errstate(all="ignore")
def came_from(stream: Origin, source: Origin, **options: Any) -> bool:
    """Whether the stream was made from this file's cloud, with these options and weights. Nothing is coded."""
    chosen = Options(**options)
    with _open_stream(stream) as reader:
        header = reader.header
    if header.options_checksum != chosen.checksum:
        return False
    with formats.read_chunks(source) as cloud:
        if cloud.count != header.points or survey(cloud).checksum != header.input_checksum:
            return False
        made, wanted = header.coding, choose_coding(cloud, chosen)
    return (made.geometry_weights, made.colour_weights) == (wanted.geometry_weights, wanted.colour_weights)


@contextmanager
def _open_cloud(source: Origin) -> Iterator[ChunkedCloud]:
    """The encoder makes two passes, so a small cloud is read once and held."""
    with formats.read_chunks(source) as cloud:
        yield replace(cloud, chunks=list(cloud.chunks)) if (cloud.count or 0) <= spool.IN_MEMORY else cloud


@contextmanager
def _open_reference(geometry: PointCloud | Origin | None) -> Iterator[ChunkedCloud | None]:
    if geometry is None or isinstance(geometry, PointCloud):
        yield None if geometry is None else ChunkedCloud.of(geometry)
    else:
        with formats.read_chunks(geometry) as cloud:
            yield cloud


@contextmanager
def _open_stream(origin: Origin) -> Iterator[StreamReader]:
    with ExitStack() as cleanup:
        try:
            file = cleanup.enter_context(seekable_input(origin, lambda start: start.startswith(MAGIC)))
        except OSError as error:
            raise InputError(f"cannot read {origin!s}: {error.strerror}") from error
        yield StreamReader(file)


def _scratch(target: Target, executor: Executor | None) -> Scratch:
    """The output's folder has room for such a cloud, and on a cluster it is storage that the workers share."""
    return Scratch(Path(os.path.realpath(target)).parent if is_file_path(target) else None, executor is not None)


def _tallied(cloud: ChunkedCloud, counts: list[int]) -> Iterator[np.ndarray]:
    for chunk in cloud.chunks:
        counts.append(len(chunk))
        yield chunk


def _unwatched(_done: int, _total: int) -> None:
    pass
