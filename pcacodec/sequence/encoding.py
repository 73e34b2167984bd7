"""Encoding a span: one or more groups of frames that follow each other. A job holds no open resource."""

import io
import zlib
from dataclasses import replace
from typing import NamedTuple

from pcacodec.core.weights import digests_in
from pcacodec.errors import OptionError
from pcacodec.motion.history import rate_offset
from pcacodec.options import DEFAULT_RATE, Options
from pcacodec.pipeline.coders import Runtime
from pcacodec.pipeline.decoder import Selection
from pcacodec.pipeline.editing import edit
from pcacodec.pipeline.encoder import Encoder, Quality
from pcacodec.pipeline.prediction import Continuity
from pcacodec.pipeline.sequence_info import bitrate_words
from pcacodec.pipeline.spool import Scratch
from pcacodec.pipeline.survey import input_checksum
from pcacodec.pipeline.tiling import LARGE_TILE
from pcacodec.sequence.decoding import GroupDecoder, Request
from pcacodec.sequence.rate_control import RateControl, Rates, stored_rate
from pcacodec.sequence.sources import FrameSource, errors_named
from pcacodec.sequence.timing import Timing
from pcacodec.sequence.workers import Pace
from pcacodec.stream.container import StreamReader
from pcacodec.stream.group import Frame, GroupPacker, origin_of
from pcacodec.stream.sequence import frames_in
from pcacodec.summary import Summary
from pcacodec.system.workers import Workers

GROUP_FRAMING = 14  # about the bytes that a group takes besides its frames


class SpanJob(NamedTuple):
    frames: list[FrameSource]
    options: Options
    timing: Timing
    scratch: Scratch
    earlier: list[bytes]  # the groups that a stopped run left in this place

    @property
    def groups(self) -> int:
        return -(-len(self.frames) // self.timing.header.keyint)


class CodedSpan(NamedTuple):
    groups: list[bytes]
    summaries: list[Summary]  # of each frame; none if the groups are those of a stopped run


def encode_span(job: SpanJob, pace: Pace) -> CodedSpan:
    if job.earlier and _made_earlier(job, pace):
        return CodedSpan(job.earlier, [])
    if job.timing.bitrate:
        return _encode_to_bitrate(job, job.timing.bitrate, pace)
    encoder, rate = _SpanEncoder(job, pace), job.options.rate or DEFAULT_RATE
    count = len(job.frames)  # without a bitrate, a span is one group
    for position in range(count):
        encoder.encode_next(Rates(rate, rate), rate_offset(position, count))
        pace.advance()
    return encoder.finish()


def _encode_to_bitrate(job: SpanJob, bitrate: float, pace: Pace) -> CodedSpan:
    """No frame gets finer steps for the sake of those that lean on it, since that shows as a pulse."""
    count, header = len(job.frames), job.timing.header
    seconds, framing = count / float(header.fps), GROUP_FRAMING * job.groups
    shape_follows = job.options.visual and not job.options.cell
    control = RateControl(bitrate * seconds / 8 - framing, count, header.keyint, shape_follows)
    while control.done < count:
        if not control.done:
            encoder = _SpanEncoder(job, pace)
        control.record(*encoder.encode_next(control.rates))
        pace.advance(max(control.done - pace.frames_done, 0))
    if control.is_out_of_reach:
        least = bitrate_words(8 * (control.spent + framing) / seconds)
        advice = "" if job.options.visual else ". `visual` goes lower."
        raise OptionError(f"`bitrate` is out of reach: from {job.frames[0].name} on, the frames need {least}{advice}")
    return encoder.finish()


class _SpanEncoder:
    """One pass over a span's frames."""

    def __init__(self, job: SpanJob, pace: Pace) -> None:
        self._job, self._pace = job, pace
        # Groups keep the cores busy, so a frame is spared the cuts that a still cloud makes for its threads.
        self._options = replace(job.options, tile_points=job.options.tile_points or LARGE_TILE)
        self._packers: list[GroupPacker] = []
        self._summaries: list[Summary] = []
        self._checksums: list[int] = []
        self._continuity = Continuity()

    def encode_next(self, rates: Rates, colour_offset: float = 0) -> tuple[int, int]:
        """Returns the bytes that the frame takes, and how many of them are lossy colour."""
        job, number, keyint = self._job, len(self._summaries), self._job.timing.header.keyint
        source, position = job.frames[number], number % keyint
        if not position:
            self._packers.append(GroupPacker())
            self._continuity = Continuity()
        stream = io.BytesIO()
        with errors_named(source.name), Workers(self._pace.threads) as workers, source.open() as cloud:
            encoder = Encoder(cloud, self._options, workers, job.scratch, self._continuity)
            quality = Quality(rates.shape, stored_rate(encoder.quality_at(rates.colour).colour_rate + colour_offset))
            summary = encoder.write_as_asked(stream, quality, lambda _done, _total: self._pace.advance(0))
        reader = StreamReader(stream)
        size = self._packers[-1].add(Frame(source.name, reader.header, [tile for _, tile in reader.tiles()]))
        self._continuity = encoder.continuity(reader.header)
        self._summaries.append(summary)
        self._checksums.append(reader.header.input_checksum)
        return size, summary.info.bytes.colour if summary.info.colour == "lossy" else 0

    def finish(self) -> CodedSpan:
        origin = _origin(self._job, self._checksums)
        return CodedSpan([packer.finish(origin) for packer in self._packers], self._summaries)


def _made_earlier(job: SpanJob, pace: Pace) -> bool:
    """Whether the stopped run's groups are what this job would make."""
    checksums = []
    for source in job.frames:
        pace.advance(0)
        with errors_named(source.name), source.open() as cloud:
            checksums.append(input_checksum(edit(cloud, job.options).cloud))
    if {origin_of(group) for group in job.earlier} != {_origin(job, checksums)}:
        return False
    if job.options.verify:
        _verify_earlier(job, pace)
    return True


def _verify_earlier(job: SpanJob, pace: Pace) -> None:
    """That run may not have been asked to verify. The decoder holds each tile to the encoder's checksums."""
    options, sources = job.options, {source.name: source for source in job.frames}
    geometry = (lambda name: sources[name].open()) if options.attributes_only else None
    request = Request(Selection(), Runtime(options.weights, options.device), geometry, job.scratch)
    for group in job.earlier:
        decoder = GroupDecoder(group, request)
        for _ in range(frames_in(group)):
            decoder.skip(pace.threads)
            pace.advance(0)


def _origin(job: SpanJob, input_checksums: list[int]) -> int:
    """A checksum of all that a span's bytes depend on."""
    weights = sorted(digests_in(job.options.weights)) if job.options.weights else []
    names = [source.name for source in job.frames]
    return zlib.crc32(ascii((names, input_checksums, job.options.checksum, job.timing.bitrate, weights)).encode())
