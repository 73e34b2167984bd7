# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""The post-filter: moves each decoded point towards a mix of its neighbours, which a network chooses.

post_filter.pxd lists the network's inputs and outputs. It does not learn while it runs.
"""

from collections.abc import Mapping

import cython
import numpy as np
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.string import memset
from cython.cimports.pcacodec.colour.multiscale.inputs import rough_log2
from cython.cimports.pcacodec.colour.multiscale.tree import MAX_NEIGHBOURS, RESIDUAL_ONE, ColourTree, Neighbours, Node
from cython.cimports.pcacodec.core.network import ONE, Network, all_to_fixed, dot_product

from pcacodec.core.weights import read_settings

INPUTS, OUTPUTS = INPUT_COUNT, OUTPUT_COUNT


def has_post_filter(tensors: Mapping) -> bool:
    return "smoothing.0" in tensors


@cython.cclass
class PostFilter(Network):
    def __init__(self, tensors: Mapping) -> None:
        Network.__init__(self, tensors, "smoothing", INPUTS, OUTPUTS)
        self.reach = int(np.clip(read_settings(tensors, "smoothing", 1)[0], 0, MAX_NEIGHBOURS))

    def moves(self, tree: ColourTree, decoded: np.ndarray, step: float) -> np.ndarray:
        """How to move each point's `decoded` colour. The tree must be at its last level, and is used up."""
        moves = np.zeros((len(decoded), 3), np.float32)
        self.colours, self.point_moves, self.step = decoded, moves, step
        neighbours = cython.declare(Neighbours)
        with cython.nogil:
            upper_place = tree.upper_place()
            tree.number_children()  # each child is a point, so node k is now point k - 1
            for index in range(1, tree.size + 1):
                extent = tree.extents + index
                for point in range(extent.start, extent[1].start):
                    place: cython.int = extent.place | upper_place * (point >= extent.middle)
                    tree.find_neighbours(extent.cube, place, self.reach, cython.address(neighbours))
                    if neighbours.count:
                        self.describe_point(point, cython.address(neighbours), tree.nodes + index, tree.keys[point])
                        self.filter_point(point)
        return moves

    def describe_point(
        self,
        point: cython.Py_ssize_t,
        neighbours: cython.pointer(Neighbours),
        parent: cython.pointer(Node),
        key: cython.longlong,
    ) -> cython.void:
        """Fills the taps and the network's inputs."""
        energy = cython.declare(cython.float[3], [0, 0, 0])
        tap_scale = cython.declare(cython.float[3])
        inputs = cython.declare(cython.float[PLACE_IN_CUBE])
        rows, values, taps = self.first.rows, self.first.values, cython.address(self.taps)
        own = cython.address(self.colours[point, 0])
        count = neighbours.count
        for k in range(count):
            other = cython.address(self.colours[neighbours.nodes[k] - 1, 0])
            for c in range(3):
                energy[c] += (other[c] - own[c]) * (other[c] - own[c])
        for c in range(3):
            taps.activity[c] = sqrtf(energy[c] / count) / self.step + 0.002
            tap_scale[c] = ONE / (taps.activity[c] * self.step)
            memset(taps.values[c], 0, cython.sizeof(taps.values[c]))
        for k in range(count):
            other, rank = cython.address(self.colours[neighbours.nodes[k] - 1, 0]), neighbours.ranks[k]
            for c in range(3):
                taps.values[c][rank] = cython.cast(cython.int, (other[c] - own[c]) * tap_scale[c])
            row = NEIGHBOURS + 2 * rank
            rows[2 * k], values[row] = row, ONE
            rows[2 * k + 1], values[row + 1] = row + 1, taps.values[0][rank]
        active = 2 * count

        for c in range(3):
            residual: cython.double = cython.cast(cython.double, parent.recent_residual[c]) / RESIDUAL_ONE
            inputs[ACTIVITY + c] = rough_log2(taps.activity[c]) * 0.35 + 1.3
            inputs[RECENT_RESIDUAL + c] = rough_log2(residual + 0.01) * 0.25 + 1
        inputs[LOG_VARIANCE] = cython.cast(cython.double, parent.log_variance) / ONE
        inputs[STEP] = rough_log2(self.step) * 0.3 - 1.5
        inputs[PARENT_SPLITS] = parent.is_coded
        inputs[LUMA] = own[0] / 64 - 2
        all_to_fixed(inputs + ACTIVITY, values + ACTIVITY, PLACE_IN_CUBE - ACTIVITY)
        for k in range(PLACE_IN_CUBE - ACTIVITY):
            rows[active + k] = ACTIVITY + k
        active += PLACE_IN_CUBE - ACTIVITY

        rows[active], rows[active + 1] = PLACE_IN_CUBE + (key & 7), PLACE_OF_CUBE + (key >> 3 & 7)
        values[rows[active]] = values[rows[active + 1]] = ONE
        self.first.active = active + 2

    def filter_point(self, point: cython.Py_ssize_t) -> cython.void:
        self.forward()
        for c in range(3):
            self.point_moves[point, c] = self.move_in_steps(cython.address(self.taps), c) * self.step

    def move_in_steps(self, taps: cython.pointer(PointTaps), c: cython.int) -> cython.float:
        weights = self.outputs + (TAP_COUNT if c > 0 else 0)
        return dot_product(weights, taps.values[c], TAP_COUNT) * (taps.activity[c] / (ONE * FILTER_ONE))
