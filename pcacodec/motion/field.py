# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
"""A motion field: a vector at each corner of the occupied cubes of one octree height, and trilinear in between.

A vector leads from a position in the present frame to where that part of the surface was in the frame before.
"""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.pcacodec.motion.voxels import CELL, FRACTION_BITS

from pcacodec.core.morton import MAX_DEPTH, to_cells, to_keys
from pcacodec.core.neighbours import CORNERS
from pcacodec.core.sorting import BITS_A_LEVEL, run_starts, sort_keys

MAX_MOVE = cython.declare(cython.int, 2**20)  # in parts of a cell


@cython.cclass
class Field:
    def __init__(self, keys: np.ndarray, key_height: int, height: int) -> None:
        """No motion, on the cubes of `height` that hold some cells of `key_height`. All keys here are rising."""
        cubes = keys >> BITS_A_LEVEL * (height - key_height)
        self.height, self.cubes = height, cubes[run_starts(cubes)]
        corner_keys, rows = sort_keys(to_keys((to_cells(self.cubes)[:, None] + CORNERS).reshape(-1, 3)))
        starts = run_starts(corner_keys)
        self.corners = np.empty((len(self.cubes), 8), np.int32)
        self.corners.ravel()[rows] = np.cumsum(starts) - 1
        self.vectors = np.zeros((np.count_nonzero(starts), 3), np.float32)

    @staticmethod
    def still() -> Field:
        """No motion anywhere on the grid."""
        return Field(np.zeros(1, np.int64), MAX_DEPTH, MAX_DEPTH)

    def add(self, other: Field) -> None:
        """Adds a field whose cubes are no smaller, and hold all of these."""
        side = 1 << other.height - self.height  # of its cubes, in these
        cube_of_node, place_of_node = np.divmod(np.unique(self.corners, return_index=True)[1], 8)
        cubes = self.cubes[cube_of_node]
        fractions = ((to_cells(cubes) & side - 1) + CORNERS[place_of_node]) / side
        around = other.vectors.take(other.corners.take(other.cubes_of(cubes, self.height), 0).T, 0)
        for fraction in np.flip(fractions.T, 0)[:, :, None].astype(np.float32):  # along z, y and x
            lower, upper = np.split(around, 2)
            around = lower + fraction * (upper - lower)
        self.vectors = self.vectors + around[0]

    def cubes_of(self, keys: np.ndarray, key_height: int) -> np.ndarray:
        """The number of the cube that holds each cell."""
        return np.searchsorted(self.cubes, keys >> BITS_A_LEVEL * (self.height - key_height))

    def weights(self, keys: cython.const[cython.longlong][::1], key_height: cython.int) -> np.ndarray:
        """By cell and place: the weight, at the cell's centre, of that corner of its cube."""
        result = np.empty((keys.shape[0], 8), np.float32)
        weights: cython.float[:, ::1] = result
        cells: cython.int[:, ::1] = to_cells(np.asarray(keys))
        with cython.nogil:
            for i in range(keys.shape[0]):
                corner_weights(cython.address(cells[i, 0]), self.height - key_height, cython.address(weights[i, 0]))
        return result

    def origins(
        self, keys: cython.const[cython.longlong][::1], key_height: cython.int, finer: cython.int = 0
    ) -> np.ndarray:
        """Where each cell's lowest corner was in the frame before, by the vector at the cell's centre.

        Positions are in parts of a cell that is `finer` octree levels below.
        """
        result = to_cells(np.asarray(keys))
        positions: cython.int[:, ::1] = result
        cubes: cython.longlong[::1] = self.cubes
        corners: cython.int[:, ::1] = self.corners
        # A fourth lane lets the compiler use vectors.
        vectors: cython.float[:, ::1] = np.zeros((len(self.vectors), 4), np.float32)
        np.asarray(vectors)[:, :3] = self.vectors * np.ldexp(np.float32(CELL), finer - key_height)
        weights = cython.declare(cython.float[8])
        move = cython.declare(cython.float[4])
        levels: cython.int = self.height - key_height
        cube: cython.Py_ssize_t = 0
        with cython.nogil:
            for i in range(keys.shape[0]):
                while cubes[cube] < keys[i] >> 3 * levels and cube + 1 < cubes.shape[0]:
                    cube += 1
                corner_weights(cython.address(positions[i, 0]), levels, weights)
                move[0] = move[1] = move[2] = move[3] = 0
                for place in range(8):
                    vector = cython.address(vectors[corners[cube, place], 0])
                    for axis in range(4):
                        move[axis] += weights[place] * vector[axis]
                for axis in range(3):
                    raised: cython.double = move[axis] + (MAX_MOVE + 0.5)  # positive, so dropping its fraction rounds
                    rounded = cython.cast(cython.int, min(max(raised, 0), 2 * MAX_MOVE)) - MAX_MOVE
                    positions[i, axis] = (positions[i, axis] << FRACTION_BITS + finer) + rounded
        return result

    def links(self) -> np.ndarray:
        """By node, the nodes that an edge of a cube joins it to, or -1: along -x, +x, -y, +y, -z and +z."""
        links = np.full((len(self.vectors), 6), -1, np.int32)
        for axis in range(3):
            lower, upper = self.corners[:, CORNERS[:, axis] == 0], self.corners[:, CORNERS[:, axis] == 1]
            links[upper, 2 * axis], links[lower, 2 * axis + 1] = lower, upper
        return links


def corner_weights(cell: cython.p_const_int, levels: cython.int, weights: cython.p_float) -> cython.void:
    """The trilinear weights, at a cell's centre, of the corners of its cube `levels` above."""
    shares = cython.declare(cython.float[6])  # by axis, of the lower and the upper corners
    side: cython.int = 1 << levels
    per_half_cell: cython.float = 0.5 / side
    for axis in range(3):
        half_cells: cython.int = 2 * (cell[axis] & side - 1) + 1
        shares[2 * axis], shares[2 * axis + 1] = (2 * side - half_cells) * per_half_cell, half_cells * per_half_cell
    for place in range(8):
        weights[place] = shares[place & 1] * shares[2 + (place >> 1 & 1)] * shares[4 + (place >> 2)]
