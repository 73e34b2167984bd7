"""Holding a span of frames to a bitrate, at a rate that is as steady as may be.

Spans know nothing of each other, so that they can be coded in any order. Each finds its own rate from its first frames,
and starts again if its guess was far out. From then on the colour's rate follows what the frames really take.
"""

import math
from collections.abc import Callable

import numpy as np

from pcacodec.sequence.frame_sizes import Bytes, FrameSizes, Rates
from pcacodec.stream.limits import HIGHEST_RATE, LOWEST_RATE, RATE_STEPS

FIRST_RATE = 4
# After so many frames, the span starts again if the rate that it should have had is further away than this.
CHECKPOINTS = {1: 1.5, 3: 0.1, 6: 0.15}
TOLERANCE = 0.025  # of the budget: a span that ends further from it is coded again
MOST_EARLY_RESTARTS, MOST_LATE_RESTARTS = 3, 3

GAIN = 0.4  # the part of the way to the wanted rate that one frame goes
KNOWING_GAIN = 0.8  # the same, once every frame has been tried
LEAST_HORIZON = 4  # frames: a miss near the end is made up only in part, lest the last frames stand out
# Other cells spoil a frame's prediction. So within a group the shape's rate moves only if it is far out, and seldom.
MOST_SHAPE_LAG, LEAST_SHAPE_HOLD = 1.25, 8  # in rate; in frames

# A frame that takes the second which it ends past the first share of the bitrate is coded again, to the second.
MOST_PEAK, PEAK_AIMED_AT = 1.18, 1.08
LEAST_PEAK = 2  # times the mean frame: a smaller one is not to blame
MOST_RETRIES = 2
HALVINGS = 16  # of the range of rates, in a search


class RateControl:
    """Code frame `done` at `rates` and `record` its bytes, until all are done. `done` may go back."""

    def __init__(self, budget: float, fps: float, sizes: FrameSizes) -> None:
        self.rates, self.done = Rates(FIRST_RATE, FIRST_RATE), 0
        self._budget, self._sizes, self._count = max(budget, 1), sizes, len(sizes.keys)
        self._second = min(round(fps), self._count)  # in frames
        self._early_restarts = self._late_restarts = self._retries = 0

    @property
    def spent(self) -> float:
        """Once every frame has been tried: what their latest tries took."""
        return float(self._sizes.bytes.sum())

    @property
    def miss(self) -> float:
        return abs(self.spent / self._budget - 1)

    @property
    def is_out_of_reach(self) -> bool:
        """Whether the frames took too much, and would even at the lowest rate."""
        least = self._sizes.expected(_both(LOWEST_RATE)).sum()
        return min(self.spent, least) > self._budget * (1 + TOLERANCE)

    def record(self, size: Bytes, is_empty: bool) -> None:
        self._sizes.add(self.done, self.rates, size, is_empty)
        if lower := self._lower_rates():
            self.rates, self._retries = lower, self._retries + 1
            return
        self.done, self._retries = self.done + 1, 0
        if self._sizes.are_empty[: self.done].all():  # there is nothing to go by yet
            return
        steady = self._rate_for(_both, slice(None), self._budget)
        if self._should_restart(steady):
            self.rates, self.done = _both(steady), 0
        elif self.done < self._count and (self.done > 1 or self._late_restarts or self._sizes.keys[self.done]):
            # A key frame says too little of the predicted ones: to follow it would show as a pulse.
            self.rates = self._next_rates()

    def _lower_rates(self) -> Rates | None:
        """For another try at this frame, if it is a peak, such as a cut, that its second cannot hold."""
        frame, share = self.done, self._budget / self._count
        if frame < max(CHECKPOINTS) or self._sizes.keys[frame] or self._retries == MOST_RETRIES:
            return None
        before = self._sizes.bytes[max(frame + 1 - self._second, 0) : frame]
        others = before.sum() + share * (self._second - 1 - len(before))  # another span's are taken to be on budget
        if self._sizes.bytes[frame].sum() <= max(MOST_PEAK * self._second * share - others, LEAST_PEAK * share):
            return None
        room = max(PEAK_AIMED_AT * self._second * share - others, share)
        rate = self._rate_for(_both, slice(frame, frame + 1), room)
        return Rates(min(rate, self.rates.shape), min(rate, self.rates.colour))

    def _should_restart(self, steady: float) -> bool:
        if self.done == self._count:
            self._late_restarts += 1
            would_gain = abs(self._sizes.expected(_both(steady)).sum() - self.spent) > TOLERANCE / 2 * self._budget
            return self.miss > TOLERANCE and would_gain and self._late_restarts <= MOST_LATE_RESTARTS
        first = Rates(*self._sizes.rates[0])
        if self._late_restarts or abs(steady - first.colour) <= CHECKPOINTS.get(self.done, math.inf):
            return False
        self._early_restarts += 1
        return self._early_restarts <= MOST_EARLY_RESTARTS

    def _next_rates(self) -> Rates:
        (shape, colour), sizes, left = self.rates, self._sizes, self._count - self.done
        rest, budget = slice(self.done, None), self._budget - sizes.bytes[: self.done].sum()
        both = self._rate_for(_both, rest, budget)
        step = KNOWING_GAIN if self._late_restarts else GAIN * min(left / LEAST_HORIZON, 1)
        has_two_rates = np.all(sizes.slopes * sizes.bytes.sum(axis=0))
        has_held = self.done >= LEAST_SHAPE_HOLD and Rates(*sizes.rates[self.done - LEAST_SHAPE_HOLD]).shape == shape
        if sizes.keys[self.done] or not has_two_rates:
            shape = stored_rate(shape + step * (both - shape))
        elif has_held and left >= LEAST_SHAPE_HOLD and abs(both - shape) > MOST_SHAPE_LAG:
            shape = both
        wanted = self._rate_for(lambda rate: Rates(shape, rate), rest, budget)
        wanted = min(max(wanted, both - MOST_SHAPE_LAG), both + MOST_SHAPE_LAG)
        return Rates(shape, stored_rate(colour + step * (wanted - colour)))

    def _rate_for(self, rates_at: Callable[[float], Rates], frames: slice, budget: float) -> float:
        """The one rate at which these frames are expected to take the budget."""
        sizes, slopes = self._sizes.expected(self.rates)[frames].sum(axis=0), self._sizes.slopes
        if not sizes @ slopes:
            return self.rates.colour
        low, high = float(LOWEST_RATE), float(HIGHEST_RATE)
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            is_too_much = sizes @ np.exp(slopes * np.subtract(rates_at(middle), self.rates)) > budget
            low, high = (low, middle) if is_too_much else (middle, high)
        return stored_rate(low)


def stored_rate(rate: float) -> float:
    """The nearest that a stream can hold."""
    return round(min(max(rate, LOWEST_RATE), HIGHEST_RATE) * RATE_STEPS) / RATE_STEPS


def _both(rate: float) -> Rates:
    return Rates(rate, rate)
