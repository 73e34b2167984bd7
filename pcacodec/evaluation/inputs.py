"""The two inputs of a comparison, as clouds whose chunks are cheap to go through many times."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pcacodec import api, formats
from pcacodec.cloud import ChunkedCloud
from pcacodec.errors import InputError, StreamError
from pcacodec.formats import rows
from pcacodec.pipeline.coders import Runtime
from pcacodec.pipeline.decoder import Selection, decode_stream
from pcacodec.pipeline.describe import describe
from pcacodec.pipeline.spool import Scratch
from pcacodec.stream.container import MAGIC
from pcacodec.system.inputs import seekable_input
from pcacodec.system.workers import Workers

CHUNK_POINTS = 2**18

Digests = dict[str, str]


class Decoding(NamedTuple):
    """The arguments of `decode` that apply if the decoded cloud is given as a stream."""

    weights: Path | None = None
    device: str | None = None
    threads: int | None = None


@contextmanager
def open_cloud(origin: api.Cloud) -> Iterator[ChunkedCloud]:
    with ExitStack() as cleanup:
        if api.is_origin(origin):
            cloud = cleanup.enter_context(formats.read_chunks(origin, CHUNK_POINTS))
            if formats.source_extension(cloud.source) == ".laz":  # to decompress it only once
                cloud = cleanup.enter_context(rows.spooled(cloud, CHUNK_POINTS))
        else:
            cloud = cleanup.enter_context(api.open_cloud(origin))
            cloud = replace(cloud, chunks=rows.slices(cloud.join().points, CHUNK_POINTS))
        yield cloud


@contextmanager
def open_decoded(
    origin: api.Cloud, reference: ChunkedCloud, decoding: Decoding
) -> Iterator[tuple[ChunkedCloud, Digests]]:
    """A cloud or what a stream decodes to, and the digests of the weights that decoded it."""
    with ExitStack() as cleanup:
        if not api.is_origin(origin):
            yield cleanup.enter_context(open_cloud(origin)), {}
            return
        path = origin if isinstance(origin, str | os.PathLike) else None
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
            decoded = _decode(file, reference, decoding, cleanup)
        except StreamError as error:
            raise StreamError(f"{path}: {error}" if path else str(error)) from error
        yield decoded


def _is_stream_or_cloud(start: bytes) -> object:
    return start.startswith(MAGIC) or formats.sniff(start)


def _decode(
    stream: BinaryIO, reference: ChunkedCloud, decoding: Decoding, cleanup: ExitStack
) -> tuple[ChunkedCloud, Digests]:
    """Decodes the whole stream now, into a temporary file that lasts until `cleanup`."""
    runtime = Runtime(decoding.weights, decoding.device)
    with api.open_stream(stream) as reader, Workers(decoding.threads) as workers:
        info = describe(reader)
        geometry = reference if info.attributes_only else None
        with decode_stream(reader, Selection(), geometry, runtime, workers, Scratch(), lambda *_: None) as cloud:
            return cleanup.enter_context(rows.spooled(cloud, CHUNK_POINTS)), info.weights
