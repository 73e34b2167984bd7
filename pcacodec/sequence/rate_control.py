"""Holding a span of frames to its budget of bytes, at a rate that is as steady as may be.

Spans know nothing of each other, so that they can be coded in any order. Each finds its own rate from its first frames,
and starts again if its guess was far out. From then on the colour's rate follows what the frames really take.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcacodec.stream.limits import HIGHEST_RATE, LOWEST_RATE, RATE_STEPS

SHAPE = 0  # its place in pairs of values, before the colour
FIRST_RATE = 4
# One more rate multiplies a frame's bytes by e to the power of a slope. Frames that are tried twice correct these.
TYPICAL_SHAPE_SLOPE, TYPICAL_COLOUR_SLOPE = 0.55, 0.9
SLOPE_TRUST = 2  # the typical slopes count as much as this many pairs of tries, a rate apart
LEAST_SLOPE = 0.15
TYPICAL_SHARE = 0.35  # of a key frame's bytes, that a predicted frame takes
WARM_UP, WARM_UP_DECAY = 0.2, 0.8  # the first predicted frames take this share more, while the networks learn

MEMORY = 0.85  # each frame counts this much less than the next, in what is expected of those to come
GAIN = 0.4  # the part of the way to the wanted rate that one frame goes
LEAST_HORIZON = 4  # frames: a miss near the end is made up only in part, lest the last frames stand out
# Other cells spoil a frame's prediction. So within a group the shape's rate moves only if it is far out, and seldom.
MOST_SHAPE_LAG, LEAST_SHAPE_HOLD = 1.25, 8  # in rate; in frames

# After so many frames, the span starts again if the rate that it should have had is further away than this.
CHECKPOINTS = {1: 1.5, 3: 0.4, 6: 0.15}
MOST_EARLY_RESTARTS, MOST_LATE_RESTARTS = 3, 2
TOLERANCE = 0.025  # of the budget: a span that ends further from it is coded again
HALVINGS = 16  # of the range of rates, in a search


class Rates(NamedTuple):
    """Both are on the scale of the user's `rate`."""

    shape: float  # of a visual frame's positions and normals
    colour: float


class _Try(NamedTuple):
    """A frame's rates, and the bytes that it took."""

    shape_rate: float
    colour_rate: float
    shape: int  # all but lossy colour
    colour: int


class RateControl:
    """Code frame `done` at `rates` and `record` its bytes, until all are done. `done` may go back to 0."""

    def __init__(self, budget: float, frames: int, keyint: int, shape_follows: bool) -> None:
        """Unless the `shape_follows`, only colour has a rate."""
        self.rates, self.done = Rates(FIRST_RATE, FIRST_RATE), 0
        positions = np.arange(frames) % keyint
        self._budget, self._keys = max(budget, 1), positions == 0
        self._warm_up = np.where(self._keys, 1, 1 + WARM_UP * WARM_UP_DECAY ** (positions - 1.0))[:, None]
        self._tries: list[_Try] = []  # each frame's latest
        self._slopes = np.array([TYPICAL_SHAPE_SLOPE if shape_follows else 0, TYPICAL_COLOUR_SLOPE])
        self._slope_weights = np.full(2, float(SLOPE_TRUST))
        self._early_restarts = self._late_restarts = 0

    @property
    def spent(self) -> int:
        return sum(each.shape + each.colour for each in self._tries[: self.done])

    @property
    def is_out_of_reach(self) -> bool:
        """Once all are done: whether they took too much, and would even at the lowest rate."""
        least = self._expected(Rates(LOWEST_RATE, LOWEST_RATE)).sum()
        return min(self.spent, least) > self._budget * (1 + TOLERANCE)

    def record(self, size: int, colour_size: int) -> None:
        latest = _Try(*self.rates, size - colour_size, colour_size)
        if self.done < len(self._tries):
            self._learn_slopes(self._tries[self.done], latest)
        self._tries[self.done : self.done + 1] = [latest]
        self.done += 1
        steady = self._rate_for(lambda rate: Rates(rate, rate), 0)
        if self._should_restart(steady):
            self.rates, self.done = Rates(steady, steady), 0
        elif self.done < len(self._keys):
            self.rates = self._next_rates()

    def _should_restart(self, steady: float) -> bool:
        if self.done == len(self._keys):
            self._late_restarts += 1
            would_gain = abs(self._expected(Rates(steady, steady)).sum() - self.spent) > TOLERANCE / 2 * self._budget
            is_off = abs(self.spent / self._budget - 1) > TOLERANCE
            return is_off and would_gain and self._late_restarts <= MOST_LATE_RESTARTS
        if self._late_restarts or abs(steady - self.rates.shape) <= CHECKPOINTS.get(self.done, math.inf):
            return False
        self._early_restarts += 1
        return self._early_restarts <= MOST_EARLY_RESTARTS

    def _next_rates(self) -> Rates:
        (shape, colour), left = self.rates, len(self._keys) - self.done
        both = self._rate_for(lambda rate: Rates(rate, rate), self.done)
        step = GAIN * min(left / LEAST_HORIZON, 1)
        has_held = self.done >= LEAST_SHAPE_HOLD and self._tries[self.done - LEAST_SHAPE_HOLD].shape_rate == shape
        if self._keys[self.done] or not self._slopes[SHAPE]:
            shape = stored_rate(shape + step * (both - shape))
        elif has_held and left >= LEAST_SHAPE_HOLD and abs(both - shape) > MOST_SHAPE_LAG:
            shape = both
        wanted = self._rate_for(lambda rate: Rates(shape, rate), self.done)
        wanted = min(max(wanted, both - MOST_SHAPE_LAG), both + MOST_SHAPE_LAG)
        return Rates(shape, stored_rate(colour + step * (wanted - colour)))

    def _learn_slopes(self, old: _Try, new: _Try) -> None:
        """A least-squares fit to all the pairs so far."""
        old_rates, old_sizes, new_rates, new_sizes = np.reshape([old, new], (4, 2))
        counts = (self._slopes > 0) & (old_sizes > 0) & (new_sizes > 0)
        runs, rises = (new_rates - old_rates) * counts, np.log1p(new_sizes) - np.log1p(old_sizes)
        self._slope_weights += runs**2
        fitted = self._slopes + runs * (rises - self._slopes * runs) / self._slope_weights
        self._slopes = np.where(counts, np.maximum(fitted, LEAST_SLOPE), self._slopes)

    def _rate_for(self, rates_at: Callable[[float], Rates], first: int) -> float:
        """The one rate at which the frames from `first` on are expected to take what those before them have left."""
        left = self._budget - sum(each.shape + each.colour for each in self._tries[:first])
        sizes = self._expected(self.rates)[first:].sum(axis=0)
        if not sizes @ self._slopes:
            return self.rates.colour
        low, high = float(LOWEST_RATE), float(HIGHEST_RATE)
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            is_too_much = sizes @ np.exp(self._slopes * np.subtract(rates_at(middle), self.rates)) > left
            low, high = (low, middle) if is_too_much else (middle, high)
        return stored_rate(low)

    def _expected(self, rates: Rates) -> np.ndarray:
        """Each frame's bytes of shape and of colour. One that has not been tried is like the latest of its kind."""
        tried_rates, sizes = np.hsplit(np.array(self._tries), 2)
        tried = sizes * np.exp(self._slopes * (rates - tried_rates)) / self._warm_up[: len(sizes)]
        tried_keys, untried_keys = np.split(self._keys, [len(tried)])
        key = _recent_mean(tried[tried_keys])
        predicted = key * TYPICAL_SHARE if tried_keys.all() else _recent_mean(tried[~tried_keys])
        return np.concatenate([tried, np.where(untried_keys[:, None], key, predicted)]) * self._warm_up


def stored_rate(rate: float) -> float:
    """The nearest that a stream can hold."""
    return round(min(max(rate, LOWEST_RATE), HIGHEST_RATE) * RATE_STEPS) / RATE_STEPS


def _recent_mean(rows: np.ndarray) -> np.ndarray:
    return np.average(rows, axis=0, weights=MEMORY ** np.arange(len(rows))[::-1])
