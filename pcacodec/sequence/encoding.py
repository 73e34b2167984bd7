"""Encoding a span: one or more groups of frames that follow each other. A job holds no open resource."""

import io
import zlib
from dataclasses import replace
from typing import NamedTuple

from pcacodec.core.weights import digests_in
from pcacodec.options import Options
from pcacodec.pipeline.coders import Runtime
from pcacodec.pipeline.decoder import Selection
from pcacodec.pipeline.editing import edit
from pcacodec.pipeline.encoder import encode_stream
from pcacodec.pipeline.spool import Scratch
from pcacodec.pipeline.survey import input_checksum
from pcacodec.pipeline.tiling import LARGE_TILE
from pcacodec.sequence.decoding import GroupDecoder, Request
from pcacodec.sequence.sources import FrameSource, errors_named
from pcacodec.sequence.timing import Timing
from pcacodec.sequence.workers import Pace
from pcacodec.stream.container import StreamReader
from pcacodec.stream.group import Frame, GroupPacker, origin_of
from pcacodec.stream.sequence import frames_in
from pcacodec.summary import Summary
from pcacodec.system.workers import Workers


class SpanJob(NamedTuple):
    frames: list[FrameSource]
    options: Options
    timing: Timing
    scratch: Scratch
    earlier: list[bytes]  # the groups that a stopped run left in this place

    @property
    def groups(self) -> list[slice]:
        keyint = self.timing.header.keyint
        return [slice(first, first + keyint) for first in range(0, len(self.frames), keyint)]


class CodedSpan(NamedTuple):
    groups: list[bytes]
    summaries: list[Summary]  # of each frame; none if the groups are those of a stopped run


def encode_span(job: SpanJob, pace: Pace) -> CodedSpan:
    if job.earlier and _made_earlier(job, pace):
        return CodedSpan(job.earlier, [])
    packers, summaries, checksums = [], [], []
    for group in job.groups:
        packers.append(GroupPacker())
        for source in job.frames[group]:
            frame, summary = _encode_frame(source, job.options, job.scratch, pace)
            packers[-1].add(frame)
            summaries.append(summary)
            checksums.append(frame.header.input_checksum)
            pace.advance()
    origin = _origin(job, checksums)
    return CodedSpan([packer.finish(origin) for packer in packers], summaries)


def _encode_frame(source: FrameSource, options: Options, scratch: Scratch, pace: Pace) -> tuple[Frame, Summary]:
    # Groups keep the cores busy, so a frame is spared the cuts that a still cloud makes for its threads.
    options, stream = replace(options, tile_points=options.tile_points or LARGE_TILE), io.BytesIO()
    with errors_named(source.name), Workers(pace.threads) as workers, source.open() as cloud:
        summary = encode_stream(cloud, stream, options, workers, scratch, lambda _done, _total: pace.advance(0))
    reader = StreamReader(stream)
    return Frame(source.name, reader.header, [tile for _, tile in reader.tiles()]), summary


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
            decoder.discard(pace.threads)
            pace.advance(0)


def _origin(job: SpanJob, input_checksums: list[int]) -> int:
    """A checksum of all that a span's bytes depend on."""
    weights = sorted(digests_in(job.options.weights)) if job.options.weights else []
    names = [source.name for source in job.frames]
    return zlib.crc32(ascii((names, input_checksums, job.options.checksum, job.timing.bitrate, weights)).encode())
