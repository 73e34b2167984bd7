"""Decoding a group, frame after frame."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pcacodec.cloud import ChunkedCloud
from pcacodec.errors import OptionError
from pcacodec.pipeline.coders import Runtime, require_coders
from pcacodec.pipeline.decoder import Selection, decode_stream
from pcacodec.pipeline.prediction import FramePast
from pcacodec.pipeline.source import open_source
from pcacodec.pipeline.spool import Scratch
from pcacodec.sequence.sources import errors_named
from pcacodec.stream.group import unpack_group
from pcacodec.system.workers import Workers

Geometry = Callable[[str], AbstractContextManager[ChunkedCloud]]  # opens the positions that a named frame left out


class Request(NamedTuple):
    """How every frame is to be decoded."""

    selection: Selection
    runtime: Runtime
    geometry: Geometry | None = None
    scratch: Scratch | None = None
    max_memory: float | None = math.inf


class GroupDecoder:
    """Goes forwards through a group."""

    def __init__(self, group: bytes, request: Request) -> None:
        self._frames, self._request = unpack_group(group), request
        self.position = 0  # in the group, of the next frame
        self._past = FramePast()

    def skip(self, threads: int | None) -> None:
        """Decodes the next frame only for the sake of those that follow."""
        with self.decode(threads) as (_, cloud):
            for _ in cloud.chunks:
                pass

    @contextmanager
    def decode(self, threads: int | None) -> Iterator[tuple[str, ChunkedCloud]]:
        """The next frame's name and points. All its chunks must be taken before the frame after it is decoded."""
        selection, runtime, geometry, scratch, max_memory = self._request
        frame = next(self._frames)
        header = frame.header
        pasts = self._past.tracks_for(header.regions, header.tiles, header.source_points)
        tracks = [each and each.next(header.coding) for each in pasts]
        self._past, self.position = self._past.after(header, tracks), self.position + 1
        require_coders(header.coding)
        with (
            errors_named(frame.name),
            Workers(threads) as workers,
            nullcontext() if geometry is None else geometry(frame.name) as reference,
            decode_stream(
                frame, selection, reference, runtime, workers, scratch, _unwatched, max_memory, tracks
            ) as cloud,
        ):
            yield frame.name, cloud


def geometry_in(folder: str | os.PathLike[str] | None) -> Geometry | None:
    if folder is None:
        return None
    if not os.path.isdir(folder):
        raise OptionError("for a sequence, `geometry` is the folder that has the frames' positions")
    return partial(_open_in, Path(folder).absolute())


def _open_in(folder: Path, name: str) -> AbstractContextManager[ChunkedCloud]:
    return open_source(folder / name)


def _unwatched(_done: int, _total: int) -> None:
    pass
