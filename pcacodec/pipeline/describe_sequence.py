"""What a sequence's groups say, in the terms of the public `SequenceInfo`, and which of its frames damage has cost."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace
from statistics import fmean
from typing import BinaryIO

from pcacodec.errors import StreamError
from pcacodec.pipeline.coders import require_coders
from pcacodec.pipeline.describe import describe
from pcacodec.pipeline.sequence_info import FrameInfo, SequenceInfo
from pcacodec.stream.group import unpack_group
from pcacodec.stream.sequence import SequenceHeader, SequenceInput
from pcacodec.summary import Info, Sizes, VisualInfo

MOST_RUNS_NAMED = 8  # of lost frames, in one message


class SequenceTally:
    """Describes the groups that are added, which follow each other."""

    def __init__(self, header: SequenceHeader) -> None:
        self._header = header
        self._frames: list[FrameInfo] = []
        self._tiles: list[int] = []
        self._visuals: list[VisualInfo | None] = []
        self._kept: Info | None = None

    @property
    def frames(self) -> int:
        return len(self._frames)

    def add(self, group: bytes) -> None:
        for position, frame in enumerate(unpack_group(group)):
            require_coders(frame.header.coding)
            info = describe(frame)
            self._frames.append(FrameInfo(frame.name, position == 0, info.points, info.bytes, info.rate))
            self._tiles.append(info.tiles)
            self._visuals.append(info.visual)
            self._kept = info if self._kept is None else _kept_by_both(self._kept, info)

    def info(self, size: int) -> SequenceInfo:
        """Of a whole stream of this size. What its frames do not take counts as header."""
        return self._describe(slice(None), size)

    def part(self, frames: range) -> SequenceInfo:
        """Of some frames, of which the first lies in the first group that was added."""
        first = frames.start % self._header.keyint
        chosen = slice(first, first + len(frames))
        return self._describe(chosen, sum(sum(astuple(frame.bytes)) for frame in self._frames[chosen]))

    def _describe(self, chosen: slice, size: int) -> SequenceInfo:
        assert self._kept is not None
        frames, fps = self._frames[chosen], float(self._header.fps)
        _, *payloads = map(sum, zip(*(astuple(frame.bytes) for frame in frames), strict=True))
        rates = [frame.rate for frame in frames if frame.rate is not None]
        whole = replace(
            self._kept,
            points=sum(frame.points for frame in frames),
            bytes=Sizes(size - sum(payloads), *payloads),
            rate=fmean(rates) if rates else None,
            tiles=sum(self._tiles[chosen]),
            visual=_visual_of_all([each for each in self._visuals[chosen] if each]),
        )
        return SequenceInfo(
            **vars(whole),
            fps=fps,
            keyint=self._header.keyint,
            frames=len(frames),
            groups=1 + sum(frame.key for frame in frames[1:]),
            bitrate=8 * size * fps / len(frames),
            per_frame=tuple(frames),
        )


def describe_sequence(file: BinaryIO) -> SequenceInfo:
    stream = SequenceInput(file)
    tally = SequenceTally(stream.header)
    for group in checked_groups(stream, range(stream.frames), whole=True):
        tally.add(group)
    return tally.info(stream.size)


def checked_groups(stream: SequenceInput, frames: range, whole: bool = False) -> Iterator[bytes]:
    """The groups that hold these frames. If any are damaged, the error at the end names them all.

    For the `whole` stream, damage to the header or the index is an error too.
    """
    lost = []
    for number in stream.groups_of(frames):
        try:
            group = stream.read_group(number)
        except StreamError:
            lost.append(stream.frames_of(number))
        else:
            yield group
    if lost:
        raise StreamError(f"the stream is damaged: {_losses(lost, stream.frames)}")
    if whole:
        require_ends(stream)


def require_ends(stream: SequenceInput) -> None:
    """Refuses a stream whose header or index is damaged."""
    found = stream.frames
    if stream.has_header and stream.has_index:
        return
    if stream.has_index or found % stream.header.keyint:  # a short group is the last
        part = "header" if stream.has_index else "index"
        raise StreamError(f"the stream's {part} is damaged, but no frame is lost: `frames` 0:{found} gets them")
    if not found:
        raise StreamError("the stream is truncated or damaged: all its frames, from 0 on, are lost")
    raise StreamError(
        f"the stream is truncated or damaged: any frames from {found} on are lost, and `frames` 0:{found} gets the rest"
    )


def _losses(groups: Sequence[range], frames: int) -> str:
    runs = [groups[0]]
    for group in groups[1:]:
        if group.start == runs[-1].stop:
            runs[-1] = range(runs[-1].start, group.stop)
        else:
            runs.append(group)
    names = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:MOST_RUNS_NAMED]]
    count = sum(map(len, runs))
    more = count - sum(map(len, runs[:MOST_RUNS_NAMED]))
    lost = f"frame {names[0]} is lost" if count == 1 else f"frames {', '.join(names)} are lost"
    return lost + (f", and {more:,} more" if more else "") + (": `frames` gets the others" if count < frames else "")


def _visual_of_all(frames: list[VisualInfo]) -> VisualInfo | None:
    if not frames:
        return None
    points, cells = sum(frame.source_points for frame in frames), [frame.cell for frame in frames if frame.cell]
    rms = math.hypot(*(frame.moved_rms * math.sqrt(frame.source_points / max(points, 1)) for frame in frames))
    most = max(frame.moved_most for frame in frames)
    return VisualInfo(points, fmean(cells) if cells else None, rms, most, any(frame.lossy_normals for frame in frames))


def _kept_by_both(first: Info, second: Info) -> Info:
    """What can be said of both frames. An empty one says nothing."""
    if not (first.points and second.points):
        return second if second.points else first
    lesser = second if first.positions == "exact" or second.positions == "resampled" else first
    return replace(
        lesser,
        lossless=first.lossless and second.lossless,
        weights=second.weights | first.weights,
        properties=first.properties | second.properties,
        ordered=first.ordered and second.ordered,
        colour=first.colour if second.colour == "absent" or first.colour == "lossy" else second.colour,
        position_step=max(first.position_step or 0, second.position_step or 0) or None,
    )
