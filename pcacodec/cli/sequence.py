"""`encode --fps`, and `decode` of a sequence."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from pcacodec.batch.jobs import STREAM_SUFFIX, Decoding, Encoding
from pcacodec.cli import messages
from pcacodec.cli.convert import execution_of, output_of, run_one
from pcacodec.cli.summary_line import summary_line
from pcacodec.errors import InputError
from pcacodec.pipeline.sequence_info import SequenceInfo, bitrate_words
from pcacodec.summary import Summary


def encode_frames(
    source: str, target: str, force: bool, threads: int, scheduler: str | None, report: str | None, **options: Any
) -> None:
    from pcacodec.sequence.writer import encode_sequence

    if source == "-":
        raise InputError("`fps` makes a sequence of the clouds in a folder, and stdin is not one")
    if target != "-" and (os.path.isdir(target) or target.endswith(("/", os.sep))):
        target = os.path.join(target, Path(source).resolve().name + STREAM_SUFFIX)  # as with cp
    run, execution = partial(encode_sequence, **options), execution_of(force, threads, scheduler, report)
    run_one(run, Encoding.activity, source, target, output_of(target), execution, _sequence_line)


def decode_frames(
    source: str, target: str, force: bool, threads: int, scheduler: str | None, report: str | None, **options: Any
) -> None:
    from pcacodec.sequence.folders import decode_sequence

    run, execution = partial(decode_sequence, **options), execution_of(force, threads, scheduler, report)
    run_one(run, Decoding.activity, source, target, output_of(target, options["ascii"]), execution, _sequence_line)


def _sequence_line(summary: Summary) -> str:
    info = summary.info
    assert isinstance(info, SequenceInfo)
    return f"{messages.counted(info.frames, 'frame')}, {bitrate_words(info.bitrate)}, {summary_line(summary)}"
