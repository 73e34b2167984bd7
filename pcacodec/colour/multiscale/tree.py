# cython: language_level=3
# mypy: disable-error-code="valid-type, name-defined"
# ruff: noqa: F821
"""A binary tree over Morton bits, held one level at a time from the root down.

Nodes are numbered from 1 in Morton order, and 0 stands for an absent neighbour. A node's 27 neighbours are listed with
the axis that it splits along first, so one network serves all axes. Below bit 0, points that share a cell are halved.
"""

import cython
import numpy as np

from pcacodec.core.morton import to_cells

# The parities of a node's coordinates, in coding order. Nodes of one parity are never neighbours.
STAGE_ORDER = cython.declare(cython.int[8], [0, 7, 3, 4, 5, 2, 6, 1])
CUBE_ROOTS = cython.declare(cython.float[3], [1, 0.7937005, 0.6299605])


@cython.cclass
class Tree:
    def __init__(self, keys: np.ndarray, mean: np.ndarray) -> None:
        """The root of rising `keys`, with the given mean colour."""
        self.points, rows = len(keys), len(keys) + 2
        sorted_keys: cython.const[cython.longlong][::1] = np.ascontiguousarray(keys)
        sums: cython.longlong[:, ::1] = running_sums(to_cells(keys))
        nodes: cython.uchar[:, ::1] = np.empty((2, rows * cython.sizeof(Node)), np.uint8)
        near: cython.int[:, ::1] = np.empty((2, rows * 27), np.int32)
        child: cython.int[::1] = np.zeros(2 * rows, np.int32)
        stages: cython.uchar[::1] = np.empty(rows, np.uint8)
        self.storage = sorted_keys, sums, nodes, near, child, stages
        self.keys, self.sums = cython.address(sorted_keys[0]), cython.address(sums[0, 0])
        self.nodes = cython.cast(cython.pointer(Node), cython.address(nodes[0, 0]))
        self.spare_nodes = cython.cast(cython.pointer(Node), cython.address(nodes[1, 0]))
        self.near, self.spare_near = cython.address(near[0, 0]), cython.address(near[1, 0])
        self.child, self.stages = cython.address(child[0]), cython.address(stages[0])
        self.bit, self.size = int(keys[0] ^ keys[self.points - 1]).bit_length() - 1, 1
        self.cell = cells_per_unit(self.bit)
        for slot in range(27):
            self.near[27 + slot] = slot == 13
        for c in range(3):
            self.nodes[1].mean[c], self.nodes[1].spent[c] = mean[c], 4
        self.nodes[1].start, self.nodes[1].expected, self.nodes[2].start = 0, 4, self.points
        self.prepare(self.nodes + 1, self.points, 1)

    def prepare(self, node: cython.pointer(Node), end: cython.int, index: cython.int) -> cython.void:
        """Works out all that the positions say about a new node."""
        start: cython.int = node.start
        middle: cython.int = start
        left: cython.int = end - start
        c: cython.int
        if self.bit < 0:
            middle += (left + 1) >> 1
        else:
            while left > 1:
                middle += (left >> 1) * (1 - (self.keys[middle + (left >> 1) - 1] >> self.bit & 1))
                left -= left >> 1
            middle += 1 - (self.keys[middle] >> self.bit & 1)
        splits: cython.int = (middle > start) & (middle < end)
        node.middle, node.weight, node.known = middle, end - start, 0
        self.stages[index] = self.keys[start] >> 1 >> max(self.bit, 0) & 7 | 8 * (1 - splits)
        self.splits += splits
        per_low: cython.double = 1.0 / max(middle - start, 1)
        per_high: cython.double = 1.0 / max(end - middle, 1)
        per_all: cython.double = 1.0 / (end - start)
        for c in range(3):
            low: cython.double = self.sums[3 * middle + c] - self.sums[3 * start + c]
            high: cython.double = self.sums[3 * end + c] - self.sums[3 * middle + c]
            node.centre[c], node.span[c], node.diff[c] = (
                (low + high) * per_all,
                (high * per_high - low * per_low) * splits,
                0,
            )

    def number_children(self) -> cython.int:
        count: cython.int = 0
        i: cython.int
        for i in range(1, self.size + 1):
            low: cython.int = self.nodes[i].middle > self.nodes[i].start
            high: cython.int = self.nodes[i].middle < self.nodes[i + 1].start
            self.child[2 * i], self.child[2 * i + 1] = (count + 1) * low, (count + low + 1) * high
            count += low + high
        return count

    def child_neighbours(self, parent: cython.int, side: cython.int, near: cython.p_int) -> cython.void:
        """A child's neighbours are children of its parent's neighbours: no hashing and no search."""
        around: cython.p_int = self.near + 27 * cython.cast(cython.Py_ssize_t, parent)
        child: cython.p_int = self.child
        k: cython.Py_ssize_t
        if self.bit < 0:
            for k in range(27):
                near[k] = child[2 * around[k]]
            near[13] = child[2 * parent + side]
            return
        for k in range(9):
            before: cython.int = child[2 * around[9 * side + k] + 1 - side]
            level: cython.int = child[2 * around[9 + k] + side]
            after: cython.int = child[2 * around[9 + 9 * side + k] + 1 - side]
            near[3 * k], near[3 * k + 1], near[3 * k + 2] = before, level, after

    def child_mean(self, parent: cython.int, side: cython.int, mean: cython.p_float) -> cython.void:
        node: cython.pointer(Node) = self.nodes + parent
        share: cython.float = (node.middle - node.start - (1 - side) * node.weight) / node.weight
        c: cython.int
        for c in range(3):
            mean[c] = node.mean[c] + share * node.diff[c]

    def descend(self) -> cython.void:
        count: cython.int = self.number_children()
        i: cython.int
        side: cython.int
        c: cython.int
        for i in range(1, self.size + 1):
            parent: cython.pointer(Node) = self.nodes + i
            first: cython.int = self.child[2 * i] == 0
            for side in range(first, 1 + (self.child[2 * i + 1] > 0)):
                index: cython.Py_ssize_t = self.child[2 * i + side]
                node: cython.pointer(Node) = self.spare_nodes + index
                self.child_neighbours(i, side, self.spare_near + 27 * index)
                self.child_mean(i, side, node.mean)
                for c in range(3):
                    node.spent[c] = parent.spent[c]
                node.expected, node.start = parent.expected, parent.middle if side else parent.start
        self.nodes, self.spare_nodes = self.spare_nodes, self.nodes
        self.near, self.spare_near = self.spare_near, self.near
        self.bit, self.size, self.splits, self.nodes[count + 1].start = self.bit - 1, count, 0, self.points
        self.cell = cells_per_unit(self.bit)
        for i in range(1, count + 1):
            self.prepare(self.nodes + i, self.nodes[i + 1].start, i)

    def batches(self) -> cython.int:
        """A level is coded in blocks that stay in cache, and a block in eight stages."""
        return 8 * ((self.size + BLOCK - 1) // BLOCK)

    def batch(self, number: cython.int) -> cython.int:
        """Lists the nodes that split in one stage of one block."""
        first: cython.int = 1 + (number >> 3) * BLOCK
        stage: cython.uchar = STAGE_ORDER[number & 7]
        stages: cython.p_uchar = self.stages
        count: cython.int = 0
        i: cython.int
        for i in range(first, min(first + BLOCK, self.size + 1)):
            self.listed[count] = i
            count += stages[i] == stage
        return count

    def advance(self, lowest_bit: int | None = None) -> bool:
        """Moves on from a coded level, unless its children are single points, or cells of `lowest_bit`."""
        if self.size + self.splits == self.points or (lowest_bit is not None and self.bit <= lowest_bit):
            return False
        with cython.nogil:
            self.descend()
        return True

    def root_mean(self) -> np.ndarray:
        return np.array([self.nodes[1].mean], np.float32)

    def child_means(self) -> np.ndarray:
        result = np.empty((self.size + self.splits, 3), np.float32)
        means: cython.float[:, ::1] = result
        i: cython.int
        side: cython.int
        with cython.nogil:
            self.number_children()
            for i in range(1, self.size + 1):
                for side in range(self.child[2 * i] == 0, 1 + (self.child[2 * i + 1] > 0)):
                    self.child_mean(i, side, cython.address(means[self.child[2 * i + side] - 1, 0]))
        return result


def running_sums(values: cython.const[cython.int][:, ::1]) -> np.ndarray:
    """Row k is the sum of the first k rows of (n, 3) values, so any node's sum is one subtraction."""
    result = np.empty((values.shape[0] + 1, 3), np.int64)
    result[0] = 0
    sums: cython.longlong[:, ::1] = result
    i: cython.Py_ssize_t
    c: cython.Py_ssize_t
    with cython.nogil:
        for i in range(values.shape[0]):
            for c in range(3):
                sums[i + 1, c] = sums[i, c] + values[i, c]
    return result


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def cells_per_unit(bit: cython.int) -> cython.float:
    """One over the mean side of the nodes that split along `bit`."""
    bits: cython.int = max(bit + 1, 0)
    return CUBE_ROOTS[bits % 3] / (1 << bits // 3)
