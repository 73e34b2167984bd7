"""Frames that wait for their turn to be encoded. They can be sent to another process, which reads the points itself."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcacodec import formats
from pcacodec.cloud import ChunkedCloud
from pcacodec.errors import InputError, OptionError, OutputError, StreamError
from pcacodec.pipeline.source import open_source
from pcacodec.pipeline.spool import Bin, Records, Spool
from pcacodec.system.folders import walk
from pcacodec.system.output import is_device


class FrameFile(NamedTuple):
    name: str
    path: Path

    def open(self) -> AbstractContextManager[ChunkedCloud]:
        return open_source(self.path)


class SpooledFrame(NamedTuple):
    name: str
    cloud: ChunkedCloud  # without its chunks
    points: Bin

    @classmethod
    def of(cls, name: str, cloud: ChunkedCloud, spool: Spool) -> "SpooledFrame":
        number = len(spool.bins)
        for chunk in cloud.chunks:
            spool.add(number, Records(chunk), np.arange(len(chunk)))
        return cls(name, replace(cloud, chunks=()), spool.bins[number])

    def open(self) -> AbstractContextManager[ChunkedCloud]:
        chunks = [self.points.load().points] if len(self.points) else []
        return nullcontext(replace(self.cloud, chunks=chunks))


FrameSource = FrameFile | SpooledFrame


def frame_files(folder: Path) -> tuple[list[FrameFile], list[Path]]:
    """The clouds that lie directly in a folder, in natural order, and the files that are not such."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder: `fps` makes a sequence of the clouds in one")
    frames, skipped = [], []
    for path in walk(folder):
        if len(path.parts) == 1 and path.suffix.lower() in formats.EXTENSIONS and not is_device(folder / path):
            frames.append(FrameFile(path.name, folder / path))
        else:
            skipped.append(path)
    if not frames:
        raise InputError(f"{folder} itself holds no point clouds (.ply, .las, .laz, .pcd)")
    return sorted(frames, key=lambda frame: natural_order(frame.name)), skipped


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    pieces = re.split(r"([0-9]+)", name.casefold())  # text and digits by turns
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


@contextmanager
def errors_named(frame_name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, OptionError, OutputError, StreamError) as error:
        if frame_name in str(error):
            raise
        raise type(error)(f"{frame_name}: {error}") from error
