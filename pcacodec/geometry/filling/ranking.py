"""Ranks the voxels of the blocks around some cells. Those that rank high enough are the filled surface."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from pcacodec.core.weights import read_settings
from pcacodec.geometry.filling.blocks import Blocks
from pcacodec.geometry.filling.scorer import Scorer, network_name
from pcacodec.system.workers import in_background

LEAST_SCORE = -128  # also that of a block which is not filled
RANK_STEPS = 16  # a rank is this many times a score, less some 16ths of the best score around
RANKS = range(-(2**12), 2**12)  # wide enough for all
RANK_SAMPLE = 2**18  # ranks, which is enough to place a threshold


class Ranking:
    def __init__(self, tensors: Mapping[str, np.ndarray], blocks: Blocks, side: int, spare_thread: bool) -> None:
        """`side` is that of a block, in voxels."""
        self._blocks, self._side = blocks, side
        first, second = np.array_split(blocks.numbers, 2)
        second_scores = in_background(partial(_score, tensors, blocks, side, second), spare_thread)
        scores = np.concatenate([_score(tensors, blocks, side, first), second_scores()], axis=1)
        # Where the network is unsure how high the surface lies, all scores are low, and one threshold for the tile
        # would leave a hole. So a voxel also gains by being the best around.
        sharpness = int(np.clip(read_settings(tensors, network_name(side), 1)[0], 0, RANK_STEPS))
        self._ranks = np.multiply(scores, RANK_STEPS, dtype=np.int16)
        if sharpness:
            best = _best_around(scores.reshape(side, side, side, -1), blocks).reshape(scores.shape)
            self._ranks -= np.multiply(best, sharpness, dtype=np.int16)

    def threshold_for(self, count: float) -> int:
        """The rank that about this many voxels are above."""
        stride = max(self._ranks.size // RANK_SAMPLE, 1)
        sample = np.sort(self._ranks[:, ::stride], axis=None)
        return int(sample[max(round(len(sample) * (1 - count / self._ranks.size)) - 1, 0)])

    def voxels_above(self, threshold: int) -> list[np.ndarray]:
        """The x, y and z of the voxels whose rank is above the threshold. Block b starts at voxel b * side."""
        is_above = self._ranks > threshold
        counts = [np.count_nonzero(row) for row in is_above]
        blocks = np.flatnonzero(is_above) - np.repeat(np.arange(len(counts)) * is_above.shape[1], counts)
        within = np.indices((self._side,) * 3, np.int32).reshape(3, -1)[::-1]
        starts = self._blocks.corners() * self._side
        return [starts[axis][blocks] + np.repeat(within[axis], counts) for axis in range(3)]


def _score(tensors: Mapping[str, np.ndarray], blocks: Blocks, side: int, numbers: np.ndarray) -> np.ndarray:
    return Scorer(tensors, side).score(blocks.patches, numbers)


def _best_around(scores: np.ndarray, blocks: Blocks) -> np.ndarray:
    """The highest score among the 3 x 3 x 3 voxels around each. Scores are by z, y, x and block."""
    for axis in range(3):
        layers = np.moveaxis(scores, 2 - axis, 0)
        scores = scores.copy()
        best = np.moveaxis(scores, 2 - axis, 0)
        np.maximum(best[1:], layers[:-1], out=best[1:])
        np.maximum(best[:-1], layers[1:], out=best[:-1])
        for own_face, step, their_face in (0, -1, -1), (-1, 1, 0):
            faces = np.pad(layers[their_face], [(0, 0), (0, 0), (0, 1)], constant_values=LEAST_SCORE)
            np.maximum(best[own_face], faces.take(blocks.neighbours(axis, step), axis=2), out=best[own_face])
    return scores
