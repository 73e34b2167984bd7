"""Ranks the voxels of the blocks around some cells. Those that rank high enough are the filled surface.

Arrays here are by a block's site and then by block, as lines.py has them.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from pcacodec.core.weights import read_settings
from pcacodec.geometry.filling.blocks import Blocks
from pcacodec.geometry.filling.layers import Layers
from pcacodec.geometry.filling.lines import Lines
from pcacodec.geometry.filling.scorer import Scorer, network_name
from pcacodec.stream.limits import CELL_STEPS
from pcacodec.system.workers import in_background

LEAST_SCORE = -128  # also that of a block which is not filled
HOPELESS = -80  # a block with no score above this is left out, which spares a third of the work
SMOOTHING_BITS = 2
SMOOTHING_GAIN = 1 << SMOOTHING_BITS  # along each axis: a voxel counts twice, and its two neighbours once
RANK_A_SCORE = SMOOTHING_GAIN**3
LEAST_RANK = LEAST_SCORE * RANK_A_SCORE
MOST_SETTING = 2**13  # so that ranks stay within an int16
RANKS = range(-(2**15), 2**15)
RANK_SAMPLE = 2**18  # ranks, which is enough to place a threshold
# By the network's side, the value above which a peak is always kept: a chance of 15 to 10%. A flat floor has nothing
# but peaks, all nearly alike, so a threshold that was a little high would leave holes in it.
SURE_PEAKS = {2: -1792, 3: -1792, 4: -1792, 5: -1920, 6: -2048, 7: -2176, 8: -2304}
SURE_RANK = RANKS[-1]


class Ranking:
    def __init__(
        self, tensors: Mapping[str, np.ndarray], blocks: Blocks, axes: Sequence[Layers], spare_thread: bool
    ) -> None:
        self._side, zoom = axes[0].side, axes[0].zoom
        scored_side = self._side // zoom
        blocks, scores = _score(tensors, blocks, scored_side, spare_thread)
        self._starts = blocks.corners() * self._side
        neighbours = [np.stack([blocks.neighbours(axis, step) for step in (-1, 1)]) for axis in range(3)]
        lines = [Lines(axis, self._side, neighbours[axis]) for axis in range(3)]
        leans = [_leans(layers, starts) for layers, starts in zip(axes, self._starts, strict=True)]

        # Each block is scored by itself. Smoothing joins them up, and leans a layer towards its voxel's centre.
        ranks = scores
        for axis in range(3):
            own_leans = leans[axis] if zoom == 1 else np.zeros_like(leans[axis])
            absent = LEAST_SCORE * SMOOTHING_GAIN**axis
            ranks = Lines(axis, scored_side, neighbours[axis]).smooth(ranks, absent, own_leans, 0)
        if zoom > 1:  # to repeat each layer and smooth again is to interpolate
            ranks = ranks[_scored_sites(self._side, zoom)]
            for axis in range(3):
                ranks = lines[axis].smooth(ranks, LEAST_RANK, leans[axis], SMOOTHING_BITS)

        # Where the network is unsure how high the surface lies, all scores are low, and one threshold would leave a
        # hole. But a line through the surface has a peak somewhere, so peaks gain.
        settings = read_settings(tensors, network_name(scored_side), 2)[:2]
        gain, least_bend = np.clip(settings, 0, MOST_SETTING).astype(int).tolist()
        peaks = np.zeros(ranks.shape, np.uint8)
        for axis in range(3):
            lines[axis].mark_peaks(ranks, LEAST_RANK, least_bend // zoom, peaks)
        sites = np.flatnonzero(peaks.view(bool))
        values = ranks.take(sites)
        ranks.put(sites, np.where(values > SURE_PEAKS[scored_side], SURE_RANK, values + gain))
        self._ranks = ranks

    def threshold_for(self, count: float) -> int:
        """The rank that about this many voxels are above, or else all the sure peaks."""
        if count >= self._ranks.size:
            return HOPELESS * RANK_A_SCORE
        sample = np.sort(self._ranks[:, :: max(self._ranks.size // RANK_SAMPLE, 1)], axis=None)
        by_count = int(sample[-1 - int(len(sample) * count / self._ranks.size)])
        return max(min(by_count, SURE_RANK - 1), HOPELESS * RANK_A_SCORE)

    def layers_above(self, threshold: int) -> list[np.ndarray]:
        """The layers along x, y and z of the voxels whose rank is above the threshold."""
        rows = np.flatnonzero(self._ranks > threshold)
        voxel_starts = np.arange(len(self._ranks)) * self._ranks.shape[1]
        counts = np.diff(np.searchsorted(rows, voxel_starts), append=len(rows))
        rows -= np.repeat(voxel_starts, counts)
        within = np.indices((self._side,) * 3, np.int32).reshape(3, -1)[::-1]
        return [self._starts[axis].take(rows) + np.repeat(within[axis], counts) for axis in range(3)]


def _score(
    tensors: Mapping[str, np.ndarray], blocks: Blocks, side: int, spare_thread: bool
) -> tuple[Blocks, np.ndarray]:
    """The blocks that are not hopeless, and their scores."""
    first, second = np.array_split(blocks.numbers, 2)
    second_half = in_background(partial(Scorer(tensors, side).score, blocks.bundles, second, HOPELESS), spare_thread)
    numbers, halves = zip(Scorer(tensors, side).score(blocks.bundles, first, HOPELESS), second_half(), strict=True)
    scores = np.concatenate(halves, axis=1, dtype=np.int16)
    return blocks._replace(numbers=np.concatenate(numbers)), np.ascontiguousarray(scores)


def _leans(layers: Layers, starts: np.ndarray) -> np.ndarray:
    """By layer and block."""
    if layers.width == layers.side * CELL_STEPS:
        return np.zeros((layers.side, len(starts)), np.int16)
    return layers.leans(starts + np.arange(layers.side)[:, None])


def _scored_sites(side: int, zoom: int) -> np.ndarray:
    """For each site of a block, the one that the network scores for it."""
    return np.ravel_multi_index(np.indices((side,) * 3) // zoom, (side // zoom,) * 3).ravel()
