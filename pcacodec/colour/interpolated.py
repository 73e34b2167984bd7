"""The colour of a visual stream, whose points are so dense that interpolation hides the edges of the model's blocks.

Where the rate is too low to tell neighbouring points apart, the model codes cells twice as wide. A surface has a
quarter as many of those, so this also takes far less time. At higher rates it codes sharpened colours, which are then
smoothed.
"""

from functools import cached_property
from typing import cast

import numpy as np

from pcacodec.colour.interpolation import Interpolation
from pcacodec.colour.multiscale.payload import step_at
from pcacodec.colour.registry import ColourModel, PreviewingModel
from pcacodec.colour.yuv import BT709
from pcacodec.core.sorting import BITS_A_LEVEL, run_starts
from pcacodec.motion.history import History
from pcacodec.motion.sampling import run_means
from pcacodec.stream.limits import HIGHEST_RATE, LOWEST_RATE
from pcacodec.stream.wire import check

# The first byte of the first stream is the way. One below COARSE moves the colours so many 32nds towards their blur.
PLAIN, COARSE = 0, 16
SMOOTHING_UNIT = 1 / 32
RATE_GAIN = 0.625  # of the cells: each stands for several points, so its errors count more
RATE_LOSS = 0.75  # times the smoothing: it shrinks the errors, so a rate keeps its quality with coarser steps

# The encoder's choices. The detail is the variance of luma within the cells, in squared quantiser steps.
LEAST_POINTS_A_CELL = 2.5
COARSE_UP_TO = 0.006  # in detail
# Smoothing cannot be quite undone, which shows at fine steps. It fades, lest the size jump between two rates.
MOST_SMOOTHING, FADING_DETAILS = 11, (0.15, 1.5)
RELUCTANCE = 3  # by this factor, a frame keeps to the choice of the one before: a change spoils the prediction
# To undo all the blur would cost more than it gives.
COARSE_SHARPENING = 1.8  # times one step of the cells' fit
SHARPENING = 1.3  # times the smoothing


class Interpolated:
    """A colour model that works through another one."""

    def __init__(self, model: ColourModel) -> None:
        self._model, self.digest = model, model.digest

    def encode(
        self, keys: np.ndarray, rgb: np.ndarray, rate: float, history: History | None = None
    ) -> tuple[list[bytes], np.ndarray]:
        detail = _detail(keys, rgb) / step_at(rate) ** 2
        way = COARSE if detail <= _coarse_up_to(history) else _smoothing_for(detail)
        tile = _Tile(way, keys, rate, history)
        (first, *others), decoded = self._model.encode(tile.keys, tile.to_code(rgb), tile.rate, history)
        return [bytes([way]) + first, *others], tile.finish(decoded)

    def decode(self, keys: np.ndarray, streams: list[bytes], rate: float, history: History | None = None) -> np.ndarray:
        way, streams = _unpack(streams)
        tile = _Tile(way, keys, rate, history)
        return tile.finish(self._model.decode(tile.keys, streams, tile.rate, history))

    def preview(self, keys: np.ndarray, streams: list[bytes], rate: float, level: int) -> np.ndarray:
        way, streams = _unpack(streams)
        tile = _Tile(way, keys, rate, None)
        return cast(PreviewingModel, self._model).preview(tile.keys, streams, tile.rate, level - (way == COARSE))


class _Tile:
    """What the model codes of a tile, in some way."""

    def __init__(self, way: int, keys: np.ndarray, rate: float, history: History | None) -> None:
        self._way, self._smoothing, self._point_keys = way, way * SMOOTHING_UNIT, keys
        if way == COARSE:
            self.keys, self.rate = self._cells.cell_keys, min(rate + RATE_GAIN, HIGHEST_RATE)
        else:
            self.keys, self.rate = keys, max(rate - RATE_LOSS * self._smoothing, LOWEST_RATE)
        if history is not None:
            history.height = int(way == COARSE)

    @cached_property
    def _cells(self) -> Interpolation:
        return Interpolation(self._point_keys)

    def to_code(self, rgb: np.ndarray) -> np.ndarray:
        if self._way != COARSE:
            return rgb if self._way == PLAIN else self._towards_blur(rgb, -SHARPENING * self._smoothing)
        colours = run_means(rgb, self._cells.cell_starts)
        return colours + COARSE_SHARPENING * self._cells.correction(colours, rgb)

    def finish(self, decoded: np.ndarray) -> np.ndarray:
        if self._way != COARSE:
            return decoded if self._way == PLAIN else self._towards_blur(decoded, self._smoothing)
        return self._cells.interpolate(decoded)

    def _towards_blur(self, colours: np.ndarray, share: float) -> np.ndarray:
        moved = self._cells.interpolate(run_means(colours, self._cells.cell_starts))
        moved -= colours
        moved *= np.float32(share)
        moved += colours
        return moved


def _coarse_up_to(history: History | None) -> float:
    if history is None or history.height_before is None:
        return COARSE_UP_TO
    return COARSE_UP_TO * RELUCTANCE if history.height_before else COARSE_UP_TO / RELUCTANCE


def _smoothing_for(detail: float) -> int:
    return round(np.interp(np.log(detail), np.log(FADING_DETAILS), (MOST_SMOOTHING, PLAIN)))


def _unpack(streams: list[bytes]) -> tuple[int, list[bytes]]:
    check(streams and streams[0] and streams[0][0] <= COARSE, "a tile's colour is coded in no known way")
    return streams[0][0], [streams[0][1:], *streams[1:]]


def _detail(keys: np.ndarray, rgb: np.ndarray) -> float:
    """The variance of luma within the cells, or infinity if the points are too sparse to interpolate."""
    starts = np.flatnonzero(run_starts(keys >> BITS_A_LEVEL))
    if len(keys) < LEAST_POINTS_A_CELL * len(starts):
        return np.inf
    weights = np.array(BT709[0], np.float32)
    means = np.repeat(run_means(rgb, starts) @ weights, np.diff(starts, append=len(keys)))
    return float(np.mean(np.square(rgb @ weights - means)))
