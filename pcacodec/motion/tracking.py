"""Finds the motion between two frames from their geometry alone, from coarse to fine.

A decoder has that geometry too, level by level as it decodes it, so this motion costs no bits. It is precise across a
surface. Along a surface it follows the folds and edges, and is smooth where there are none.
"""

import numpy as np

from pcacodec.core.morton import MAX_DEPTH, to_cells
from pcacodec.core.sorting import BITS_A_LEVEL, coarse_cell_middles, run_starts
from pcacodec.motion.field import Field
from pcacodec.motion.matching import normal_equations, shapes, solve
from pcacodec.motion.pyramid import Pyramid
from pcacodec.motion.voxels import VoxelMap

LEAST_CELLS = 256  # fewer show too little of a shape
CUBE_LEVELS = 3  # a field's cubes lie this far above the cells that are matched,
LOWEST_CUBES = 4  # and at least at this height
LEAST_CELLS_A_CUBE = 16  # fewer are dust, not a surface
STIFFNESS = 1 / 64  # for each sample of a cube
STEPS = 2  # of Gauss-Newton, at each height
FINE_HEIGHTS = 3  # below this there is a sample for each node two levels up, and above it one level up


class Tracker:
    def __init__(self, before: Pyramid) -> None:
        self.before, self.field = before, Field.still()

    def refine(self, keys: np.ndarray, height: int, voxels: VoxelMap | None = None) -> None:
        """Fits the field to the present frame's cells of `height`, if they are a surface. `voxels` is their map."""
        cubes = np.count_nonzero(run_starts(keys >> BITS_A_LEVEL * CUBE_LEVELS))
        if len(keys) < LEAST_CELLS or len(keys) < LEAST_CELLS_A_CUBE * cubes:
            return
        samples = keys[coarse_cell_middles(keys, 2 if height < FINE_HEIGHTS else 1)]
        field = Field(samples, height, max(height + CUBE_LEVELS, LOWEST_CUBES))
        field.add(self.field)
        centroids, across = shapes(voxels or VoxelMap(keys), to_cells(samples))
        nodes, weights = field.corners.take(field.cubes_of(samples, height), 0), field.weights(samples, height)
        links, stiffness, side = field.links(), STIFFNESS * len(samples) / len(field.cubes), 2**height
        target = self.before.voxels(height)
        for _ in range(STEPS if height > 0 else 1):  # the finest level takes most of the time, and adds least
            origins = field.origins(samples, height)
            equations = normal_equations(target, origins, centroids, across, nodes, weights, len(links))
            field.vectors = (solve(equations, links, field.vectors / side, stiffness) * side).astype(np.float32)
        self.field = field


def track(before: Pyramid, now: Pyramid, lowest_height: int = 0) -> Field:
    """The motion of a whole frame."""
    tracker = Tracker(before)
    top = next(height for height in range(MAX_DEPTH + 1) if len(now.keys(height)) < LEAST_CELLS)
    for height in reversed(range(lowest_height, top)):
        tracker.refine(now.keys(height), height, now.voxels(height))
    return tracker.field
