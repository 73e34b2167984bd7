"""Targets that only a whole stream can be held to: its size, and the PSNR or the colour bits of a visual one."""

import io
import math
from collections.abc import Callable
from dataclasses import replace
from typing import BinaryIO, NamedTuple

from pcacodec.errors import OptionError
from pcacodec.options import DEFAULT_RATE
from pcacodec.pipeline.encoder import Encoder, Quality
from pcacodec.pipeline.rate_search import BPP_WINDOW, TYPICAL_LOG_BPP, Goal, OutOfReachError, search
from pcacodec.stream.limits import HIGHEST_RATE, LOWEST_RATE
from pcacodec.summary import Summary
from pcacodec.system.workers import Progress

TRIES = 10  # a search ends as soon as one meets the target, which mostly is the third or the fourth
MOST_FIDELITY, FIDELITY_TRIES = 4.0, 6
USUAL_TRIES = 4  # for the progress
LEAST_COLOUR_SHARE = 0.9  # of the bytes that are left for it, even where the whole stream is near enough with less


class _Written(NamedTuple):
    quality: Quality
    stream: bytes
    summary: Summary

    @property
    def besides_colour(self) -> int:
        return len(self.stream) - self.summary.info.bytes.colour


def write_on_target(encoder: Encoder, file: BinaryIO, progress: Progress) -> Summary:
    """Writes the cloud again and again, in memory, and keeps the best stream."""
    finder = _Finder(encoder, progress)
    found, notes = finder.by_size(encoder.options.size) if encoder.options.size else finder.by_colour_quality()
    file.write(found.stream)
    progress(encoder.count, encoder.count)
    return replace(found.summary, notes=(*notes, *found.summary.notes))


class _Finder:
    def __init__(self, encoder: Encoder, progress: Progress) -> None:
        self._encoder, self._options, self._progress, self._written = encoder, encoder.options, progress, 0
        self._points = max(encoder.count, 1)

    def by_colour_quality(self) -> tuple[_Written, list[str]]:
        psnr, bpp = self._options.psnr, self._options.bpp
        if not self._encoder.coding.roles.colour or not self._encoder.count:
            return self._write(self._encoder.quality_at(DEFAULT_RATE)), []

        def measure(written: _Written) -> float:
            return (written.summary.psnr_y or 0) if psnr else self._log_bpp(written.summary.info.bytes.colour)

        goal = Goal.psnr(psnr) if psnr else Goal.bpp(bpp or 0)
        if psnr and self._options.cell:
            goal = goal._replace(advice="use a smaller `cell`, or none")
        return self._search(goal, self._encoder.quality_at, measure)

    def by_size(self, size: int) -> tuple[_Written, list[str]]:
        """A visual stream follows its curve first. Colour then takes the bytes that are left."""
        found = self._along_curve(size) if self._options.visual else self._lowest_colour(size)
        if not _is_near(found, size) or not self._options.visual:
            found = self._with_colour_up_to(found, size)
        if found.summary.info.visual and found.summary.info.visual.cell:
            found = self._with_cells_up_to(found, size)
        if _is_near(found, size):
            return found, []
        note = f"the stream takes only {len(found.stream):,} bytes: no better one was found within `size`"
        return found, [note]

    def _along_curve(self, size: int) -> _Written:
        goal = self._goal(BPP_WINDOW * size, size)
        try:
            return self._search(goal, self._encoder.quality_at, lambda each: self._log_bpp(len(each.stream)))[0]
        except OutOfReachError as error:
            least = round(math.exp(error.nearest) * self._points / 8)
            advice = "a larger `cell`" if self._options.cell else "`drop` for properties that you can spare"
            raise OptionError(
                f"`size` is out of reach: the smallest stream takes {least:,} bytes. Try {advice}."
            ) from None

    def _lowest_colour(self, size: int) -> _Written:
        lowest = self._write(self._encoder.quality_at(LOWEST_RATE))
        if len(lowest.stream) > size:
            raise OptionError(
                f"`size` is out of reach: with these positions, a stream takes at least {len(lowest.stream):,} bytes. "
                "`visual` goes lower."
            )
        return lowest

    def _with_colour_up_to(self, found: _Written, size: int) -> _Written:
        """`found` fits the size. Its positions stay as they are."""
        if found.summary.info.colour != "lossy" or found.quality.colour_rate >= HIGHEST_RATE:
            return found
        room = size - found.besides_colour
        goal = self._goal(max(room - (1 - BPP_WINDOW) * size, LEAST_COLOUR_SHARE * room), room)

        def measure(written: _Written) -> float:
            return self._log_bpp(len(written.stream) - found.besides_colour)  # a longer payload has a longer length too

        try:
            closer = self._search(goal, lambda rate: found.quality._replace(colour_rate=rate), measure)[0]
        except OutOfReachError:
            return found
        return max(found, closer, key=lambda each: len(each.stream))

    def _with_cells_up_to(self, found: _Written, size: int) -> _Written:
        """Where no colour could take the bytes that are left, the cells follow the surface more closely."""
        low, high = 1.0, MOST_FIDELITY
        for _ in range(FIDELITY_TRIES):
            if _is_near(found, size):
                break
            fidelity = math.sqrt(low * high)
            written = self._write(found.quality._replace(fidelity=fidelity))
            low, high = (fidelity, high) if len(written.stream) <= size else (low, fidelity)
            if len(found.stream) < len(written.stream) <= size:
                found = written
        return found

    def _search(
        self, goal: Goal, quality_at: Callable[[float], Quality], measure: Callable[[_Written], float]
    ) -> tuple[_Written, list[str]]:
        def attempt(rate: float) -> tuple[float, _Written]:
            written = self._write(quality_at(rate))
            return measure(written), written

        best, notes = search(goal, attempt, TRIES)
        return best.result, notes

    def _write(self, quality: Quality) -> _Written:
        stream, count, before = io.BytesIO(), self._encoder.count, self._written

        def progress(done: int, _total: int) -> None:
            """How many tries it will take is not known, so each further one shows as less."""
            passes = before + done / self._points
            self._progress(int(count * (1 - math.exp(-2 * passes / USUAL_TRIES))), count)

        summary = self._encoder.write(stream, quality, progress)
        self._written += 1
        return _Written(quality, stream.getvalue(), summary)

    def _goal(self, least_bytes: float, most_bytes: float) -> Goal:
        return Goal(self._log_bpp(least_bytes), self._log_bpp(most_bytes), False, TYPICAL_LOG_BPP, str)

    def _log_bpp(self, size: float) -> float:
        return math.log(8 * max(size, 1) / self._points)


def _is_near(written: _Written, size: int) -> bool:
    return len(written.stream) >= BPP_WINDOW * size
