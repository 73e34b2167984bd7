"""The two inputs of a comparison, as clouds whose chunks are cheap to go through many times."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pcacodec import formats
from pcacodec.cloud import ChunkedCloud, PointCloud
from pcacodec.errors import InputError, StreamError
from pcacodec.formats import rows
from pcacodec.pipeline.coders import Runtime, require_coders
from pcacodec.pipeline.decoder import Selection, decode_stream
from pcacodec.pipeline.describe import describe
from pcacodec.pipeline.spool import Scratch
from pcacodec.stream.container import MAGIC, StreamReader
from pcacodec.system.inputs import Origin, seekable_input
from pcacodec.system.workers import Workers

CHUNK_POINTS = 2**18


class Decoding(NamedTuple):
    """The arguments of `decode` that apply if the decoded cloud is given as a stream."""

    weights: Path | None = None
    device: str | None = None
    threads: int | None = None


@contextmanager
def open_cloud(origin: PointCloud | Origin) -> Iterator[ChunkedCloud]:
    if isinstance(origin, PointCloud):
        yield replace(ChunkedCloud.of(origin), chunks=rows.slices(origin.points, CHUNK_POINTS))
        return
    with formats.read_chunks(origin, CHUNK_POINTS) as cloud:
        if formats.source_extension(cloud.source) == ".laz":
            with rows.spooled(cloud, CHUNK_POINTS) as decompressed:
                yield decompressed
        else:
            yield cloud


@contextmanager
def open_decoded(
    origin: PointCloud | Origin, reference: ChunkedCloud, decoding: Decoding
) -> Iterator[tuple[ChunkedCloud, dict[str, str]]]:
    """A cloud or what a stream decodes to, and the digests of the weights that decoded it."""
    if isinstance(origin, PointCloud):
        with open_cloud(origin) as cloud:
            yield cloud, {}
        return
    path = origin if isinstance(origin, str | os.PathLike) else None
    with ExitStack() as cleanup:
        try:
            file = cleanup.enter_context(seekable_input(origin, _is_stream_or_cloud))
        except OSError as error:
            raise InputError(f"cannot read {path or 'the input'}: {error.strerror}") from error
        is_stream = file.read(len(MAGIC)) == MAGIC
        file.seek(0)
        if not is_stream:
            # A file is opened again by its path, so that errors name it. A pipe has been read already.
            yield cleanup.enter_context(open_cloud(path if path and os.path.isfile(path) else file)), {}
            return
        try:
            reader = StreamReader(file)
            require_coders(reader.header.coding)
            cloud = _decode(reader, reference, decoding, cleanup)
        except StreamError as error:
            raise StreamError(f"{path}: {error}" if path else str(error)) from error
        yield cloud, describe(reader).weights


def _is_stream_or_cloud(start: bytes) -> object:
    return start.startswith(MAGIC) or formats.sniff(start)


def _decode(reader: StreamReader, reference: ChunkedCloud, decoding: Decoding, cleanup: ExitStack) -> ChunkedCloud:
    """Decodes the whole stream now, into a file that lasts until `cleanup`."""
    geometry = reference if describe(reader).attributes_only else None
    runtime = Runtime(decoding.weights, decoding.device)
    with (
        Workers(decoding.threads) as workers,
        decode_stream(reader, Selection(), geometry, runtime, workers, Scratch(), lambda _done, _total: None) as cloud,
    ):
        return cleanup.enter_context(rows.spooled(cloud, CHUNK_POINTS))
