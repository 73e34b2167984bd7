# cython: language_level=3
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Exact coding of the splits. A node's exact sum is known, so coding one child's sum gives both.

Sums are coded in the order green, red, blue, and predicted as green, red less green and blue less green.
"""

from collections.abc import Mapping

import cython
import numpy as np
from cython.cimports.libc.math import floor, sqrt
from cython.cimports.pcacodec.colour.multiscale.predictor import (
    Guess,
    Predictor,
    Taps,
    fixed,
    guess_channel,
    rough_exp2,
    rough_log2,
)
from cython.cimports.pcacodec.colour.multiscale.tree import Extent, Tree
from cython.cimports.pcacodec.core.bits import Bits, log_odds
from cython.cimports.pcacodec.core.network import OUT_ONE

HEADS = 12
SPREAD = cython.declare(cython.int, 6)
CARRIED_SPREAD = cython.declare(cython.int, 9)
STEP = cython.declare(cython.float, 4)  # the size of residual that the predictor's inputs take as one
FAR = cython.declare(cython.float, 1e9)

# `below` and `above` bound the coefficients that give the coded sum: without end where no other sum is possible.
Lesson = cython.struct(taps=Taps, guess=Guess, target=cython.float[3], below=cython.float[3], above=cython.float[3])


@cython.final
@cython.cclass
class LosslessNetwork(Predictor):
    """Codes one tile."""

    peak: cython.longlong
    bits: Bits
    sums: cython.longlong[:, ::1]
    taught: Lesson
    residual: cython.float[3]
    surprise: cython.float[3]

    def __init__(self, tensors: Mapping) -> None:
        self.load_predictor(tensors, "exact", int(tensors["exact.settings"][0]), HEADS)
        self.lesson, self.lesson_size = cython.address(self.taught), cython.sizeof(Lesson)

    def start(self, bits: Bits, peak: int, sums: np.ndarray) -> None:
        """`sums` are the running sums of values up to `peak`. A decoder gives the last row and gets the rest."""
        self.bits, self.peak, self.sums = bits, peak, sums

    def code_level(self, tree: Tree) -> None:
        number: cython.int
        n: cython.int
        with cython.nogil:
            for number in range(tree.batches()):
                tree.fetch(number, cython.address(self.sums[0, 0]))
                self.start_batch(number)
                for n in range(tree.batch(number)):
                    self.code_split(tree, tree.listed[n])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def code_split(self, tree: Tree, index: cython.int) -> cython.void:
        extent: cython.pointer(Extent) = tree.extents + index
        lesson: cython.pointer(Lesson) = cython.address(self.taught)
        end: cython.int = extent[1].start
        lower: cython.longlong = extent.middle - extent.start
        upper: cython.longlong = end - extent.middle
        c: cython.int
        self.describe(tree, index, STEP, cython.address(lesson.taps), cython.address(lesson.guess))
        self.forward()
        self.predict(cython.address(lesson.taps), cython.address(lesson.guess))
        # How much the upper child's sum rises with the coefficient. The tree holds colours on a scale of 255.
        unit: cython.double = (
            cython.cast(cython.double, lower * upper) / (lower + upper) / lesson.guess.gain * self.peak / 255
        )
        for c in range(3):
            total: cython.longlong = self.sums[end, c] - self.sums[extent.start, c]
            even: cython.double = cython.cast(cython.double, total) * upper / (lower + upper)
            even += lesson.target[0] * unit if c else 0
            predicted: cython.float = guess_channel(cython.address(lesson.guess), self.out, self.residual, c)
            spread: cython.float = self.spread(c)
            least: cython.longlong = max(total - lower * self.peak, 0)
            most: cython.longlong = min(total, upper * self.peak)
            value: cython.longlong = self.sums[end, c] - self.sums[extent.middle, c]
            value = self.code_sum(value, least, most, even + predicted * unit, spread * unit)
            self.sums[extent.middle, c] = self.sums[end, c] - value
            lesson.target[c] = (value - even) / unit
            lesson.below[c] = -FAR if value == least else (value - 0.5 - even) / unit
            lesson.above[c] = FAR if value == most else (value + 0.5 - even) / unit
            self.note(c, predicted, spread)
        expected: cython.float = self.spread(0)
        self.settle(tree.nodes + index, cython.address(lesson.guess), lesson.target, self.residual, expected * expected)
        if self.recording:
            self.record(1)
        elif self.sample(self.share()):
            self.learn(1)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def spread(self, c: cython.int) -> cython.float:
        power: cython.float = self.out[SPREAD + c]
        k: cython.int
        for k in range(c >> 1, 2 * c - (c > 0)):
            power += self.out[CARRIED_SPREAD + k] * self.surprise[k >> 1]
        return rough_exp2(min(max(power / OUT_ONE - 1, -14), 14))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def note(self, c: cython.int, predicted: cython.float, spread: cython.float) -> cython.void:
        self.residual[c] = self.taught.target[c] - predicted
        self.surprise[c] = min(rough_log2(1 + abs(self.residual[c]) / spread), 4) / 2 - 0.4

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def code_sum(
        self,
        value: cython.longlong,
        least: cython.longlong,
        most: cython.longlong,
        mean: cython.double,
        spread: cython.double,
    ) -> cython.longlong:
        """Asks which side of the mean the value is, strides outwards until it is passed, and then halves."""
        below: cython.double = 0
        above: cython.double = 1
        per_spread: cython.double = 1 / spread
        stride: cython.longlong = 1 + cython.cast(cython.longlong, min(spread, FAR))
        cut: cython.longlong = cython.cast(cython.longlong, floor(min(max(mean, least), most)))
        ups: cython.int = 0
        downs: cython.int = 0
        while least < most:
            cut = least + ((most - least) >> 1) if ups and downs else min(max(cut, least), most - 1)
            share: cython.double = cumulative((cut + 0.5 - mean) * per_spread)
            odds: cython.double = (above - share + 1e-13) / (above - below + 2e-13)
            if self.bits.code(value > cut, log_odds(min(max(cython.cast(cython.int, odds * 65536), 0), 65535))):
                least, below, cut, ups = cut + 1, share, cut + stride, ups + 1
            else:
                most, above, cut, downs = cut, share, cut - stride, downs + 1
            stride <<= 1 < ups + downs < 32
        return least

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def differentiate(self) -> cython.void:
        lesson: cython.pointer(Lesson) = cython.address(self.taught)
        pulls = cython.declare(cython.float[3])
        widen = cython.declare(cython.float[3])
        c: cython.int
        self.predict(cython.address(lesson.taps), cython.address(lesson.guess))
        for c in range(3):
            predicted: cython.float = guess_channel(cython.address(lesson.guess), self.out, self.residual, c)
            spread: cython.float = self.spread(c)
            low: cython.double = (lesson.below[c] - predicted) / spread
            high: cython.double = (lesson.above[c] - predicted) / spread
            mass: cython.double = max(cumulative(high) - cumulative(low), 0) + 1e-13
            pulls[c] = min(max((density(low) - density(high)) / mass, -2), 2) / spread
            widen[c] = min(max(0.7 * (low * density(low) - high * density(high)) / mass, -1), 5)
            self.note(c, predicted, spread)
        self.pull(cython.address(lesson.taps), cython.address(lesson.guess), self.residual, pulls)
        for c in range(3):
            self.gradient[SPREAD + c] = fixed(widen[c])
            self.gradient[CARRIED_SPREAD + c] = fixed(widen[1 + (c > 0)] * self.surprise[c >> 1])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def cumulative(t: cython.double) -> cython.double:
    """Student's t with six degrees of freedom, which needs only a square root."""
    u: cython.double = t / sqrt(t * t + 6)
    return 0.5 + u * (0.9375 + u * u * (0.1875 * u * u - 0.625))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def density(t: cython.double) -> cython.double:
    v: cython.double = 6 / (t * t + 6)
    return 0.38273277 * v * v * v * sqrt(v)
