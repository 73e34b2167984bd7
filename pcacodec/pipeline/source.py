"""Opening the encoder's input, which it goes through twice and which must not change meanwhile."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from pcacodec import formats
from pcacodec.cloud import ChunkedCloud
from pcacodec.errors import InputError
from pcacodec.formats import Origin
from pcacodec.pipeline import spool


@contextmanager
def open_source(origin: Origin) -> Iterator[ChunkedCloud]:
    """A small cloud is read once and held. A large one is read again, and refused if it has changed."""
    before = _status(origin)
    with formats.read_chunks(origin) as cloud:
        passes = _CheckedPasses(cloud, origin, before)
        yield replace(cloud, chunks=list(passes) if (cloud.count or 0) <= spool.IN_MEMORY else passes)


class _CheckedPasses:
    """A file's time shows a change within one pass. Checksums show one between passes, even if the time does not."""

    def __init__(self, cloud: ChunkedCloud, origin: Origin, before: os.stat_result | None) -> None:
        self._cloud, self._origin, self._before = cloud, origin, before
        self._read_twice = (cloud.count or 0) > spool.IN_MEMORY
        self._checksums: list[int] = []

    def __iter__(self) -> Iterator[np.ndarray]:
        for number, chunk in enumerate(self._cloud.chunks):
            if self._read_twice:
                checksum = zlib.crc32(chunk.view(np.uint8).data)
                if number == len(self._checksums):
                    self._checksums.append(checksum)
                self._require_unchanged(checksum == self._checksums[number])
            yield chunk
        before, after = self._before, _status(self._origin)
        # A file that was replaced or removed is still whole in the descriptor that is open.
        if before and after and os.path.samestat(before, after):
            self._require_unchanged((before.st_size, before.st_mtime_ns) == (after.st_size, after.st_mtime_ns))

    def _require_unchanged(self, unchanged: bool) -> None:
        if not unchanged:
            name = self._origin if isinstance(self._origin, str | os.PathLike) else "the input"
            raise InputError(f"{name} changed while it was read: encode it once nothing writes to it")


def _status(origin: Any) -> os.stat_result | None:
    """That of a regular file, given by its path or open. Bytes and pipes have none."""
    try:
        place = origin if isinstance(origin, str | os.PathLike) else origin.fileno()
        return os.stat(place) if os.path.isfile(place) else None
    except (AttributeError, OSError, ValueError):
        return None
