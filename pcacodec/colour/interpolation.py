# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""Interpolates the points' colours from those of cells twice as wide, and fits such cells' colours to the points'."""

import cython
import numpy as np
from cython.cimports.pcacodec.core.neighbours import SLOTS

from pcacodec.core.morton import to_cells, to_keys
from pcacodec.core.neighbours import CORNERS, OFFSETS
from pcacodec.core.sorting import BITS_A_LEVEL, rows_of, run_starts

NEAR_WEIGHT = 3  # along each axis, of a point's own cell against the next one
# By a point's place in its cell, the slots of the eight nearest cells; and their weights.
_NEAREST = (CORNERS * (2 * CORNERS[:, None] - 1) + 1) @ [1, 3, 9]
NEAREST_SLOTS = cython.declare(cython.int[8][8], _NEAREST.tolist())
WEIGHTS = cython.declare(cython.float[8], (NEAR_WEIGHT ** (3 - CORNERS.sum(axis=1))).tolist())

# Cells are found through bricks of 4 x 4 x 4. By a cell's place in its brick and a slot: where that neighbour is.
_AROUND = to_cells(np.arange(BRICK_CELLS))[:, None] + np.flip(OFFSETS, 1)
BRICK_SLOTS = cython.declare(cython.uchar[:, ::1], (((_AROUND >> 2) + 1) @ [1, 3, 9]).astype(np.uint8, order="C"))
BRICK_PLACES = cython.declare(
    cython.uchar[:, ::1], to_keys(_AROUND.reshape(-1, 3) & 3).reshape(-1, SLOTS).astype(np.uint8)
)


@cython.cclass
class Interpolation:
    def __init__(self, keys: np.ndarray) -> None:
        """`keys` are the points', and rise."""
        starts = np.flatnonzero(run_starts(keys >> BITS_A_LEVEL))
        self.keys, self.starts, self.cell_keys = keys, np.append(starts, len(keys)), keys[starts] >> BITS_A_LEVEL
        self.cell_starts = starts
        starts_brick = run_starts(self.cell_keys // BRICK_CELLS)
        brick_keys, brick_of_cell = self.cell_keys[starts_brick] // BRICK_CELLS, np.cumsum(starts_brick)
        bricks = np.zeros((len(brick_keys) + 1, BRICK_CELLS), np.int32)
        bricks[brick_of_cell, self.cell_keys % BRICK_CELLS] = np.arange(1, len(starts) + 1)
        neighbours = np.zeros((len(bricks), SLOTS), np.int32)
        corners = to_cells(brick_keys)
        for slot, offset in enumerate(np.flip(OFFSETS, 1).astype(np.int32)):
            neighbours[1:, slot] = (rows_of(brick_keys, to_keys(corners + offset)) + 1) % len(bricks)
        self.bricks, self.brick_neighbours, self.brick_of_cell = bricks, neighbours, brick_of_cell

    def interpolate(self, cell_colours: np.ndarray) -> np.ndarray:
        """The points' (n, 3) float32 colours."""
        around = cython.declare(cython.int[SLOTS])
        table: cython.float[:, ::1] = _with_weights(cell_colours)
        result = np.empty((self.keys.shape[0], 3), np.float32)
        colours: cython.float[:, ::1] = result
        with cython.nogil:
            weighted = cython.cast(cython.pointer(Weighted), cython.address(table[0, 0]))
            for cell in range(self.brick_of_cell.shape[0]):
                self.list_around(cell, around)
                for point in range(self.starts[cell], self.starts[cell + 1]):
                    mixed = mix(weighted, around, self.keys[point] & 7)
                    for c in range(3):
                        colours[point, c] = mixed.values[c] / mixed.values[3]
        return result

    def correction(self, cell_colours: np.ndarray, colours: cython.float[:, ::1]) -> np.ndarray:
        """For each cell, the weighted mean of what its points' interpolated colours lack. This is the encoder's."""
        around = cython.declare(cython.int[SLOTS])
        lack = cython.declare(Weighted)
        table: cython.float[:, ::1] = _with_weights(cell_colours)
        result = np.zeros((len(cell_colours) + 1, 4), np.float32)
        result_table: cython.float[:, ::1] = result
        with cython.nogil:
            weighted = cython.cast(cython.pointer(Weighted), cython.address(table[0, 0]))
            sums = cython.cast(cython.pointer(Weighted), cython.address(result_table[0, 0]))
            for cell in range(self.brick_of_cell.shape[0]):
                self.list_around(cell, around)
                for point in range(self.starts[cell], self.starts[cell + 1]):
                    place = self.keys[point] & 7
                    mixed = mix(weighted, around, place)
                    share: cython.float = 1 / mixed.values[3]
                    for c in range(3):
                        lack.values[c] = (colours[point, c] - mixed.values[c] * share) * share
                    lack.values[3] = share
                    for k in range(8):
                        total = sums + around[NEAREST_SLOTS[place][k]]
                        for c in range(4):
                            total.values[c] += WEIGHTS[k] * lack.values[c]
        return result[1:, :3] / result[1:, 3:]

    def list_around(self, cell: cython.Py_ssize_t, around: cython.p_int) -> cython.void:
        place = self.keys[self.starts[cell]] >> 3 & BRICK_CELLS - 1
        bricks = cython.address(self.brick_neighbours[self.brick_of_cell[cell], 0])
        for slot in range(SLOTS):
            around[slot] = self.bricks[bricks[BRICK_SLOTS[place, slot]], BRICK_PLACES[place, slot]]


def mix(colours: cython.pointer(cython.const[Weighted]), around: cython.p_const_int, place: cython.int) -> Weighted:
    """The weighted sum over the cells nearest to a point. Absent ones add nothing, to the weight either."""
    total = cython.declare(Weighted)
    for c in range(4):
        total.values[c] = 0
    for k in range(8):
        colour = colours + around[NEAREST_SLOTS[place][k]]
        for c in range(4):
            total.values[c] += WEIGHTS[k] * colour.values[c]
    return total


def _with_weights(cell_colours: np.ndarray) -> np.ndarray:
    table = np.ones((len(cell_colours) + 1, 4), np.float32)
    table[0], table[1:, :3] = 0, cell_colours
    return table
