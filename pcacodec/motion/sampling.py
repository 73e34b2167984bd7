# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
"""Averages a frame's colours, over its coarser cells and between its cells."""

import cython
import numpy as np
from cython.cimports.pcacodec.motion.voxels import CELL, FRACTION_BITS, Cursor, VoxelMap


def run_means(colours: cython.float[:, ::1], starts: cython.longlong[::1]) -> np.ndarray:
    """The mean of the (n, 3) colours from each start to the next."""
    means: cython.float[:, ::1] = np.empty((starts.shape[0], 3), np.float32)
    total = cython.declare(cython.float[3])
    with cython.nogil:
        for run in range(starts.shape[0]):
            end = starts[run + 1] if run + 1 < starts.shape[0] else colours.shape[0]
            total[0] = total[1] = total[2] = 0
            for i in range(starts[run], end):
                for c in range(3):
                    total[c] += colours[i, c]
            for c in range(3):
                means[run, c] = total[c] / (end - starts[run])
    return np.asarray(means)


def trilinear_sums(voxels: VoxelMap, table: cython.float[:, ::1], positions: cython.int[:, ::1]) -> np.ndarray:
    """For each position, the weighted sum of the four channels of the cells around it. `table` goes by number."""
    sums: cython.float[:, ::1] = np.empty((positions.shape[0], 4), np.float32)
    cursor = cython.declare(Cursor)
    numbers = cython.declare(cython.int[8])
    shares = cython.declare(cython.float[6])  # by axis, of the lower and the upper cell
    total = cython.declare(cython.float[4])
    per_part: cython.float = 1.0 / CELL
    with cython.nogil:
        voxels.aim(cython.address(cursor), 0, 0, 0)
        for i in range(positions.shape[0]):
            x, y, z = positions[i, 0], positions[i, 1], positions[i, 2]
            voxels.numbers(cython.address(cursor), x >> FRACTION_BITS, y >> FRACTION_BITS, z >> FRACTION_BITS, numbers)
            for axis in range(3):
                parts: cython.int = positions[i, axis] & CELL - 1
                shares[2 * axis], shares[2 * axis + 1] = (CELL - parts) * per_part, parts * per_part
            total[0] = total[1] = total[2] = total[3] = 0
            for place in range(8):
                weight: cython.float = shares[place & 1] * shares[2 + (place >> 1 & 1)] * shares[4 + (place >> 2)]
                channels = cython.address(table[numbers[place], 0])
                for c in range(4):
                    total[c] += weight * channels[c]
            for c in range(4):
                sums[i, c] = total[c]
    return np.asarray(sums)
