"""Writing a sequence, a frame at a time."""

import os
import sys
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from pcacodec import api, formats
from pcacodec.errors import InputError, OutputError, StreamError
from pcacodec.options import Options
from pcacodec.pipeline.describe_sequence import SequenceTally
from pcacodec.pipeline.spool import Spool, open_spool
from pcacodec.sequence.encoding import CodedSpan, SpanJob, encode_span
from pcacodec.sequence.outcome import FrameSummaries
from pcacodec.sequence.sources import FrameFile, FrameSource, SpooledFrame, frame_files
from pcacodec.sequence.timing import Timing
from pcacodec.sequence.workers import SequenceWorkers
from pcacodec.stream.group import is_frame_name
from pcacodec.stream.sequence import SequenceInput, SequenceOutput
from pcacodec.summary import Summary
from pcacodec.system.output import Target, atomic_output, check_output, is_file_path
from pcacodec.system.partial import resumable_output
from pcacodec.system.workers import Progress

NAME_DIGITS = 6  # of a frame that is given no name


class SequenceWriter:
    """Takes frames one at a time, and codes their groups side by side. The stream appears at `close`.

    As a context manager it closes itself, or after an exception leaves only the hidden partial file.
    `options` are the fields of `Options`, and hold for each frame.
    """

    def __init__(
        self,
        target: Target,
        *,
        fps: float,
        keyint: int | None = None,
        bitrate: float | str | None = None,
        overwrite: bool = False,
        threads: int | None = None,
        executor: Executor | None = None,
        **options: Any,
    ) -> None:
        chosen = Options(**options)
        timing = Timing.of(fps, keyint, bitrate, chosen)
        check_output(target, overwrite)
        self._target, self._scratch = target, api.scratch_beside(target, executor)
        self._spans = _SpanQueue(target, overwrite, chosen, timing, SequenceWorkers(threads, executor, None, 0))
        self._names: set[str] = set()
        self._spools: list[tuple[int, ExitStack]] = []  # each with the number of the frame after its last
        self._spool: Spool
        self.summary: Summary | None = None  # once it is closed

    def write(self, cloud: api.Cloud, name: str | None = None) -> None:
        """Adds a frame. Its points are copied to a temporary file, so the caller may reuse its arrays at once.

        `name` is that of the file which the frame decodes to: by default a path's own, or else the frame's number.
        """
        if self._spans.is_closed:
            raise OutputError("the sequence is closed")
        check_output(self._target, True, cloud)
        if name is None and isinstance(cloud, str | os.PathLike):
            name = Path(cloud).name
        with api.open_cloud(cloud) as source:
            name = self._checked_name(name, formats.source_extension(source.source))
            frame = SpooledFrame.of(name, source, self._current_spool())
        self._names.add(name)
        self._spans.add(frame)
        self._release_spools(self._spans.frames_written)

    def close(self) -> Summary:
        try:
            self.summary = self.summary or self._spans.finish()
        finally:
            self._release_spools(sys.maxsize)
        return self.summary

    def __enter__(self) -> "SequenceWriter":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            self.close()
        else:
            self._spans.abandon(error)
            self._release_spools(sys.maxsize)

    def _checked_name(self, name: str | None, extension: str) -> str:
        name = f"{len(self._names):0{NAME_DIGITS}}" if name is None else name
        if not name.lower().endswith(formats.EXTENSIONS):
            name += extension
        if not is_frame_name(name):
            raise InputError(f"a frame's name is that of a file, without a folder, and {name!r} is not")
        if name in self._names:
            raise InputError(f"there is a frame named {name} already: give this one another `name`")
        return name

    def _current_spool(self) -> Spool:
        """Each span has a temporary file of its own, so that the disk too holds only the frames that wait."""
        if not self._spools or self._spools[-1][0] == len(self._names):
            cleanup = ExitStack()
            self._spool = cleanup.enter_context(open_spool(sys.maxsize, self._scratch))
            self._spools.append((len(self._names) + self._spans.timing.span, cleanup))
        return self._spool

    def _release_spools(self, frames_written: int) -> None:
        while self._spools and self._spools[0][0] <= frames_written:
            self._spools.pop(0)[1].close()


def encode_sequence(
    source: str | os.PathLike[str],
    target: Target,
    *,
    fps: float,
    keyint: int | None = None,
    bitrate: float | str | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Summary:
    """Encodes the clouds in the folder `source`, in natural order. `progress` counts frames."""
    chosen = Options(**options)
    timing = Timing.of(fps, keyint, bitrate, chosen)
    frames, skipped = frame_files(Path(source))
    check_output(target, overwrite, *(frame.path for frame in frames))
    spans = _SpanQueue(target, overwrite, chosen, timing, SequenceWorkers(threads, executor, progress, len(frames)))
    if skipped:
        spans.summaries.note(f"files that are not frames were left out: {len(skipped):,}, such as {skipped[0]}")
    for name, path in frames:
        # A cluster's workers have working folders of their own.
        spans.add(FrameFile(name, path if executor is None else path.absolute()))
    return spans.finish()


class _SpanQueue:
    """Gathers frames into spans, hands those to the workers, and writes their groups in order."""

    def __init__(
        self, target: Target, overwrite: bool, options: Options, timing: Timing, workers: SequenceWorkers[CodedSpan]
    ) -> None:
        self.timing, self.summaries, self.is_closed = timing, FrameSummaries(), False
        self._options, self._workers, self._scratch = options, workers, api.scratch_beside(target, None)
        self._cleanup = ExitStack()
        file = self._cleanup.enter_context(
            resumable_output(target, overwrite) if is_file_path(target) else atomic_output(target)
        )
        self._cleanup.callback(workers.close)
        self._earlier = _earlier_run(file, timing)
        self._output, self._tally = SequenceOutput(file, timing.header), SequenceTally(timing.header)
        self._waiting: list[FrameSource] = []
        self._groups_submitted = 0

    @property
    def frames_written(self) -> int:
        return self._tally.frames

    def add(self, frame: FrameSource) -> None:
        self._waiting.append(frame)
        span, least_span = self.timing.span, self.timing.least_span
        # A span waits until enough frames follow it to make the next.
        if len(self._waiting) == (span if least_span == 1 else span + least_span):
            try:
                self._submit(span)
            except BaseException as error:
                self.abandon(error)
                raise

    def finish(self) -> Summary:
        if self.is_closed:
            raise OutputError("the sequence was not written, because of an earlier error")
        self.is_closed = True
        with self._cleanup:
            if self._waiting:
                self._submit(len(self._waiting))
            for span in self._workers.finish():
                self._write(span)
            if not self.frames_written:
                raise InputError("a sequence needs at least one frame")
            self._output.finish(self.frames_written)
        return self.summaries.of_encoding(self._tally.info(self._output.size), self._options, self.timing)

    def abandon(self, error: BaseException) -> None:
        self.is_closed = True
        self._cleanup.__exit__(type(error), error, error.__traceback__)

    def _submit(self, count: int) -> None:
        job = SpanJob(self._waiting[:count], self._options, self.timing, self._scratch, [])
        groups = range(self._groups_submitted, self._groups_submitted + job.groups)
        self._waiting, self._groups_submitted = self._waiting[count:], groups.stop
        if self._earlier is not None and groups.stop <= self._earlier.groups:
            with suppress(StreamError):  # it is damaged, or has been written over
                job = job._replace(earlier=[self._earlier.read_group(group) for group in groups])
        for span in self._workers.submit(partial(encode_span, job), count):
            self._write(span)

    def _write(self, span: CodedSpan) -> None:
        for group in span.groups:
            self._output.add(group)
            self._tally.add(group)
        for summary in span.summaries:
            self.summaries.add(summary)


def _earlier_run(file: BinaryIO, timing: Timing) -> SequenceInput | None:
    """What a stopped run left in the file, if its groups are of the same length."""
    with suppress(StreamError):
        earlier = SequenceInput(file)
        if earlier.header == timing.header:
            return earlier
    return None
