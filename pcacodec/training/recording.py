# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
"""The models as training runs them: where a coder would learn from a sample, these record it.

They know the true colours too, and so can train the outputs that a decoder cannot learn.
"""

from collections.abc import Mapping

import cython
import numpy as np
from cython.cimports.pcacodec.colour.multiscale.lossless import LosslessCoder
from cython.cimports.pcacodec.colour.multiscale.lossy import (
    LEVEL_OF_ONE,
    LOG_VARIANCE,
    VARIANCE_CARRY,
    Split,
    base_importance,
    carried_size,
    head,
    level_of,
    nonzero_probability,
)
from cython.cimports.pcacodec.colour.multiscale.post_filter import TAP_COUNT, PostFilter
from cython.cimports.pcacodec.colour.multiscale.search.quantiser import LossyEncoder
from cython.cimports.pcacodec.colour.multiscale.tree import ColourTree
from cython.cimports.pcacodec.core.network import ONE, all_to_fixed, to_fixed
from cython.cimports.pcacodec.geometry.occupancy.coder import OccupancyCoder
from cython.cimports.pcacodec.training.replay import make_recorder

LEAST_VARIANCE = cython.declare(cython.double, 0.002)  # in squared steps. No expected variance is pushed below this.


@cython.cclass
class RecordingOccupancy(OccupancyCoder):
    def __init__(self, tensors: Mapping) -> None:
        OccupancyCoder.__init__(self, tensors)
        self.recorder = make_recorder(self, cython.address(self.sample), cython.sizeof(self.sample))

    def adapt(self, error: cython.int, neighbours: cython.int) -> cython.void:
        stands_for: cython.float = self.pick_node(error, 1)
        if stands_for:
            self.recorder.record(self, stands_for / self.sample.weight)  # the gradient has the sample's weight in it


@cython.cclass
class RecordingLossless(LosslessCoder):
    def __init__(self, tensors: Mapping) -> None:
        LosslessCoder.__init__(self, tensors)
        self.recorder = make_recorder(self, cython.address(self.sample), cython.sizeof(self.sample))

    def adapt(self) -> cython.void:
        self.recorder.record(self, 1)


@cython.cclass
class RecordingLossy(LossyEncoder):
    """Its samples' targets are the true coefficients."""

    def __init__(self, tensors: Mapping) -> None:
        LossyEncoder.__init__(self, tensors)
        self.copy_below = -np.inf  # a network cannot learn the splits that it never sees
        self.recorder = make_recorder(self, cython.address(self.sample), cython.sizeof(self.sample))

    def wants_next_level(self) -> bool:
        """Likewise, it codes all the levels."""
        return True

    def adapt(self, tree: ColourTree, n: cython.int) -> cython.void:
        split = self.splits + n
        importance: cython.float = base_importance(split)
        for c in range(3):
            error: cython.float = split.target[c] - split.predicted[c]
            importance += nonzero_probability(split, c)
            importance += 2 * (error * error) + 0.003  # a large error matters even if its index is zero
        stands_for: cython.float = self.pick(importance)
        if stands_for:
            self.take_sample(tree, n, stands_for)
            self.recorder.record(self, stands_for / self.sample.weight)  # the gradient has the sample's weight in it

    def differentiate(self) -> cython.void:
        LossyEncoder.differentiate(self)
        for c in range(3):
            self.differentiate_variance(cython.address(self.repredicted), c)
            self.differentiate_level(cython.address(self.repredicted), c)

    def differentiate_variance(self, split: cython.pointer(Split), c: cython.int) -> cython.void:
        """The loss is that of `prediction_gradient`, with the term that normalises its density."""
        error: cython.float = split.target[c] - split.predicted[c]
        of_log_scale: cython.double = self.sample.weight * (self.prediction_gradient(split, c) * error - 1)
        gradient: cython.float = of_log_scale * 0.7 * split.variance[c] / self.error_variance(split, c)  # 0.7 is ln 2
        if split.variance[c] < LEAST_VARIANCE:
            gradient = max(gradient, 0)
        self.gradient[head(c, LOG_VARIANCE)] = to_fixed(gradient)
        for earlier in range(c):
            self.gradient[VARIANCE_CARRY + earlier + c - 1] = to_fixed(gradient * carried_size(split, earlier))

    def differentiate_level(self, split: cython.pointer(Split), c: cython.int) -> cython.void:
        """The loss is the squared error that is left, over lambda, where the index is 1 or -1."""
        index, quantiser = split.index[c], split.quantiser[c]
        if index == 1 or index == -1:
            error: cython.float = split.target[c] - self.sample.split.predicted[c]  # as it was coded
            shortfall: cython.float = error * index - level_of(split, c, quantiser, 1)
            self.gradient[head(c, LEVEL_OF_ONE + quantiser)] = to_fixed(shortfall / self.rd_lambda * 0.25)


@cython.cclass
class RecordingPostFilter(PostFilter):
    def __init__(self, tensors: Mapping) -> None:
        PostFilter.__init__(self, tensors)
        self.recorder = make_recorder(self, cython.address(self.sample), cython.sizeof(self.sample))

    def record_tile(self, tree: ColourTree, step: float, truth: np.ndarray) -> None:
        self.truth = truth
        self.moves(tree, tree.child_means(), step)

    def filter_point(self, point: cython.Py_ssize_t) -> cython.void:
        self.sample.taps = self.taps
        for c in range(3):
            self.sample.error[c] = (self.truth[point, c] - self.colours[point, c]) / self.step
        self.recorder.record(self, 1)

    def differentiate(self) -> cython.void:
        """The loss is 32 times the squared error that is left, in steps."""
        per_tap = cython.declare(cython.float[3])
        filters = cython.declare(cython.float[TAP_COUNT])
        taps = cython.address(self.sample.taps)
        for c in range(3):
            per_tap[c] = (self.sample.error[c] - self.move_in_steps(taps, c)) * taps.activity[c] * 4 / ONE
        for k in range(TAP_COUNT):
            filters[k] = per_tap[0] * taps.values[0][k]
        all_to_fixed(filters, self.gradient, TAP_COUNT)
        for k in range(TAP_COUNT):
            filters[k] = per_tap[1] * taps.values[1][k] + per_tap[2] * taps.values[2][k]
        all_to_fixed(filters, self.gradient + TAP_COUNT, TAP_COUNT)
