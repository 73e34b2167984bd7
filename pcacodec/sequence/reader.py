"""Reading a sequence into memory, a frame at a time."""

import operator
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import overload

from pcacodec import api
from pcacodec.cloud import PointCloud
from pcacodec.errors import StreamError
from pcacodec.formats import Origin
from pcacodec.pipeline.coders import Runtime
from pcacodec.pipeline.decoder import Selection
from pcacodec.pipeline.describe_sequence import checked_groups, require_ends
from pcacodec.sequence.decoding import GroupDecoder, Request, geometry_in
from pcacodec.stream.container import is_sequence
from pcacodec.stream.group import unpack_group
from pcacodec.stream.sequence import SequenceInput
from pcacodec.system.floats import standard_floats


class SequenceReader(Sequence[PointCloud]):
    """The frames of a stream, decoded as they are asked for. The arguments are those of `decode`.

    Going forwards decodes each frame once. A jump decodes its group from the start.
    """

    def __init__(
        self,
        source: Origin,
        *,
        geometry: str | os.PathLike[str] | None = None,
        box: Sequence[float] | None = None,
        level: int = 0,
        weights: Path | None = None,
        device: str | None = None,
        threads: int | None = None,
        max_memory: float | None = None,
    ) -> None:
        self._request = Request(
            Selection(box, level), Runtime(weights, device), geometry_in(geometry), None, max_memory
        )
        self._threads, self._cleanup = threads, ExitStack()
        self._stream = self._cleanup.enter_context(open_sequence(source))
        self._cursor: tuple[int, GroupDecoder] | None = None  # the group that was decoded last
        self.fps, self.keyint = float(self._stream.header.fps), self._stream.header.keyint

    @cached_property
    def names(self) -> list[str]:
        groups = checked_groups(self._stream, range(len(self)))
        return [frame.name for group in groups for frame in unpack_group(group)]

    def __len__(self) -> int:
        if not self._stream.has_index:
            require_ends(self._stream)
        return self._stream.frames

    def __iter__(self) -> Iterator[PointCloud]:
        for number in range(self._stream.frames):
            yield self[number]
        len(self)  # raises if frames may be missing from the end

    @overload
    def __getitem__(self, index: int) -> PointCloud: ...

    @overload
    def __getitem__(self, index: slice) -> list[PointCloud]: ...

    def __getitem__(self, index: int | slice) -> PointCloud | list[PointCloud]:
        if isinstance(index, slice):
            numbers = chosen_frames(self._stream, index)
            clouds = {number: self._decode(number) for number in sorted(numbers)}
            return [clouds[number] for number in numbers]
        number = operator.index(index)
        if 0 <= number < self._stream.frames:
            return self._decode(number)
        if not -len(self) <= number < 0:
            raise IndexError(f"there is no frame {number}: the sequence has {len(self)}")
        return self._decode(number + len(self))

    def close(self) -> None:
        self._cursor = None
        self._cleanup.close()

    def __enter__(self) -> "SequenceReader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @standard_floats()
    def _decode(self, number: int) -> PointCloud:
        group, position = divmod(number, self.keyint)
        cursor, self._cursor = self._cursor, None  # a decoder that fails is not used again
        if cursor is not None and cursor[0] == group and cursor[1].position <= position:
            decoder = cursor[1]
        else:
            (data,) = checked_groups(self._stream, range(number, number + 1))
            decoder = GroupDecoder(data, self._request)
        while decoder.position < position:
            decoder.skip(self._threads)
        with decoder.decode(self._threads) as (_, chunks):
            cloud = chunks.join()
        self._cursor = group, decoder
        return cloud


@contextmanager
def open_sequence(source: Origin) -> Iterator[SequenceInput]:
    with api.open_stream_file(source) as file:
        if not is_sequence(file):
            api.info(file, check=False)  # which says what else it is, unless it is a cloud's stream
            raise StreamError("the stream holds one cloud, and not a sequence")
        yield SequenceInput(file)


def chosen_frames(stream: SequenceInput, frames: slice) -> range:
    """Without its index a stream has no known end, so only frames that were found can be chosen."""
    is_within = frames.stop is not None and 0 <= frames.stop <= stream.frames and (frames.start or 0) >= 0
    if not (stream.has_index or is_within):
        require_ends(stream)
    return range(stream.frames)[frames]
