"""One summary from those of many frames."""

import math
import re

from pcacodec.options import Options
from pcacodec.pipeline.sequence_info import SequenceInfo, bitrate_words
from pcacodec.sequence.timing import Timing
from pcacodec.summary import Summary

BITRATE_TOLERANCE = 0.03


class FrameSummaries:
    def __init__(self) -> None:
        self._frames = 0
        self._psnrs: list[float] = []
        self._position_error: float | None = None
        self._notes: dict[str, str] = {}  # by their wording

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self._notes.values())

    def note(self, text: str) -> None:
        """Of notes that differ only in their figures, the first is kept."""
        self._notes.setdefault(re.sub(r"[\d.,]+", "", text), text)

    def add(self, summary: Summary) -> None:
        self._frames += 1
        if summary.psnr_y is not None:
            self._psnrs.append(summary.psnr_y)
        if summary.position_error is not None:
            self._position_error = max(summary.position_error, self._position_error or 0.0)
        for note in summary.notes:
            self.note(note)

    def of_encoding(self, info: SequenceInfo, options: Options, timing: Timing) -> Summary:
        if timing.bitrate and abs(info.bitrate / timing.bitrate - 1) > BITRATE_TOLERANCE:
            self.note(f"`bitrate` was not met closely: the stream has {bitrate_words(info.bitrate)}")
        kept = info.frames - self._frames
        if kept:  # their errors were not recorded
            self.note(f"went on from a stopped run, which had coded {kept:,} of the frames")
            return Summary(info, info.source_points, notes=self.notes, verified=bool(options.verify))
        return Summary(
            info,
            info.source_points,
            psnr_y=_mean_psnr(self._psnrs),
            position_error=self._position_error,
            notes=self.notes,
            verified=bool(options.verify),
        )


def _mean_psnr(psnrs: list[float]) -> float | None:
    """Frames whose colour is exact do not count while there are others."""
    counted = [psnr for psnr in psnrs if math.isfinite(psnr)] or psnrs
    return sum(counted) / len(counted) if counted else None
