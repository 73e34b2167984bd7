# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type"
"""How strongly a cloud's voxels support each cell: the encoder's view of the surface at the cells' resolution."""

import cython
import numpy as np
from cython.cimports.pcacodec.core.morton import spread

from pcacodec.core.sorting import run_starts, sort_keys

REMEMBERED = cython.declare(cython.Py_ssize_t, 16 * 16 * 16)  # cells, by the lowest bits of their keys


def support_of(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rising keys of the cells that have any support, and how much.

    `places` are the voxels' (n, 3) positions in cells, whose centres are the whole numbers. Each voxel shares one unit
    among the eight centres around it, more to the nearer. That smooths the surface, where asking whether a cell holds
    any voxel would keep all of its noise.
    """
    cells, shares = _summed_shares(places)
    keys, rows = sort_keys(cells)
    starts = np.flatnonzero(run_starts(keys))
    return keys[starts], np.add.reduceat(shares[rows], starts)


def _summed_shares(places: cython.double[:, ::1]) -> tuple[np.ndarray, np.ndarray]:
    """Cells' keys and shares. A share is added to its cell's last one if that is recent, which leaves few to sort."""
    all_keys, all_shares = np.empty(8 * len(places) + 1, np.int64), np.empty(8 * len(places) + 1, np.float32)
    all_keys[0] = -1  # where a cell that is not remembered points
    keys: cython.longlong[::1] = all_keys
    shares: cython.float[::1] = all_shares
    last_rows: cython.Py_ssize_t[::1] = np.zeros(REMEMBERED, np.intp)
    # For the lower and the upper corner, and then by axis. They are square, since Cython's pure mode swaps two sizes.
    nearness = cython.declare(cython.float[3][3])
    key_parts = cython.declare(cython.longlong[3][3])
    corner: cython.int
    axis: cython.int
    count: cython.Py_ssize_t = 1
    with cython.nogil:
        for i in range(places.shape[0]):
            for axis in range(3):
                lower = cython.cast(cython.int, places[i, axis])
                key_parts[0][axis], key_parts[1][axis] = spread(lower) << axis, spread(lower + 1) << axis
                nearness[1][axis] = places[i, axis] - lower
                nearness[0][axis] = 1 - nearness[1][axis]
            for corner in range(8):
                key = key_parts[corner & 1][0] | key_parts[corner >> 1 & 1][1] | key_parts[corner >> 2][2]
                slot = key & REMEMBERED - 1
                if keys[last_rows[slot]] != key:
                    last_rows[slot], keys[count], shares[count] = count, key, 0
                    count += 1
                shares[last_rows[slot]] += (
                    nearness[corner & 1][0] * nearness[corner >> 1 & 1][1] * nearness[corner >> 2][2]
                )
    return all_keys[1:count], all_shares[1:count]
