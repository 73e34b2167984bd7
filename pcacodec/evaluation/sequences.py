"""A folder of source frames, the frames that a sequence decodes to, and their mean errors."""

import math
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

from pcacodec import api
from pcacodec.cloud import PointCloud
from pcacodec.errors import InputError, OptionError
from pcacodec.evaluation.inputs import Decoding, open_cloud
from pcacodec.evaluation.metrics import Errors
from pcacodec.formats import Origin
from pcacodec.pipeline.describe_sequence import describe_sequence
from pcacodec.pipeline.sequence_info import FrameInfo, SequenceInfo
from pcacodec.sequence.reader import SequenceReader
from pcacodec.sequence.sources import frame_files
from pcacodec.stream.container import is_sequence

GREATEST_COUNTS = ("hausdorff", "peak")  # over frames, where the other errors have a mean


@dataclass(frozen=True)
class Frames:
    """The clouds that `encode_sequence` takes from a folder."""

    folder: Path

    @cached_property
    def paths(self) -> list[Path]:
        return [frame.path for frame in frame_files(self.folder)[0]]

    @cached_property
    def points(self) -> int:
        """Of all the frames."""
        counts = []
        for path in self.paths:
            with open_cloud(path) as cloud:
                counts.append(cloud.count or 0)
        return sum(counts)


class DecodedFrames:
    """A source frame's own is the one of its name. If no name is shared, equally many frames pair up in order."""

    def __init__(self, source: Frames, reader: SequenceReader, info: SequenceInfo) -> None:
        self.info, self._reader = info, reader
        names, source_names = [frame.name for frame in info.per_frame], [path.name for path in source.paths]
        if set(names).isdisjoint(source_names):
            if len(names) != len(source_names):
                raise InputError(
                    f"the sequence's {len(names):,} frames are not those of {source.folder}, "
                    f"which has {len(source_names):,} under other names"
                )
            names = source_names
        self._numbers = {name: number for number, name in enumerate(names)}

    def of(self, source_frame: Path) -> tuple[PointCloud, FrameInfo]:
        if source_frame.name not in self._numbers:
            raise InputError("the sequence has no frame of this name")
        number = self._numbers[source_frame.name]
        return self._reader[number], self.info.per_frame[number]


@contextmanager
def open_frames(stream: Origin, source: Frames, decoding: Decoding) -> Iterator[DecodedFrames]:
    """An attributes-only sequence takes its positions from the `source`."""
    with api.open_stream_file(stream) as file:
        if not is_sequence(file):
            raise OptionError("a folder is compared with a folder or with a sequence, and this file is neither")
        info = describe_sequence(file)
        file.seek(0)
        with SequenceReader(
            file, geometry=source.folder if info.attributes_only else None, **decoding._asdict()
        ) as reader:
            yield DecodedFrames(source, reader, info)


def mean_errors(frames: Sequence[Errors]) -> Errors:
    """As in MPEG's tests, PSNRs are averaged in dB. A frame that has no such figure, or no error, does not count."""
    means = {}
    for name in (field.name for field in fields(Errors)):
        known = [value for frame in frames if (value := getattr(frame, name)) is not None]
        finite = [value for value in known if math.isfinite(value)]
        means[name] = statistics.fmean(finite) if finite and name not in GREATEST_COUNTS else max(known, default=None)
    return Errors(**means)
