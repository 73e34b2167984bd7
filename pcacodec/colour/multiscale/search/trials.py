# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
"""Trial passes: a coarse colour is also what finer splits are predicted from, so it pays to aim it a little off.

A trial pass encodes the tile, and notes how each node should move to improve the predictions that read it. The next
pass aims at colours so moved.
"""

from collections.abc import Mapping

import cython
import numpy as np
from cython.cimports.pcacodec.colour.multiscale.lossy import condition_channel
from cython.cimports.pcacodec.colour.multiscale.predictor import FILTER_ONE
from cython.cimports.pcacodec.colour.multiscale.reference import Reference
from cython.cimports.pcacodec.colour.multiscale.search.quantiser import LossyEncoder
from cython.cimports.pcacodec.colour.multiscale.tree import ColourTree
from cython.cimports.pcacodec.core.bits import Bits

from pcacodec.colour.multiscale.lossy import SETTINGS
from pcacodec.core.weights import read_settings


def colours_to_aim_at(
    tensors: Mapping, keys: np.ndarray, step: float, yuv: np.ndarray, reference: Reference | None
) -> np.ndarray:
    """The colours to encode in place of the true ones. The weights list the share of its move that each trial takes."""
    aim = yuv
    for share in read_settings(tensors, "split", SETTINGS)[SETTINGS:]:
        moves = TrialEncoder(tensors).moves(keys, step, aim, reference)
        aim = aim + share * (yuv + moves - aim).astype(np.float32)
    return aim


@cython.cclass
class TrialEncoder(LossyEncoder):
    def moves(self, keys: np.ndarray, step: float, yuv: np.ndarray, reference: Reference | None) -> np.ndarray:
        """Encodes `yuv`, and returns how far from its true colour each point should be aimed."""
        self.move_steps = np.zeros((len(keys) + 1, 3))
        self.encode(Bits(), keys, step, yuv, reference)
        return np.cumsum(self.move_steps[: len(keys)], axis=0)

    def predict_split(self, tree: ColourTree, n: cython.int) -> cython.void:
        LossyEncoder.predict_split(self, tree, n)
        split = self.splits + n
        step: cython.float = self.step_of(tree, n)
        for c in range(3):
            split.residual[c] = 0
            condition_channel(split, c)
            # Moving a colour by x costs x squared, so the best move is half of the error that it saves per unit.
            nats: cython.float = self.prediction_gradient(split, c)
            self.backpropagate_to_colours(tree, n, c, nats * self.rd_lambda / 2 * step * step * split.prediction.gain)

    def backpropagate_to_colours(
        self, tree: ColourTree, n: cython.int, c: cython.int, gradient: cython.float
    ) -> cython.void:
        """Sends the gradient of a channel's prediction back through its filter, to the points that it was made from."""
        move_steps = cython.address(self.move_steps[0, c])
        neighbours, weights = tree.stage_neighbours + n, self.filter_of(c)
        per_weight: cython.double = gradient / FILTER_ONE
        all_means: cython.double = 0
        for k in range(neighbours.count):
            index, rank = neighbours.nodes[k], neighbours.ranks[k]
            extent = tree.extents + index
            of_mean: cython.double = per_weight * weights[rank]
            move_points(move_steps, extent.start, extent[1].start, of_mean)
            all_means += of_mean
            if tree.nodes[index].is_coded:
                of_difference: cython.double = per_weight * weights[self.reach + rank]
                move_points(move_steps, extent.start, extent.middle, -of_difference)
                move_points(move_steps, extent.middle, extent[1].start, of_difference)
        own = tree.extents + tree.stage_nodes[n]
        move_points(move_steps, own.start, own[1].start, -all_means)  # the taps are relative to the node's own mean


def move_points(
    move_steps: cython.p_double, start: cython.Py_ssize_t, end: cython.Py_ssize_t, total: cython.double
) -> cython.void:
    """Shares a move among the points from `start` to `end`, in one of the three interleaved channels."""
    move_steps[3 * start] += total / (end - start)
    move_steps[3 * end] -= total / (end - start)
