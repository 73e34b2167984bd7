# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""The reference of a predicted frame: the colours of the frame before, moved onto this frame's points.

It goes through the same tree as the colours that are coded, so each node has a mean and a split in it too.
reference.pxd lists what the network sees of them.
"""

import cython
import numpy as np
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.pcacodec.colour.multiscale.inputs import (
    CLOSENESS,
    NEIGHBOUR_INPUTS,
    NODE_INPUTS,
    OFFSET_ALONG_SPLIT,
    SPAN_LENGTH,
    Prediction,
    ReferenceTaps,
    rough_log2,
)
from cython.cimports.pcacodec.colour.multiscale.tree import NO_STAGE, ColourTree
from cython.cimports.pcacodec.core.network import ONE, Layer, all_to_fixed
from cython.cimports.pcacodec.core.vector import prefetch

from pcacodec.core.tables import aligned_empty

INPUTS = REFERENCE_INPUTS
SUM_ONE = cython.declare(cython.float, 256)  # colours and coverage are summed as integers, in this many parts
PER_ONE = cython.declare(cython.float, 1.0 / ONE)
LEAST_ENERGY = cython.declare(cython.float, 4e-4)  # squared steps
LOG_SCALE = cython.declare(cython.float, 0.17)
LOG_SHIFT = cython.declare(cython.float, 0.7)
LEAST_ACTIVITY = cython.declare(cython.float, 0.002)  # steps
LEAST_SPREAD = cython.declare(cython.float, 0.1)  # of the neighbours along the split


@cython.cclass
class Reference:
    def __init__(self, weighted: cython.float[:, ::1], step_ratio: float) -> None:
        """`weighted` has each point's three channels times their weight, and that weight, which is its coverage."""
        self.step_ratio = step_ratio
        self.sums = np.empty((weighted.shape[0] + 1, 4), np.int64)
        self.sums[0, :] = 0
        with cython.nogil:
            for point in range(weighted.shape[0]):
                scale: cython.float = SUM_ONE / weighted[point, 3]
                for c in range(4):
                    value: cython.float = weighted[point, c] * (scale if c < 3 else SUM_ONE)
                    self.sums[point + 1, c] = self.sums[point, c] + cython.cast(cython.int, value + 0.5)
        memory: cython.uchar[::1] = aligned_empty((weighted.shape[0] + 1) * cython.sizeof(ReferenceNode))
        self.node_memory, self.nodes = memory, cython.cast(cython.pointer(ReferenceNode), cython.address(memory[0]))

    def follow(self, tree: ColourTree) -> None:
        """Measures the nodes of the tree's present level."""
        with cython.nogil:
            for index in range(1, tree.size + 1):
                node, extent = self.nodes + index, tree.extents + index
                start, middle, end = extent.start, extent.middle, extent[1].start
                splits: cython.double = (middle > start) & (middle < end)
                per_lower: cython.double = splits / (max(middle - start, 1) * cython.cast(cython.double, SUM_ONE))
                per_upper: cython.double = splits / (max(end - middle, 1) * cython.cast(cython.double, SUM_ONE))
                per_point: cython.double = 1 / ((end - start) * cython.cast(cython.double, SUM_ONE))
                for c in range(3):
                    lower_sum = self.sums[middle, c] - self.sums[start, c]
                    upper_sum = self.sums[end, c] - self.sums[middle, c]
                    node.mean[c] = (lower_sum + upper_sum) * per_point
                    node.difference[c] = upper_sum * per_upper - lower_sum * per_lower
                node.coverage = (self.sums[end, 3] - self.sums[start, 3]) * per_point

    def fill_in(self, tree: ColourTree) -> np.ndarray:
        """The points' colours if no further level is coded: the reference's, moved to the means of the children."""
        colours: cython.float[:, ::1] = np.empty((tree.points, 3), np.float32)
        means: cython.float[:, ::1] = tree.child_means()
        shift = cython.declare(cython.float[3])
        per_one: cython.float = 1 / SUM_ONE
        child: cython.Py_ssize_t = 0
        with cython.nogil:
            for index in range(1, tree.size + 1):
                extent = tree.extents + index
                for upper in range(2):
                    start = extent.middle if upper else extent.start
                    end = extent[1].start if upper else extent.middle
                    if start == end:
                        continue
                    per_point: cython.double = 1 / ((end - start) * cython.cast(cython.double, SUM_ONE))
                    for c in range(3):
                        shift[c] = means[child, c] - (self.sums[end, c] - self.sums[start, c]) * per_point
                    for point in range(start, end):
                        for c in range(3):
                            colours[point, c] = (self.sums[point + 1, c] - self.sums[point, c]) * per_one + shift[c]
                    child += 1
        return np.asarray(colours)

    def copy_quiet_splits(self, tree: ColourTree, log_variance: cython.float) -> cython.void:
        """Gives the reference's split to the nodes whose errors were expected to be less, and leaves them no stage."""
        for index in range(1, tree.size + 1):
            node, extent = tree.nodes + index, tree.extents + index
            if extent.stage < NO_STAGE and node.log_variance < log_variance * ONE:
                extent.stage += NO_STAGE
                node.is_coded = True
                for c in range(3):
                    node.difference[c] = self.nodes[index].difference[c]

    def describe_split(
        self,
        tree: ColourTree,
        n: cython.int,
        reach: cython.int,
        prediction: cython.pointer(Prediction),
        layer: cython.pointer(Layer),
        taps: cython.pointer(ReferenceTaps),
    ) -> cython.void:
        """Adds to the inputs of the stage's split `n`, after those of inputs.py, and fills the reference's taps."""
        inputs = cython.declare(cython.float[PADDED_INPUTS])
        values = cython.declare(cython.short[PADDED_INPUTS])
        around = cython.declare(Comparison)
        memset(inputs, 0, cython.sizeof(inputs))
        if n + 1 < tree.stage_size:
            prefetch(self.nodes + tree.stage_nodes[n + 1])
            for k in range(tree.stage_neighbours[n + 1].count):
                prefetch(self.nodes + tree.stage_neighbours[n + 1].nodes[k])
        self.compare_neighbours(tree, n, layer, cython.address(around))
        node, old_node = tree.nodes + tree.stage_nodes[n], self.nodes + tree.stage_nodes[n]
        gain: cython.float = prediction.gain
        per_neighbour: cython.float = gain * gain / max(tree.stage_neighbours[n].count, 1)
        per_coded: cython.float = gain * gain / max(around.coded, 1)
        for c in range(3):
            taps.coefficient[c] = old_node.difference[c] * gain
            inputs[MEAN_MISMATCH + c] = around.mean_mismatch[c] * per_neighbour
            inputs[DIFFERENCE_MISMATCH + c] = around.difference_mismatch[c] * per_coded
            inputs[SPLIT_ENERGY + c] = square(taps.coefficient[c])
            inputs[TAP_ENERGY + c] = (around.mean_energy[c] + around.difference_energy[c]) * per_neighbour
            taps.activity[c] = sqrtf(inputs[TAP_ENERGY + c]) + LEAST_ACTIVITY
        first_row = NEIGHBOUR_INPUTS * reach
        to_coefficient: cython.float = layer.values[first_row + SPAN_LENGTH] * PER_ONE * gain / around.spread
        slope: cython.float = around.slope * to_coefficient
        old_slope: cython.float = around.old_slope * to_coefficient
        inputs[SPLIT_DETAIL] = square(taps.coefficient[0] - old_slope)
        inputs[SLOPE_MISMATCH] = square(slope - old_slope)
        inputs[OWN_MISMATCH] = square((node.mean[0] - old_node.mean[0]) * gain)
        for k in range(REFERENCE_LOGARITHMS):
            inputs[k] = rough_log2(inputs[k] + LEAST_ENERGY) * LOG_SCALE + LOG_SHIFT
        inputs[MEAN_AGREEMENT] = agreement(around.mean_products, around.mean_energy[0], per_neighbour)
        inputs[DIFFERENCE_AGREEMENT] = agreement(around.difference_products, around.difference_energy[0], per_coded)
        inputs[SLOPE_AGREEMENT] = agreement(slope * taps.coefficient[0], square(taps.coefficient[0]), 1)
        inputs[COVERAGE] = old_node.coverage + old_node.coverage - 1
        inputs[STEP_RATIO] = rough_log2(self.step_ratio)

        first_row += NODE_INPUTS
        rows = layer.rows + layer.active
        for k in range(REFERENCE_INPUTS):
            rows[k] = first_row + k
        layer.active += REFERENCE_INPUTS
        self.list_taps(tree, n, reach, gain, taps)
        all_to_fixed(inputs, values, PADDED_INPUTS)
        memcpy(layer.values + first_row, values, REFERENCE_INPUTS * cython.sizeof(cython.short))

    def compare_neighbours(
        self, tree: ColourTree, n: cython.int, layer: cython.pointer(Layer), around: cython.pointer(Comparison)
    ) -> cython.void:
        """It reads where each neighbour lies from the inputs that the layer has already."""
        node, old_node = tree.nodes + tree.stage_nodes[n], self.nodes + tree.stage_nodes[n]
        neighbours = tree.stage_neighbours + n
        mean = cython.declare(cython.float[3])
        old_mean = cython.declare(cython.float[3])
        sums = cython.declare(Comparison)  # a local copy stays in registers
        memset(cython.address(sums), 0, cython.sizeof(Comparison))
        sums.spread = LEAST_SPREAD
        for k in range(neighbours.count):
            other, old = tree.nodes + neighbours.nodes[k], self.nodes + neighbours.nodes[k]
            is_coded: cython.float = other.is_coded
            for c in range(3):
                mean[c], old_mean[c] = other.mean[c] - node.mean[c], old.mean[c] - old_node.mean[c]
                old_difference: cython.float = old.difference[c] * is_coded
                sums.mean_mismatch[c] += square(mean[c] - old_mean[c])
                sums.difference_mismatch[c] += square(other.difference[c] - old_difference)
                sums.mean_energy[c] += square(old_mean[c])
                sums.difference_energy[c] += square(old_difference)
            sums.coded += other.is_coded
            sums.mean_products += mean[0] * old_mean[0]
            sums.difference_products += other.difference[0] * old.difference[0]
            values = layer.values + NEIGHBOUR_INPUTS * neighbours.ranks[k]
            along: cython.float = values[OFFSET_ALONG_SPLIT] * PER_ONE
            lever: cython.float = along * (values[CLOSENESS] * PER_ONE)
            sums.slope += mean[0] * lever
            sums.old_slope += old_mean[0] * lever
            sums.spread += along * lever
        around[0] = sums

    def list_taps(
        self,
        tree: ColourTree,
        n: cython.int,
        reach: cython.int,
        gain: cython.float,
        taps: cython.pointer(ReferenceTaps),
    ) -> cython.void:
        """The reference has all its splits, but a filter weighs only those that are coded."""
        scale = cython.declare(cython.float[3])
        node, neighbours = self.nodes + tree.stage_nodes[n], tree.stage_neighbours + n
        memset(taps.values, 0, cython.sizeof(taps.values))
        for c in range(3):
            scale[c] = gain * ONE / taps.activity[c]
        for k in range(neighbours.count):
            other, rank = self.nodes + neighbours.nodes[k], neighbours.ranks[k]
            is_coded: cython.float = tree.nodes[neighbours.nodes[k]].is_coded
            for c in range(3):
                taps.values[c][rank] = cython.cast(cython.int, (other.mean[c] - node.mean[c]) * scale[c])
                taps.values[c][reach + rank] = cython.cast(cython.int, other.difference[c] * is_coded * scale[c])


def agreement(products: cython.float, energy: cython.float, scale: cython.float) -> cython.float:
    """The regression of the present frame on the reference, less one, within -1 and 1. It is zero if both are flat."""
    return min(max((products * scale - energy * scale) / (energy * scale + LEAST_ENERGY), -1), 1)


def square(x: cython.float) -> cython.float:
    return x * x
