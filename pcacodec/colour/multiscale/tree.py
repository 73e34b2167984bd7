# cython: language_level=3
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""A binary tree over Morton bits, held one level at a time from the root down.

Nodes are numbered from 1 in Morton order, and 0 stands for an absent one. Every third level's nodes are octree cubes:
`cubes` lists each one's neighbours, and `members` the present level's nodes in it. Below bit 0, the points that share a
cell are halved.
"""

import cython
import numpy as np

from pcacodec.core import neighbours
from pcacodec.core.morton import to_cells

# The parities of a node's coordinates, in coding order. Nodes of one parity are never neighbours.
STAGE_ORDER = cython.declare(cython.int[8], [0, 7, 3, 4, 5, 2, 6, 1])
CUBE_ROOTS = cython.declare(cython.float[3], [1, 0.7937005, 0.6299605])
# Nearest first, and those along the split before those across it, so a network may look at only the first few.
_NEAREST = np.lexsort((neighbours.OFFSETS[:, 0] == 0, np.abs(neighbours.OFFSETS).sum(1)))
SLOTS = cython.declare(cython.int[27], _NEAREST.tolist())
HOLDERS = cython.declare(cython.uchar[:, :, ::1], neighbours.HOLDERS.take(_NEAREST, 2))
PLACES = cython.declare(cython.uchar[:, :, ::1], neighbours.PLACES.take(_NEAREST, 2))


@cython.cclass
class Tree:
    def __init__(self, keys: np.ndarray, mean: np.ndarray) -> None:
        """The root of rising `keys`, with the given mean colour."""
        self.points, rows = len(keys), len(keys) + 3
        sorted_keys: cython.const[cython.longlong][::1] = np.ascontiguousarray(keys)
        sums: cython.longlong[:, ::1] = running_sums(to_cells(keys))
        nodes: cython.uchar[::1] = np.empty(rows * cython.sizeof(Node), np.uint8)
        extents: cython.uchar[::1] = np.empty(rows * cython.sizeof(Extent), np.uint8)
        self.storage = sorted_keys, sums, nodes, extents
        self.keys, self.sums = cython.address(sorted_keys[0]), cython.address(sums[0, 0])
        unaligned: cython.size_t = cython.cast(cython.size_t, cython.address(nodes[0]))
        self.nodes = cython.cast(cython.pointer(Node), cython.address(nodes[-unaligned & 63]))
        self.extents = cython.cast(cython.pointer(Extent), cython.address(extents[0]))
        self.bit, self.size = int(keys[0] ^ keys[self.points - 1]).bit_length() - 1, 1
        self.cuts, self.cell = 3 if self.bit < 0 else 2 - self.bit % 3, cells_per_unit(self.bit)
        self.cubes, self.members = np.zeros((2, 27), np.int32), np.zeros((2, 8), np.int32)
        self.cubes[1, 13] = self.members[1, 0] = 1
        root: cython.pointer(Node) = self.nodes + 1
        for c in range(3):
            root.mean[c], root.spent[c] = mean[c], 4 * SPENT_ONE
        root.expected, self.extents[1].cube, self.extents[1].place, self.extents[2].start = 0, 1, 0, self.points
        prepare(self, 1, 0, self.points)

    def neighbours(
        self, cube: cython.int, place: cython.int, reach: cython.int, found: cython.p_int, slots: cython.p_int
    ) -> cython.int:
        """Lists the nodes in the nearest `reach` slots around a place, with their slots, and returns how many."""
        around: cython.p_int = cython.address(self.cubes[cube, 0])
        members: cython.p_int = cython.address(self.members[0, 0])
        holders: cython.p_uchar = cython.address(HOLDERS[self.cuts, place, 1])
        places: cython.p_uchar = cython.address(PLACES[self.cuts, place, 1])
        count: cython.Py_ssize_t = 0
        k: cython.Py_ssize_t
        for k in range(reach):
            node: cython.int = members[8 * cython.cast(cython.Py_ssize_t, around[holders[k]]) + places[k]]
            found[count], slots[count] = node, k
            count += node > 0
        return count

    def batches(self) -> cython.int:
        """A level is coded in blocks that stay in cache, and a block in eight stages."""
        return 8 * ((self.size + BLOCK - 1) // BLOCK)

    def batch(self, number: cython.int) -> cython.int:
        """Fills `listed` with the nodes that split in one stage of one block, and returns how many."""
        first: cython.int = 1 + (number >> 3) * BLOCK
        end: cython.int = min(first + BLOCK, self.size + 1)
        stage: cython.uchar = STAGE_ORDER[number & 7]
        extents: cython.pointer(Extent) = self.extents
        count: cython.Py_ssize_t = 0
        i: cython.Py_ssize_t
        for i in range(first, end):
            self.listed[count] = i
            count += extents[i].stage == stage
        return count

    def fetch(self, number: cython.int, sums: cython.p_longlong) -> cython.void:
        """At a block's first stage, reads what it will use: in order, that reaches the cache far sooner."""
        first: cython.int = 1 + (number >> 3) * BLOCK
        end: cython.int = min(first + BLOCK, self.size + 1)
        total: cython.longlong = 0
        i: cython.Py_ssize_t
        if number & 7:
            return
        for i in range(first, end):
            extent: cython.pointer(Extent) = self.extents + i
            total += self.nodes[i].known + self.members[extent.cube, 0]
            total += self.cubes[extent.cube, 0] + self.cubes[extent.cube, 14]
            total += sums[3 * cython.cast(cython.Py_ssize_t, extent.middle)] if sums else 0
        self.touched = total

    def advance(self, lowest_bit: int | None = None) -> bool:
        """Moves on from a coded level, unless its children are single points, or cells of `lowest_bit`."""
        if self.size + self.splits == self.points or (lowest_bit is not None and self.bit <= lowest_bit):
            return False
        with cython.nogil:
            self.number_children()
            self.grow()
        if self.cuts == 3 and self.bit >= 0:
            self.enter_cubes()
        return True

    def number_children(self) -> cython.void:
        """Turns `members` over to the next level. Of the nodes in one cell, it lists the first."""
        side: cython.int = 0 if self.bit < 0 else 1 << self.bit % 3
        count: cython.int = self.size + self.splits
        i: cython.Py_ssize_t
        for i in range(self.size, 0, -1):
            extent: cython.pointer(Extent) = self.extents + i
            low: cython.int = extent.middle > extent.start
            high: cython.int = extent.middle < extent[1].start
            self.members[extent.cube, extent.place | side] = count * high
            self.members[extent.cube, extent.place] = (count - high) * low
            count -= low + high
        self.cuts = min(self.cuts + 1, 3)

    def grow(self) -> cython.void:
        """Replaces the nodes by their children, from the end so that one array holds both."""
        parent = cython.declare(Node)
        extent = cython.declare(Extent)
        side: cython.int = 0 if self.bit < 0 else 1 << self.bit % 3
        parents: cython.int = self.size
        end: cython.int = self.points
        index: cython.Py_ssize_t = self.size + self.splits
        i: cython.Py_ssize_t
        self.bit, self.size, self.splits, self.extents[index + 1].start = self.bit - 1, index, 0, end
        self.cell = cells_per_unit(self.bit)
        for i in range(parents, 0, -1):
            parent, extent = self.nodes[i], self.extents[i]
            while end > extent.start:
                high: cython.int = extent.middle < end
                start: cython.int = extent.middle if high else extent.start
                self.nodes[index] = parent
                child_mean(cython.address(parent), end - start, high, self.nodes[index].mean)
                self.extents[index].cube, self.extents[index].place = extent.cube, extent.place | side * high
                prepare(self, index, start, end)
                index, end = index - 1, start

    def enter_cubes(self) -> cython.void:
        """Makes each node a cube of its own."""
        cubes: cython.int[:, ::1] = np.zeros((self.size + 1, 27), np.int32)
        members: cython.int[:, ::1] = np.zeros((self.size + 1, 8), np.int32)
        old: cython.p_int = cython.address(self.members[0, 0])
        i: cython.Py_ssize_t
        k: cython.Py_ssize_t
        with cython.nogil:
            for i in range(1, self.size + 1):
                extent: cython.pointer(Extent) = self.extents + i
                around: cython.p_int = cython.address(self.cubes[extent.cube, 0])
                holders: cython.p_uchar = cython.address(HOLDERS[3, extent.place, 0])
                places: cython.p_uchar = cython.address(PLACES[3, extent.place, 0])
                near: cython.p_int = cython.address(cubes[i, 0])
                for k in range(27):
                    near[SLOTS[k]] = old[8 * cython.cast(cython.Py_ssize_t, around[holders[k]]) + places[k]]
                extent.cube, extent.place, members[i, 0] = i, 0, i
        self.cubes, self.members, self.cuts = cubes, members, 0

    def root_mean(self) -> np.ndarray:
        return np.array([self.nodes[1].mean], np.float32)

    def child_means(self) -> np.ndarray:
        result = np.empty((self.size + self.splits + 1, 3), np.float32)
        means: cython.float[:, ::1] = result
        count: cython.Py_ssize_t = 0
        i: cython.Py_ssize_t
        with cython.nogil:
            for i in range(1, self.size + 1):
                low: cython.int = self.extents[i].middle - self.extents[i].start
                high: cython.int = self.extents[i + 1].start - self.extents[i].middle
                child_mean(self.nodes + i, low, 0, cython.address(means[count, 0]))
                count += low > 0
                child_mean(self.nodes + i, high, 1, cython.address(means[count, 0]))
                count += high > 0
        return result[:count]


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
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def prepare(tree: Tree, index: cython.Py_ssize_t, start: cython.Py_ssize_t, end: cython.Py_ssize_t) -> cython.void:
    """Works out all that the positions say about a new node."""
    node: cython.pointer(Node) = tree.nodes + index
    extent: cython.pointer(Extent) = tree.extents + index
    middle: cython.Py_ssize_t = start
    left: cython.Py_ssize_t = end - start
    bit: cython.int = tree.bit
    c: cython.Py_ssize_t
    if bit < 0:
        middle += (left + 1) >> 1
    else:
        while left > 1:
            middle += (left >> 1) * (1 - (tree.keys[middle + (left >> 1) - 1] >> bit & 1))
            left -= left >> 1
        middle += 1 - (tree.keys[middle] >> bit & 1)
    splits: cython.int = (middle > start) & (middle < end)
    extent.start, extent.middle, extent.stage = (
        start,
        middle,
        tree.keys[start] >> max(bit + 1, 0) & 7 | 8 * (1 - splits),
    )
    node.weight, node.known = end - start, 0
    tree.splits += splits
    per_low: cython.double = cython.cast(cython.double, splits) / (middle - start + 1 - splits)
    per_high: cython.double = cython.cast(cython.double, splits) / (end - middle + 1 - splits)
    per_all: cython.double = 1.0 / (end - start)
    for c in range(3):
        low: cython.double = tree.sums[3 * middle + c] - tree.sums[3 * start + c]
        high: cython.double = tree.sums[3 * end + c] - tree.sums[3 * middle + c]
        node.centre[c], node.span[c], node.diff[c] = (low + high) * per_all, high * per_high - low * per_low, 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def child_mean(parent: cython.pointer(Node), weight: cython.int, high: cython.int, mean: cython.p_float) -> cython.void:
    share: cython.float = (parent.weight - weight) / parent.weight * (2 * high - 1)
    c: cython.Py_ssize_t
    for c in range(3):
        mean[c] = parent.mean[c] + share * parent.diff[c]


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def cells_per_unit(bit: cython.int) -> cython.float:
    """One over the mean side of the nodes that split along `bit`."""
    bits: cython.int = max(bit + 1, 0)
    return CUBE_ROOTS[bits % 3] / (1 << bits // 3)
