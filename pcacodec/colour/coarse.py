"""Colour on cells twice as wide as the points', where the rate is too low to tell neighbouring points apart.

A surface has a quarter as many of those cells, so this takes far less time. It also takes fewer bits for the same
quality, since the interpolation hides the edges of the model's blocks.
"""

from typing import cast

import numpy as np

from pcacodec.colour.interpolation import Interpolation
from pcacodec.colour.multiscale.payload import step_at
from pcacodec.colour.registry import ColourModel, PreviewingModel
from pcacodec.colour.yuv import BT709
from pcacodec.core.sorting import BITS_A_LEVEL, run_starts
from pcacodec.motion.history import History
from pcacodec.stream.limits import HIGHEST_RATE
from pcacodec.stream.wire import check

FINE, COARSE = b"\0", b"\1"  # the first byte of the first stream
RATE_GAIN = 0.625  # a cell stands for several points, so its errors count more

# The encoder's choices. The detail is the variance of luma within the cells, in squared quantiser steps.
LEAST_POINTS_A_CELL = 2.5
MOST_DETAIL = 0.006
RELUCTANCE = 3  # by this factor, a frame keeps to the choice of the one before: a change spoils the prediction
SHARPENING = 1.9  # times one step of the fit. To undo all the blur of interpolation would cost more than it gives.


class CoarseOrFine:
    """A colour model that lets another one code the points' colours, or the cells'."""

    def __init__(self, model: ColourModel) -> None:
        self._model, self.digest = model, model.digest

    def encode(
        self, keys: np.ndarray, rgb: np.ndarray, rate: float, history: History | None = None
    ) -> tuple[list[bytes], np.ndarray]:
        is_coarse = _detail(keys, rgb) / step_at(rate) ** 2 <= _most_detail(history)
        if history is not None:
            history.height = int(is_coarse)
        if not is_coarse:
            (first, *others), decoded = self._model.encode(keys, rgb, rate, history)
            return [FINE + first, *others], decoded
        cells = Interpolation(keys)
        colours = cells.correction(np.zeros((len(cells.cell_keys), 3)), rgb)
        colours += SHARPENING * cells.correction(colours, rgb)
        (first, *others), decoded = self._model.encode(cells.cell_keys, colours, _coarse_rate(rate), history)
        return [COARSE + first, *others], cells.interpolate(decoded)

    def decode(self, keys: np.ndarray, streams: list[bytes], rate: float, history: History | None = None) -> np.ndarray:
        is_coarse, streams = _unpack(streams)
        if history is not None:
            history.height = int(is_coarse)
        if not is_coarse:
            return self._model.decode(keys, streams, rate, history)
        cells = Interpolation(keys)
        return cells.interpolate(self._model.decode(cells.cell_keys, streams, _coarse_rate(rate), history))

    def preview(self, keys: np.ndarray, streams: list[bytes], rate: float, level: int) -> np.ndarray:
        is_coarse, streams = _unpack(streams)
        if is_coarse:
            keys, rate, level = keys[run_starts(keys >> BITS_A_LEVEL)] >> BITS_A_LEVEL, _coarse_rate(rate), level - 1
        return cast(PreviewingModel, self._model).preview(keys, streams, rate, level)


def _most_detail(history: History | None) -> float:
    if history is None or history.height_before is None:
        return MOST_DETAIL
    return MOST_DETAIL * RELUCTANCE if history.height_before else MOST_DETAIL / RELUCTANCE


def _coarse_rate(rate: float) -> float:
    return min(rate + RATE_GAIN, HIGHEST_RATE)


def _unpack(streams: list[bytes]) -> tuple[bool, list[bytes]]:
    check(streams and streams[0][:1] in (FINE, COARSE), "a tile's colour is neither fine nor coarse")
    return streams[0][:1] == COARSE, [streams[0][1:], *streams[1:]]


def _detail(keys: np.ndarray, rgb: np.ndarray) -> float:
    """The variance of luma within the cells, or infinity if they would spare too few points."""
    starts = run_starts(keys >> BITS_A_LEVEL)
    if len(keys) < LEAST_POINTS_A_CELL * np.count_nonzero(starts):
        return np.inf
    cells = np.cumsum(starts) - 1
    luma = rgb @ np.array(BT709[0], np.float32)
    means = np.bincount(cells, luma) / np.bincount(cells)
    return float(np.mean(np.square(luma - means[cells])))
