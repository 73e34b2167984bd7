# cython: language_level=3, infer_types=True, auto_pickle=False
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""Each point's nearest neighbours, exactly, from a binary tree of boxes over the points in tree order.

Ties go to the nearer row, and then to the earlier. So the result does not depend on how the search goes.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import INT64_MAX, int64_t


class KNearest:
    def __init__(self, cells: np.ndarray) -> None:
        """`cells` are (n, 3) int32, at least one, in tree order."""
        self.cells = cells
        self.first_leaf = 1 << ((len(cells) - 1) // LEAF).bit_length()
        boxes = np.zeros((2 * self.first_leaf, 2, 3), np.int32)
        starts = np.arange(0, len(cells), LEAF)
        for corner, extreme in enumerate((np.minimum, np.maximum)):
            first, ends = self.first_leaf, extreme.reduceat(cells, starts)
            while first:
                boxes[first : first + len(ends), corner] = ends
                first, ends = first // 2, extreme.reduceat(ends, np.arange(0, len(ends), 2))
        self.boxes = boxes

    def find(self, row: cython.Py_ssize_t) -> cython.void:
        """Fills `rows`. If none of them comes before `row`, the last gives way to the nearest point that does."""
        self.row, self.count = row, min(self.cells.shape[0] - 1, NEIGHBOURS)
        self.search(0, self.cells.shape[0])
        has_earlier: cython.bint = False
        for slot in range(self.count):
            has_earlier |= self.ranks[slot] & 1 == 0
        if row and not has_earlier:
            self.search(NEIGHBOURS - 1, row)
        for slot in range(self.count):
            gap = (self.ranks[slot] & (1 << ROW_BITS) - 1) >> 1
            self.rows[slot] = row + gap if self.ranks[slot] & 1 else row - gap

    def search(self, first_slot: cython.int, end: cython.Py_ssize_t) -> cython.void:
        """Fills the slots from `first_slot` on with rows before `end`: from the point's own leaf up to the root."""
        for slot in range(first_slot, NEIGHBOURS):
            self.ranks[slot] = INT64_MAX
        node: cython.Py_ssize_t = self.first_leaf + self.row // LEAF
        size: cython.Py_ssize_t = LEAF
        self.visit(node, self.row & -size, size, end)
        while node > 1:
            self.visit(node ^ 1, (self.row & -size) ^ size, size, end)
            node, size = node >> 1, 2 * size

    def visit(
        self, node: cython.Py_ssize_t, start: cython.Py_ssize_t, size: cython.Py_ssize_t, end: cython.Py_ssize_t
    ) -> cython.void:
        """Offers the points of a node, which has `size` rows from `start` on, unless none can be near enough."""
        if start >= end:
            return
        squared: int64_t = 0
        for axis in range(3):
            own = self.cells[self.row, axis]
            outside: int64_t = max(self.boxes[node, 0, axis] - own, own - self.boxes[node, 1, axis], 0)
            squared += outside * outside
        nearest_row = min(max(self.row, start), start + size - 1)
        if rank_of(squared, nearest_row - self.row) >= self.ranks[NEIGHBOURS - 1]:
            return
        if size == LEAF:
            for other in range(start, min(start + LEAF, end)):
                self.offer(other)
            return
        half, nearer = size >> 1, cython.cast(cython.int, start < self.row)
        self.visit(2 * node + nearer, start + nearer * half, half, end)
        self.visit(2 * node + 1 - nearer, start + (1 - nearer) * half, half, end)

    def offer(self, other: cython.Py_ssize_t) -> cython.void:
        squared: int64_t = 0
        for axis in range(3):
            offset: int64_t = self.cells[other, axis] - self.cells[self.row, axis]
            squared += offset * offset
        rank = rank_of(squared, other - self.row)
        if rank >= self.ranks[NEIGHBOURS - 1] or other == self.row:
            return
        # An insertion without branches, which would be mispredicted.
        for slot in range(NEIGHBOURS - 1, 0, -1):
            self.ranks[slot] = max(self.ranks[slot - 1], min(self.ranks[slot], rank))
        self.ranks[0] = min(self.ranks[0], rank)


def rank_of(squared_distance: int64_t, rows_on: int64_t) -> int64_t:
    """Of a point that comes `rows_on` rows later. The lowest bit is set if that is above zero."""
    farthest = (cython.cast(int64_t, 1) << DISTANCE_BITS) - 1
    return min(squared_distance, farthest) << ROW_BITS | 2 * max(rows_on, -rows_on) | (rows_on > 0)
