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
from pcacodec.sequence.frame_sizes import Bytes, FrameSizes, Rates
from pcacodec.sequence.rate_control import RateControl, stored_rate
from pcacodec.sequence.sources import FrameSource, errors_named
from pcacodec.sequence.timing import Timing
from pcacodec.sequence.workers import Pace
from pcacodec.stream.container import StreamReader
from pcacodec.stream.group import Frame, PackedFrame, origin_of, pack_frame, pack_group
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


class _CodedFrame(NamedTuple):
    packed: PackedFrame
    summary: Summary
    input_checksum: int

    @property
    def size(self) -> Bytes:
        info = self.summary.info
        colour = info.bytes.colour if info.colour == "lossy" else 0
        return Bytes(len(self.packed.data) - colour, colour)


def encode_span(job: SpanJob, pace: Pace) -> CodedSpan:
    if job.earlier and _made_earlier(job, pace):
        return CodedSpan(job.earlier, [])
    if job.timing.bitrate:
        return _encode_to_bitrate(job, job.timing.bitrate, pace)
    encoder, rate = _SpanEncoder(job, pace), job.options.rate or DEFAULT_RATE
    count = len(job.frames)  # without a bitrate, a span is one group
    for position in range(count):
        encoder.encode(position, Rates(rate, rate), rate_offset(position, count))
        pace.advance()
    return encoder.finish()


def _encode_to_bitrate(job: SpanJob, bitrate: float, pace: Pace) -> CodedSpan:
    """No frame gets finer steps for the sake of those that lean on it, since that shows as a pulse."""
    count, fps, framing = len(job.frames), float(job.timing.header.fps), GROUP_FRAMING * job.groups
    sizes = FrameSizes(count, job.timing.header.keyint, job.options.visual and not job.options.cell)
    control, encoder = RateControl(bitrate / 8 * count / fps - framing, fps, sizes), _SpanEncoder(job, pace)
    passes: dict[float, CodedSpan] = {}  # the whole ones, by their miss. Mostly there is one.
    while (number := control.done) < count:
        frame = encoder.encode(number, control.rates)
        control.record(frame.size, is_empty=not frame.summary.points)
        if number == count - 1:
            passes[control.miss] = encoder.finish()
        pace.advance(max(control.done - pace.frames_done, 0))
    if control.is_out_of_reach:
        least = bitrate_words(8 * (control.spent + framing) * fps / count)
        advice = "" if job.options.visual else ". `visual` goes lower."
        raise OptionError(f"`bitrate` is out of reach: from {job.frames[0].name} on, the frames need {least}{advice}")
    return passes[min(passes)]


class _SpanEncoder:
    def __init__(self, job: SpanJob, pace: Pace) -> None:
        self._job, self._pace, self._keyint = job, pace, job.timing.header.keyint
        # Groups keep the cores busy, so a frame is spared the cuts that a still cloud makes for its threads.
        self._options = replace(job.options, tile_points=job.options.tile_points or LARGE_TILE)
        self._frames: list[_CodedFrame] = []
        self._before_last = self._after_last = Continuity()

    def encode(self, number: int, rates: Rates, colour_offset: float = 0) -> _CodedFrame:
        """The frame is the next one, or the last or the first again."""
        source, is_key = self._job.frames[number], number % self._keyint == 0
        if is_key:
            self._before_last = Continuity()
        elif number == len(self._frames):
            self._before_last = self._after_last
        stream = io.BytesIO()
        with errors_named(source.name), Workers(self._pace.threads) as workers, source.open() as cloud:
            encoder = Encoder(cloud, self._options, workers, self._job.scratch, self._before_last)
            quality = Quality(rates.shape, stored_rate(encoder.quality_at(rates.colour).colour_rate + colour_offset))
            summary = encoder.write_as_asked(stream, quality, lambda _done, _total: self._pace.advance(0))
        reader = StreamReader(stream)
        frame = Frame(source.name, reader.header, [tile for _, tile in reader.tiles()])
        packed = pack_frame(frame, None if is_key else self._frames[number - 1].packed)
        self._frames[number:] = [_CodedFrame(packed, summary, reader.header.input_checksum)]
        self._after_last = encoder.continuity(reader.header)
        return self._frames[number]

    def finish(self) -> CodedSpan:
        frames, keyint = self._frames, self._keyint
        origin = _origin(self._job, [frame.input_checksum for frame in frames])
        groups = (frames[first : first + keyint] for first in range(0, len(frames), keyint))
        packed = [pack_group([frame.packed for frame in group], origin) for group in groups]
        return CodedSpan(packed, [frame.summary for frame in frames])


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
