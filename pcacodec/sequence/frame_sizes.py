"""What each frame of a span is expected to take at any rate, from the frames that have been tried."""

from typing import NamedTuple

import numpy as np

# One more rate multiplies a frame's bytes by e to the power of a slope. Frames that are tried twice correct these.
TYPICAL_SHAPE_SLOPE, TYPICAL_COLOUR_SLOPE = 0.55, 0.8
SLOPE_TRUST = 1  # the typical slopes count as much as this many pairs of tries, a rate apart
LEAST_SLOPE = 0.15

TYPICAL_SHARE = 0.35  # of a key frame's bytes, that a predicted frame takes
WARM_UP, WARM_UP_DECAY = 0.2, 0.8  # the first predicted frames take this share more, while the networks learn
MEMORY = 0.85  # each frame counts this much less than the next, in what is expected of those to come
# A frame starts another scene if it takes so many times what the last did and it was expected to, and nearly what a
# key frame does.
CUT_GROWTH, CUT_SHARE = 2.5, 0.75


class Rates(NamedTuple):
    """Both are on the scale of the user's `rate`."""

    shape: float  # of a visual frame's positions and normals
    colour: float


class Bytes(NamedTuple):
    shape: int  # all but lossy colour
    colour: int


class FrameSizes:
    """Its arrays have a row for each frame, and the columns of `Rates` and `Bytes`."""

    def __init__(self, frames: int, keyint: int, shape_follows: bool) -> None:
        """Unless the `shape_follows`, only colour has a rate."""
        positions = np.arange(frames) % keyint
        self.keys = positions == 0
        self.are_empty = np.zeros(frames, bool)
        self.rates, self.bytes = np.zeros((frames, 2)), np.zeros((frames, 2))  # of the latest tries
        self.slopes = np.array([TYPICAL_SHAPE_SLOPE if shape_follows else 0, TYPICAL_COLOUR_SLOPE])
        self._slope_weights = np.full(2, float(SLOPE_TRUST))
        self._warm_up = np.where(self.keys, 1, 1 + WARM_UP * WARM_UP_DECAY ** (positions - 1.0))[:, None]
        self._tried = self._scene = 0  # how many frames have been, and the first of the latest scene

    def add(self, frame: int, rates: Rates, size: Bytes, is_empty: bool) -> None:
        """The frames before it have been tried."""
        self.are_empty[frame] = is_empty
        if frame < self._tried:
            self._fit_slopes(rates - self.rates[frame], self.bytes[frame], np.array(size))
        elif frame and self._is_cut(frame, rates, size):
            self._scene = frame
        self.rates[frame], self.bytes[frame], self._tried = rates, size, max(self._tried, frame + 1)

    def expected(self, rates: Rates) -> np.ndarray:
        """A frame that has not been tried is like the latest of its kind."""
        tried = slice(self._tried)
        warm = self.bytes[tried] * np.exp(self.slopes * (rates - self.rates[tried])) / self._warm_up[tried]
        scene, stand_alone = warm[self._scene :], self.keys[self._scene : self._tried].copy()
        stand_alone[0] = True
        counts = ~self.are_empty[self._scene : self._tried]  # an empty frame says nothing of the others
        counts[0] = True
        scene, stand_alone = scene[counts], stand_alone[counts]
        key = _recent_mean(scene[stand_alone])
        predicted = key * TYPICAL_SHARE if stand_alone.all() else _recent_mean(scene[~stand_alone])
        return np.concatenate([warm, np.where(self.keys[self._tried :, None], key, predicted)]) * self._warm_up

    def _is_cut(self, frame: int, rates: Rates, size: Bytes) -> bool:
        expected = self.expected(rates).sum(axis=1)
        return sum(size) > max(CUT_GROWTH * expected[frame - 1 : frame + 1].max(), CUT_SHARE * expected[self._scene])

    def _fit_slopes(self, runs: np.ndarray, old: np.ndarray, new: np.ndarray) -> None:
        """Least squares, over all the pairs of tries so far."""
        counts = (self.slopes > 0) & (old > 0) & (new > 0)
        runs, rises = runs * counts, np.log1p(new) - np.log1p(old)
        self._slope_weights += runs**2
        fitted = self.slopes + runs * (rises - self.slopes * runs) / self._slope_weights
        self.slopes = np.where(counts, np.maximum(fitted, LEAST_SLOPE), self.slopes)


def _recent_mean(rows: np.ndarray) -> np.ndarray:
    return np.average(rows, axis=0, weights=MEMORY ** np.arange(len(rows))[::-1])
