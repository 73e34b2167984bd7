"""A frame at every height of its octree. Each height is worked out when it is first asked for."""

from typing import NamedTuple

import numpy as np

from pcacodec.core.sorting import BITS_A_LEVEL, run_starts
from pcacodec.motion.sampling import run_means, trilinear_sums
from pcacodec.motion.voxels import PARTS, VoxelMap

# A position whose cells weigh less than this also takes colour from the next height, where they weigh less.
ENOUGH_WEIGHT = 1 / 16
WEIGHT_A_HEIGHT = 1 / 16
FURTHER_HEIGHTS = 5
GREY = np.array([128, 128, 128, 1], np.float32)  # what is left where no height has a cell


class Level(NamedTuple):
    keys: np.ndarray  # distinct and rising
    starts: np.ndarray | None  # where each begins among the keys below, unless they are as many


class Pyramid:
    """A frame's occupied cells."""

    def __init__(self, keys: np.ndarray) -> None:
        """`keys` are rising, and may repeat."""
        self.point_keys = keys
        self._levels = {0: _level_of(keys)}
        self._voxels: dict[int, VoxelMap] = {}

    def level(self, height: int) -> Level:
        if height not in self._levels:
            self._levels[height] = _level_of(self.keys(height - 1) >> BITS_A_LEVEL)
        return self._levels[height]

    def keys(self, height: int) -> np.ndarray:
        return self.level(height).keys

    def voxels(self, height: int) -> VoxelMap:
        if height not in self._voxels:
            self._voxels[height] = VoxelMap(self.keys(height))
        return self._voxels[height]


class Colours:
    """The colours of a pyramid's cells. That of a cell is the mean of its children's, or of its points'."""

    def __init__(self, pyramid: Pyramid, point_colours: np.ndarray) -> None:
        """`point_colours` are (n, 3) float32, on a scale of 0 to 255."""
        self.pyramid = pyramid
        self._means = {-1: point_colours}
        self._tables: dict[int, np.ndarray] = {}

    def means(self, height: int) -> np.ndarray:
        if height not in self._means:
            below, starts = self.means(height - 1), self.pyramid.level(height).starts
            self._means[height] = below if starts is None else run_means(below, starts)
        return self._means[height]

    def sums_at(self, positions: np.ndarray, height: int = 0) -> np.ndarray:
        """For positions in parts of a cell of `height`: weighted sums of the colours nearby, and of the weights."""
        sums = self._trilinear_sums(positions, height)
        wanting = np.flatnonzero(sums[:, 3] < ENOUGH_WEIGHT)
        weight = np.float32(1)
        for up in range(1, FURTHER_HEIGHTS + 1):
            if not len(wanting):
                break
            weight *= WEIGHT_A_HEIGHT
            coarse = (positions.take(wanting, 0) + PARTS // 2 >> up) - PARTS // 2  # positions count from cells' centres
            sums[wanting] = more = sums.take(wanting, 0) + weight * self._trilinear_sums(coarse, height + up)
            wanting = wanting[more[:, 3] < ENOUGH_WEIGHT * weight]
        sums[wanting] += ENOUGH_WEIGHT * weight * GREY
        return sums

    def at(self, positions: np.ndarray, height: int = 0) -> np.ndarray:
        sums = self.sums_at(positions, height)
        return sums[:, :3] / sums[:, 3:]

    def _trilinear_sums(self, positions: np.ndarray, height: int) -> np.ndarray:
        voxels = self.pyramid.voxels(height)
        if height not in self._tables:
            self._tables[height] = voxels.by_number(self.pyramid.keys(height), self.means(height))
        return trilinear_sums(voxels, self._tables[height], positions)


def _level_of(keys: np.ndarray) -> Level:
    is_start = run_starts(keys)
    if is_start.all():
        return Level(np.ascontiguousarray(keys), None)
    starts = np.flatnonzero(is_start)
    return Level(keys.take(starts), starts)
