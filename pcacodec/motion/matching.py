# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
"""Compares the shapes of two frames around some sample cells, and solves for the motion that makes them agree.

A shape is summed up by the centroid of the occupied cells under a window. Moving a surface across itself moves the
centroid, and moving it along itself does not. The covariance of the cells says which direction is which.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.pcacodec.motion.voxels import CELL, FRACTION_BITS, Cursor, VoxelMap

# The window along one axis, for the offsets -2 to 2.
_OFFSETS = np.arange(-2, 3)
_WINDOW = np.array([1, 2, 3, 2, 1])
PER_WINDOW_VARIANCE = cython.declare(cython.double, 0.75)
# By the position's fraction, the offset's power, and the cell: a window that lies between cells spreads over six.
_POWERS = _WINDOW * _OFFSETS ** np.arange(3)[:, None]
_FRACTIONS = np.arange(CELL)[:, None, None]
_WEIGHTS = (CELL - _FRACTIONS) * np.pad(_POWERS, [(0, 0), (0, 1)]) + _FRACTIONS * np.pad(_POWERS, [(0, 0), (1, 0)])
WEIGHTS = cython.declare(cython.int[:, :, ::1], _WEIGHTS.astype(np.int32))
# The same, summed over the occupied cells of a row, by its six bits.
_ROWS = np.arange(64) >> np.arange(6)[:, None] & 1
ROW_SUMS = cython.declare(cython.int[:, :, ::1], (_WEIGHTS @ _ROWS).astype(np.int32))

DOUBTFUL_GAP = cython.declare(cython.double, 0.25)  # in squared cells. A sample this far off counts half.
GAP_TO_MOTION = cython.declare(cython.double, 1.5)  # the centroid moves less than the surface
DAMPING = cython.declare(cython.double, 0.01)  # holds a node that nothing else does, in units of the stiffness
SWEEPS = cython.declare(cython.int, 8)
OVER_RELAXATION = cython.declare(cython.double, 1.5)


def shapes(voxels: VoxelMap, cells: cython.int[:, ::1]) -> tuple[np.ndarray, np.ndarray]:
    """The centroid around each of some occupied cells, and a 3 x 3 matrix that keeps what is across the surface."""
    centroids: cython.double[:, ::1] = np.empty((cells.shape[0], 3))
    across: cython.double[:, :, ::1] = np.empty((cells.shape[0], 3, 3))
    cursor = cython.declare(Cursor)
    slices = cython.declare(uint64_t[5])
    first = cython.declare(cython.int[3])  # moments
    second = cython.declare(cython.int[3][3])
    slopes = cython.declare(cython.double[3][3])  # how the centroid follows a motion of the surface
    with cython.nogil:
        voxels.aim(cython.address(cursor), 0, 0, 0)
        for i in range(cells.shape[0]):
            voxels.window(cython.address(cursor), cells[i, 0] - 2, cells[i, 1] - 2, cells[i, 2] - 2, 5, slices)
            mass: cython.int = 0
            for a in range(3):
                first[a] = second[a][0] = second[a][1] = second[a][2] = 0
            for z in range(-2, 3):
                for y in range(-2, 3):
                    row = slices[z + 2] >> 8 * (y + 2) & 31
                    weight: cython.int = (3 - abs(y)) * (3 - abs(z))
                    row_mass: cython.int = weight * ROW_SUMS[0, 0, row]
                    row_first: cython.int = weight * ROW_SUMS[0, 1, row]
                    mass += row_mass
                    first[0] += row_first
                    first[1] += row_mass * y
                    first[2] += row_mass * z
                    second[0][0] += weight * ROW_SUMS[0, 2, row]
                    second[0][1] += row_first * y
                    second[0][2] += row_first * z
                    second[1][1] += row_mass * y * y
                    second[1][2] += row_mass * y * z
                    second[2][2] += row_mass * z * z
            per_mass: cython.double = 1.0 / mass
            for a in range(3):
                centroids[i, a] = first[a] * per_mass
            for a in range(3):
                for b in range(a, 3):
                    covariance: cython.double = second[a][b] * per_mass - centroids[i, a] * centroids[i, b]
                    slopes[a][b] = slopes[b][a] = (a == b) - covariance * PER_WINDOW_VARIANCE
            # Squaring all but removes the small slopes along the surface, which are only the steps of its cells.
            for a in range(3):
                for b in range(3):
                    across[i, a, b] = dot(slopes[a], slopes[b])
    return np.asarray(centroids), np.asarray(across)


def normal_equations(
    voxels: VoxelMap,
    positions: cython.int[:, ::1],
    centroids: cython.double[:, ::1],
    across: cython.double[:, :, ::1],
    nodes: cython.int[:, ::1],
    weights: cython.float[:, ::1],
    node_count: int,
) -> np.ndarray:
    """By node, the 3 x 4 matrix [A | b] of the least squares step that closes the gaps between the shapes.

    Each sample has a position in `voxels`, its own shape, and eight nodes with their weights.
    """
    equations: cython.double[:, ::1] = np.zeros((node_count, 12))
    cursor = cython.declare(Cursor)
    gap = cython.declare(cython.double[3])
    gap_across = cython.declare(cython.double[3])
    own = cython.declare(cython.double[12])
    with cython.nogil:
        voxels.aim(cython.address(cursor), 0, 0, 0)
        for i in range(positions.shape[0]):
            if not find_centroid(voxels, cython.address(cursor), cython.address(positions[i, 0]), gap):
                continue
            for a in range(3):
                gap[a] -= centroids[i, a]
            trust: cython.double = DOUBTFUL_GAP / (DOUBTFUL_GAP + dot(gap, gap))
            for a in range(3):
                gap_across[a] = dot(cython.address(across[i, a, 0]), gap)
            for a in range(3):
                row = cython.address(across[i, a, 0])
                for b in range(3):
                    own[4 * a + b] = dot(row, cython.address(across[i, b, 0])) * trust
                own[4 * a + 3] = dot(row, gap_across) * (trust * GAP_TO_MOTION)
            for place in range(8):
                total = cython.address(equations[nodes[i, place], 0])
                weight: cython.double = weights[i, place]
                for k in range(12):
                    total[k] += weight * own[k]
    return np.asarray(equations).reshape(node_count, 3, 4)


def solve(
    equations: cython.double[:, :, ::1], links: cython.int[:, ::1], start: np.ndarray, stiffness: cython.double
) -> np.ndarray:
    """The vectors that best take the steps from `start`, and differ least along the links, by Gauss-Seidel sweeps."""
    count = equations.shape[0]
    padded = np.zeros((count + 1, 3))  # row 0 stands for an absent node
    padded[1:] = start
    vectors: cython.double[:, ::1] = padded
    inverses: cython.double[:, :, ::1] = np.empty((count, 3, 3))
    constants: cython.double[:, ::1] = np.empty((count, 3))
    matrix = cython.declare(cython.double[9])
    right = cython.declare(cython.double[3])
    with cython.nogil:
        for node in range(count):
            vector = cython.address(vectors[node + 1, 0])
            linked: cython.int = 0
            for k in range(6):
                linked += links[node, k] >= 0
            for a in range(3):
                row = cython.address(equations[node, a, 0])
                constants[node, a] = (row[3] + dot(row, vector)) / stiffness + DAMPING * vector[a]
                for b in range(3):
                    matrix[3 * a + b] = row[b] / stiffness + (linked + DAMPING) * (a == b)
            invert(matrix, cython.address(inverses[node, 0, 0]))
        for _ in range(SWEEPS):
            for node in range(count):
                for a in range(3):
                    right[a] = constants[node, a]
                for k in range(6):
                    for a in range(3):
                        right[a] += vectors[links[node, k] + 1, a]
                for a in range(3):
                    best = dot(cython.address(inverses[node, a, 0]), right)
                    vectors[node + 1, a] += OVER_RELAXATION * (best - vectors[node + 1, a])
    return padded[1:]


def find_centroid(
    voxels: VoxelMap, cursor: cython.pointer(Cursor), position: cython.p_int, centroid: cython.p_double
) -> cython.bint:
    """Writes the centroid around a position between cells, unless there is no cell under the window."""
    slices = cython.declare(uint64_t[6])
    first = cython.declare(cython.int[3], [0, 0, 0])
    x, y, z = position[0], position[1], position[2]
    voxels.window(cursor, (x >> FRACTION_BITS) - 2, (y >> FRACTION_BITS) - 2, (z >> FRACTION_BITS) - 2, 6, slices)
    x, y, z = x & CELL - 1, y & CELL - 1, z & CELL - 1
    mass: cython.int = 0
    for k in range(6):
        slice_mass: cython.int = 0
        slice_x: cython.int = 0
        slice_y: cython.int = 0
        for j in range(6):
            row = slices[k] >> 8 * j & 63
            slice_mass += WEIGHTS[y, 0, j] * ROW_SUMS[x, 0, row]
            slice_x += WEIGHTS[y, 0, j] * ROW_SUMS[x, 1, row]
            slice_y += WEIGHTS[y, 1, j] * ROW_SUMS[x, 0, row]
        mass += WEIGHTS[z, 0, k] * slice_mass
        first[0] += WEIGHTS[z, 0, k] * slice_x
        first[1] += WEIGHTS[z, 0, k] * slice_y
        first[2] += WEIGHTS[z, 1, k] * slice_mass
    per_mass: cython.double = 1.0 / max(mass, 1)
    for a in range(3):
        centroid[a] = first[a] * per_mass
    return mass > 0


def invert(matrix: cython.p_double, inverse: cython.p_double) -> cython.void:
    """Inverts a symmetric 3 x 3 matrix by its cofactors."""
    for a in range(3):
        one, other = matrix + 3 * ((a + 1) % 3), matrix + 3 * ((a + 2) % 3)
        for b in range(3):
            inverse[3 * a + b] = one[(b + 1) % 3] * other[(b + 2) % 3] - one[(b + 2) % 3] * other[(b + 1) % 3]
    per_determinant: cython.double = 1 / dot(matrix, inverse)
    for k in range(9):
        inverse[k] *= per_determinant


def dot(a: cython.p_double, b: cython.p_double) -> cython.double:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
