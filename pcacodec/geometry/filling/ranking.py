"""Ranks the voxels of the blocks around some cells. Those that rank high enough are the filled surface.

Arrays here are by z, y and x within a block, and then by block, so that numpy works along long rows.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from pcacodec.core.weights import read_settings
from pcacodec.geometry.filling.blocks import Blocks
from pcacodec.geometry.filling.layers import LEAN_BITS, Layers
from pcacodec.geometry.filling.scorer import Scorer, network_name
from pcacodec.system.workers import in_background

LEAST_SCORE = -128  # also that of a block which is not filled
HOPELESS = -80  # a block with no score above this is left out, which spares a third of the work
SMOOTHING_GAIN = 4  # along each axis: a voxel counts twice, and its two neighbours once
RANK_A_SCORE = SMOOTHING_GAIN**3
MOST_SETTING = 2**13  # so that ranks stay within an int16
RANKS = range(-(2**15), 2**15)
RANK_SAMPLE = 2**18  # ranks, which is enough to place a threshold
# By side, the value above which the encoder keeps every peak: a chance of 15 or 10%. A flat floor has nothing but
# peaks, all nearly alike, so a count that was a little short would leave holes in it.
SIDES, SURE_PEAKS = (4, 8), (-1792, -2304)


class Ranking:
    def __init__(
        self, tensors: Mapping[str, np.ndarray], blocks: Blocks, axes: Sequence[Layers], spare_thread: bool
    ) -> None:
        side = axes[0].side
        first, second = np.array_split(blocks.numbers, 2)
        second_half = in_background(
            partial(Scorer(tensors, side).score, blocks.bundles, second, HOPELESS), spare_thread
        )
        numbers, halves = zip(Scorer(tensors, side).score(blocks.bundles, first, HOPELESS), second_half(), strict=True)
        self._blocks, self._side = blocks._replace(numbers=np.concatenate(numbers)), side
        count, self._starts = len(self._blocks.numbers), self._blocks.corners() * side
        self._neighbours = [[self._blocks.neighbours(axis, step) for step in (-1, 1)] for axis in range(3)]

        # Each block is scored by itself. Smoothing joins them up.
        ranks = self._smoothed(np.concatenate(halves, axis=1, dtype=np.int16).reshape(side, side, side, count), axes)
        # Where the network is unsure how high the surface lies, all scores are low, and one threshold would leave a
        # hole. But a line through the surface has a peak somewhere, so peaks gain.
        settings = read_settings(tensors, network_name(side), 2)[:2]
        self._gain, least_bend = np.clip(settings, 0, MOST_SETTING).astype(int).tolist()
        ranks += np.multiply(self._peaks(ranks, least_bend), self._gain, dtype=np.int16)
        self._ranks = ranks.reshape(side**3, count)

    def threshold_for(self, count: float) -> int:
        """The rank that about this many voxels are above, or a lower one if that would leave holes."""
        if count >= self._ranks.size:
            return HOPELESS * RANK_A_SCORE
        sample = np.sort(self._ranks[:, :: max(self._ranks.size // RANK_SAMPLE, 1)], axis=None)
        by_count = int(sample[-1 - int(len(sample) * count / self._ranks.size)])
        sure = int(np.interp(self._side, SIDES, SURE_PEAKS)) + self._gain
        return max(min(by_count, sure), HOPELESS * RANK_A_SCORE)

    def layers_above(self, threshold: int) -> list[np.ndarray]:
        """The layers along x, y and z of the voxels whose rank is above the threshold."""
        rows = np.flatnonzero(self._ranks > threshold)
        voxel_starts = np.arange(len(self._ranks)) * self._ranks.shape[1]
        counts = np.diff(np.searchsorted(rows, voxel_starts), append=len(rows))
        rows -= np.repeat(voxel_starts, counts)
        within = np.indices((self._side,) * 3, np.int32).reshape(3, -1)[::-1]
        return [self._starts[axis].take(rows) + np.repeat(within[axis], counts) for axis in range(3)]

    def _smoothed(self, scores: np.ndarray, axes: Sequence[Layers]) -> np.ndarray:
        """A layer that is off its voxel's centre leans that way, and so gets the value there."""
        spare = np.empty_like(scores)
        for axis in range(3):
            layers, sums = _layers(scores, axis), _layers(spare, axis)
            below, above = self._beyond(layers, axis, LEAST_SCORE * SMOOTHING_GAIN**axis)
            for k, layer in enumerate(layers):
                before, after = layers[k - 1] if k else below, layers[k + 1] if k + 1 < len(layers) else above
                np.add(before, after, out=sums[k])
                sums[k] += layer
                sums[k] += layer
                if not axes[axis].are_voxels:
                    sums[k] += (after - before) * axes[axis].leans(self._starts[axis] + k) >> LEAN_BITS
            scores, spare = spare, scores
        return scores

    def _peaks(self, ranks: np.ndarray, least_bend: int) -> np.ndarray:
        """Whether, along any axis, the ranks rise to a voxel and no further. Mere ripples bend too little."""
        peaks = np.zeros(ranks.shape, bool)
        for axis in range(3):
            layers = _layers(ranks, axis)
            below, above = self._beyond(layers, axis, LEAST_SCORE * RANK_A_SCORE)
            rise = layers[0] - below
            for marks, layer, following in zip(_layers(peaks, axis), layers, [*layers[1:], above], strict=True):
                rose, rise = rise, following - layer
                marks |= (rose > np.maximum(rise + least_bend, 0)) & (rise <= 0)
        return peaks

    def _beyond(self, layers: np.ndarray, axis: int, absent: int) -> list[np.ndarray]:
        """The layer before the first and the one after the last, which belong to the neighbouring blocks."""
        faces = (np.pad(face, [(0, 0), (0, 0), (0, 1)], constant_values=absent) for face in (layers[-1], layers[0]))
        return [face.take(rows, axis=2) for face, rows in zip(faces, self._neighbours[axis], strict=True)]


def _layers(values: np.ndarray, axis: int) -> np.ndarray:
    return np.moveaxis(values, 2 - axis, 0)
