"""Decoding a sequence into a folder, with its groups side by side."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pcacodec import api, formats
from pcacodec.errors import OptionError, OutputError
from pcacodec.formats import Origin
from pcacodec.pipeline.coders import Runtime
from pcacodec.pipeline.decoder import Selection
from pcacodec.pipeline.describe_sequence import SequenceTally, checked_groups
from pcacodec.pipeline.sequence_info import SequenceInfo
from pcacodec.pipeline.spool import Scratch
from pcacodec.sequence.decoding import GroupDecoder, Request, geometry_in
from pcacodec.sequence.outcome import FrameSummaries
from pcacodec.sequence.reader import chosen_frames, open_sequence
from pcacodec.sequence.workers import Pace, SequenceWorkers
from pcacodec.stream.sequence import SequenceInput
from pcacodec.summary import Summary
from pcacodec.system.output import Target, check_output, is_file_path
from pcacodec.system.workers import Progress


class _Writing(NamedTuple):
    ascii: bool
    portable: bool
    overwrite: bool


class _Written(NamedTuple):
    points: int
    notes: list[str]


def decode_sequence(
    source: Origin,
    target: Target,
    *,
    frames: slice | None = None,
    overwrite: bool = False,
    ascii: bool = False,
    portable: bool = False,
    geometry: str | os.PathLike[str] | None = None,
    box: Sequence[float] | None = None,
    level: int = 0,
    weights: Path | None = None,
    device: str | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Summary:
    """Writes the `frames`, or all, into the folder `target` under their names. A single frame may go to a file.

    The groups that they need are checked before anything is written. The summary describes these frames.
    """
    if executor is not None:  # a cluster's workers write the frames themselves, from working folders of their own
        if not is_file_path(target) and str(target) != os.devnull:
            raise OptionError("a cluster cannot write frames to a pipe or an open file: name a folder")
        target = Path(str(target)).absolute()
    folder = _as_folder(target)
    scratch = Scratch(folder) if folder else api.scratch_beside(target, None)
    request = Request(Selection(box, level), Runtime(weights, device), geometry_in(geometry), scratch)
    writing = _Writing(ascii, portable, overwrite)
    with open_sequence(source) as stream:
        wanted = _wanted_frames(stream, frames)
        info = _checked_info(stream, wanted, whole=frames is None)
        names = [frame.name for frame in info.per_frame]
        targets = _files_in(folder, names) if folder else _one_file(target, len(names))
        with _made(folder), closing(SequenceWorkers[_Written](threads, executor, progress, len(wanted))) as workers:
            for name, each in zip(names, targets, strict=True):
                check_output(each, overwrite, source, geometry and Path(geometry, name))
            written: list[_Written] = []
            for group in stream.groups_of(wanted):
                own = stream.frames_of(group)
                some = targets[max(own.start - wanted.start, 0) : own.stop - wanted.start]
                skipped = max(wanted.start - own.start, 0)
                task = partial(_write_group, stream.read_group(group), skipped, some, request, writing)
                written += workers.submit(task, len(some))
            written += workers.finish()
    summaries = FrameSummaries()
    for note in (note for each in written for note in each.notes):
        summaries.note(note)
    return Summary(info, sum(each.points for each in written), notes=summaries.notes)


def _write_group(
    group: bytes, skipped: int, targets: list[Target], request: Request, writing: _Writing, pace: Pace
) -> _Written:
    """Writes the frames that follow the `skipped` ones."""
    decoder = GroupDecoder(group, request)
    counts: list[int] = []
    notes: list[str] = []
    for _ in range(skipped):
        decoder.skip(pace.threads)
        pace.advance(0)
    for target in targets:
        with decoder.decode(pace.threads) as (name, cloud):
            format = None if is_file_path(target) else formats.format_of(formats.writable_name(name))
            counted = replace(cloud, chunks=api.tallied(cloud, counts))
            notes += formats.write_chunks(target, counted, writing.ascii, format, writing.portable, writing.overwrite)
        pace.advance()
    return _Written(sum(counts), list(dict.fromkeys(notes)))


def _wanted_frames(stream: SequenceInput, frames: slice | None) -> range:
    if frames is None:
        return range(stream.frames)
    if not isinstance(frames, slice) or frames.step not in (None, 1):
        raise OptionError("`frames` must be a slice without a step, such as slice(100, 130)")
    wanted = chosen_frames(stream, frames)
    if not wanted:
        raise OptionError(f"`frames` chooses none of the stream's frames, which are 0:{stream.frames}")
    return wanted


def _checked_info(stream: SequenceInput, wanted: range, whole: bool) -> SequenceInfo:
    tally = SequenceTally(stream.header)
    for group in checked_groups(stream, wanted, whole):
        tally.add(group)
    return tally.info(stream.size) if len(wanted) == stream.frames else tally.part(wanted)


def _as_folder(target: Target) -> Path | None:
    """Every path is a folder but a device, and a file that is named as a cloud's is."""
    if is_file_path(target) and (os.path.isdir(target) or not os.fspath(target).lower().endswith(formats.EXTENSIONS)):
        return Path(target)
    return None


def _files_in(folder: Path, names: list[str]) -> list[Target]:
    paths: list[Target] = [folder / formats.writable_name(name) for name in names]
    if len(set(paths)) < len(paths):
        raise OutputError("two frames would go to one file: choose `frames` that leave out one of them")
    return paths


def _one_file(target: Target, frames: int) -> list[Target]:
    if frames > 1 and str(target) != os.devnull:
        raise OutputError(f"{frames:,} frames do not go into one file: name a folder, or choose one with `frames`")
    return [target] * frames


@contextmanager
def _made(folder: Path | None) -> Iterator[None]:
    """A folder that was made for frames that never came is removed again."""
    if folder is None or folder.is_dir():
        yield
        return
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise OutputError(f"cannot make the folder {folder}: {error.strerror}") from error
    try:
        yield
    except BaseException:
        with suppress(OSError):
            folder.rmdir()
        raise
