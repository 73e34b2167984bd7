# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type"
"""How strongly a cloud's voxels support each cell: the encoder's view of the surface at the cells' resolution."""

import cython
import numpy as np

from pcacodec.core.morton import to_keys
from pcacodec.core.neighbours import CORNERS
from pcacodec.core.sorting import run_starts, sort_keys


def support_of(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rising keys of the cells that have any support, and how much.

    `places` are the voxels' (n, 3) positions in cells, whose centres are the whole numbers. Each voxel shares one unit
    among the eight centres around it, more to the nearer. That smooths the surface, where asking whether a cell holds
    any voxel would keep all of its noise.
    """
    blocks, shares = _corner_shares(places)
    keys, rows = sort_keys(np.concatenate([to_keys(blocks + corner.astype(np.int32)) for corner in CORNERS]))
    starts = np.flatnonzero(run_starts(keys))
    return keys[starts], np.add.reduceat(shares.T.ravel()[rows], starts)


def _corner_shares(places: cython.double[:, ::1]) -> tuple[np.ndarray, np.ndarray]:
    """For each run of voxels in one block: the block's lowest corner, and the summed shares of its eight corners."""
    all_blocks, all_shares = np.empty((len(places) + 1, 3), np.int32), np.zeros((len(places) + 1, 8), np.float32)
    blocks: cython.int[:, ::1] = all_blocks
    shares: cython.float[:, ::1] = all_shares
    nearness = cython.declare(cython.float[3][2])  # by axis, to the lower and the upper corner
    corner: cython.int
    axis: cython.int
    run: cython.Py_ssize_t = -1
    with cython.nogil:
        for i in range(places.shape[0]):
            is_new: cython.int = run < 0
            for axis in range(3):
                blocks[run + 1, axis] = cython.cast(cython.int, places[i, axis])
                is_new |= blocks[run + 1, axis] != blocks[max(run, 0), axis]
                nearness[axis][1] = places[i, axis] - blocks[run + 1, axis]
                nearness[axis][0] = 1 - nearness[axis][1]
            run += is_new
            for corner in range(8):
                shares[run, corner] += nearness[0][corner & 1] * nearness[1][corner >> 1 & 1] * nearness[2][corner >> 2]
    return all_blocks[: run + 1], all_shares[: run + 1]
