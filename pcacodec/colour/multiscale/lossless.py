# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""Exact coding of the splits. A node's exact sum is known, so coding its upper child's sum gives both children's.

Sums are coded in the order green, red, blue, and predicted as green, red less green and blue less green, on a scale of
0 to 255. The encoder has nothing to choose, so one class does both directions. lossless.pxd lists the network's heads.
"""

from collections.abc import Mapping

import cython
import numpy as np
from cython.cimports.libc.math import sqrt
from cython.cimports.pcacodec.colour.multiscale.inputs import remember_split, rough_exp2, rough_log2
from cython.cimports.pcacodec.colour.multiscale.predictor import Predictor, predict_channel
from cython.cimports.pcacodec.colour.multiscale.tree import ColourTree, prefetch_sums
from cython.cimports.pcacodec.core.bits import Bits, log_odds
from cython.cimports.pcacodec.core.network import OUTPUT_ONE, to_fixed

from pcacodec.core.weights import read_settings

HEADS = HEAD_COUNT
EXACT_STEP = 4  # nothing is quantised, but the network's inputs are measured in steps
STEP = cython.declare(cython.float, EXACT_STEP)
UNBOUNDED = cython.declare(cython.float, 1e9)
LEAST_MASS = cython.declare(cython.double, 1e-13)  # added to probabilities, which far out are lost in rounding


@cython.cclass
class LosslessCoder(Predictor):
    """Encodes or decodes one tile's splits."""

    def __init__(self, tensors: Mapping) -> None:
        reach = int(read_settings(tensors, "exact", 1)[0])
        Predictor.__init__(self, tensors, "exact", reach, HEADS, HEADS + 4 * reach)  # the trust follows the filters

    def start(self, bits: Bits, peak: int, sums: np.ndarray) -> None:
        """`sums` are the running sums of values up to `peak`. A decoder gives the last row and gets the rest."""
        self.bits, self.peak, self.sums = bits, peak, sums

    def code_level(self, tree: ColourTree) -> None:
        with cython.nogil:
            for number in range(tree.stage_count()):
                self.start_stage(tree, number)
                for n in range(tree.stage_size):
                    self.code_split(tree, n)
                    self.adapt()

    def code_split(self, tree: ColourTree, n: cython.int) -> cython.void:
        node, extent = tree.nodes + tree.stage_nodes[n], tree.extents + tree.stage_nodes[n]
        start, middle, end = extent.start, extent.middle, extent[1].start
        lower_weight: cython.longlong = middle - start
        upper_weight: cython.longlong = end - middle
        weight = lower_weight + upper_weight
        sample, prediction = cython.address(self.sample), cython.address(self.sample.prediction)
        prefetch_sums(cython.address(self.sums[0, 0]), extent)
        self.run(tree, n, STEP, cython.address(sample.taps), prediction)

        # How much the upper child's sum rises as the coefficient rises by one.
        unit: cython.double = (
            cython.cast(cython.double, lower_weight * upper_weight) / weight / prediction.gain * self.peak / 255
        )
        for c in range(3):
            total = self.sums[end, c] - self.sums[start, c]
            at_zero: cython.double = cython.cast(cython.double, total) * upper_weight / weight  # of the coefficient
            if c > 0:
                at_zero += sample.coefficient[0] * unit
            predicted: cython.float = predict_channel(prediction, self.outputs, self.residual, c)
            scale: cython.float = error_scale(self, c)
            least: cython.longlong = max(total - lower_weight * self.peak, 0)
            most: cython.longlong = min(total, upper_weight * self.peak)
            truth = self.sums[end, c] - self.sums[middle, c]
            upper_sum = code_sum(self.bits, truth, least, most, at_zero + predicted * unit, scale * unit)
            self.sums[middle, c] = self.sums[end, c] - upper_sum

            sample.coefficient[c] = (upper_sum - at_zero) / unit
            sample.lowest[c] = -UNBOUNDED if upper_sum == least else (upper_sum - 0.5 - at_zero) / unit
            sample.highest[c] = UNBOUNDED if upper_sum == most else (upper_sum + 0.5 - at_zero) / unit
            note_residual(self, c, predicted, scale)
        scale = error_scale(self, 0)
        remember_split(node, cython.address(self.history), prediction, sample.coefficient, self.residual, scale * scale)

    def adapt(self) -> cython.void:
        """Learns from the split just coded, if it is picked. All splits are equally important."""
        if self.pick(self.learning_share()):
            self.learn()

    def differentiate(self) -> cython.void:
        """The loss is the sums' code length in nats. Its gradients are clamped, so that outliers do not rule."""
        of_prediction = cython.declare(cython.float[3])
        of_log_scale = cython.declare(cython.float[3])
        sample = cython.address(self.sample)
        taps, prediction = cython.address(sample.taps), cython.address(sample.prediction)
        self.apply_filters(taps, prediction)
        for c in range(3):
            predicted: cython.float = predict_channel(prediction, self.outputs, self.residual, c)
            scale: cython.float = error_scale(self, c)
            low: cython.double = (sample.lowest[c] - predicted) / scale
            high: cython.double = (sample.highest[c] - predicted) / scale
            mass: cython.double = max(cumulative(high) - cumulative(low), 0) + LEAST_MASS
            of_prediction[c] = min(max((density(low) - density(high)) / mass, -2), 2) / scale
            of_log_scale[c] = min(max(0.7 * (low * density(low) - high * density(high)) / mass, -1), 5)  # 0.7 is ln 2
            note_residual(self, c, predicted, scale)
        self.differentiate_prediction(taps, prediction, self.residual, of_prediction)
        for c in range(3):
            self.gradient[LOG_SCALE + c] = to_fixed(of_log_scale[c])
            for earlier in range(c):
                self.gradient[SCALE_CARRY + earlier + c - 1] = to_fixed(of_log_scale[c] * self.surprise[earlier])


def error_scale(coder: LosslessCoder, c: cython.int) -> cython.float:
    """In steps, given the channels before this one."""
    log_scale: cython.float = coder.outputs[LOG_SCALE + c]
    for earlier in range(c):
        log_scale += coder.outputs[SCALE_CARRY + earlier + c - 1] * coder.surprise[earlier]
    return rough_exp2(min(max(log_scale / OUTPUT_ONE - 1, -14), 14))


def note_residual(coder: LosslessCoder, c: cython.int, predicted: cython.float, scale: cython.float) -> cython.void:
    coder.residual[c] = coder.sample.coefficient[c] - predicted
    coder.surprise[c] = min(rough_log2(1 + abs(coder.residual[c]) / scale), 4) / 2 - 0.4


def code_sum(
    bits: Bits,
    truth: cython.longlong,
    least: cython.longlong,
    most: cython.longlong,
    mean: cython.double,
    scale: cython.double,
) -> cython.longlong:
    """Codes a number from `least` to `most` under a Student's t, as the answers to: is it above this threshold?

    The threshold starts at the mean, strides outwards until it has passed the number, and then halves what is left.
    """
    mass_below: cython.double = 0  # the distribution function at the ends of what is left
    mass_above: cython.double = 1
    per_scale: cython.double = 1 / scale
    stride: cython.longlong = 1 + cython.cast(cython.longlong, min(scale, UNBOUNDED))
    threshold = cython.cast(cython.longlong, min(max(mean, least), most))
    ups: cython.int = 0
    downs: cython.int = 0
    while least < most:
        threshold = least + ((most - least) >> 1) if ups and downs else min(max(threshold, least), most - 1)
        mass: cython.double = cumulative((threshold + 0.5 - mean) * per_scale)
        probability: cython.double = (mass_above - mass + LEAST_MASS) / (mass_above - mass_below + 2 * LEAST_MASS)
        if bits.code(truth > threshold, log_odds(min(max(cython.cast(cython.int, probability * 65536), 0), 65535))):
            least, mass_below, threshold, ups = threshold + 1, mass, threshold + stride, ups + 1
        else:
            most, mass_above, threshold, downs = threshold, mass, threshold - stride, downs + 1
        if 1 < ups + downs < 32:
            stride *= 2
    return least


def cumulative(t: cython.double) -> cython.double:
    """The distribution function of Student's t with six degrees of freedom, which needs only a square root."""
    u: cython.double = t / sqrt(t * t + 6)
    return 0.5 + u * (0.9375 + u * u * (0.1875 * u * u - 0.625))


def density(t: cython.double) -> cython.double:
    v: cython.double = 6 / (t * t + 6)
    return 0.38273277 * v * v * v * sqrt(v)
