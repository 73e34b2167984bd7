# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type, var-annotated"
# ruff: noqa: F821
"""A binary tree over the bits of the Morton keys, held one level at a time from the root down.

A level's nodes are numbered from 1 in Morton order, and 0 stands for an absent one. A node *splits* if it has two
children. Below bit 0, the points that share a cell are halved. Every third level's nodes are octree cubes, through
which the nodes of the next levels find their neighbours.
"""

import cython
import numpy as np
from cython.cimports.pcacodec.core.neighbours import OWN_SLOT, SLOTS
from cython.cimports.pcacodec.core.vector import prefetch

from pcacodec.core import neighbours
from pcacodec.core.morton import to_cells
from pcacodec.core.tables import aligned_empty

# A stage holds the nodes whose coordinates have the same parities, so none of them is another's neighbour.
STAGE_PARITIES = cython.declare(cython.int[8], [0, 7, 3, 4, 5, 2, 6, 1])
INVERSE_CUBE_ROOTS = cython.declare(cython.float[3], [1, 0.7937005, 0.6299605])  # of 1, 2 and 4
ROOT_RESIDUAL_STEPS = 4
LOOK_AHEAD = cython.declare(cython.int, 8)  # nodes, for prefetching

CUBE_SLOTS = cython.declare(cython.uchar[:, :, ::1], neighbours.CUBE_SLOTS)
PLACES = cython.declare(cython.uchar[:, :, ::1], neighbours.PLACES)
# The same by rank: nearest first, and those along the split before those across it. A small network sees the first few.
_RANKED_SLOTS = np.lexsort((neighbours.OFFSETS[:, 0] == 0, np.abs(neighbours.OFFSETS).sum(1)))[1:]
RANKED_CUBE_SLOTS = cython.declare(cython.uchar[:, :, ::1], neighbours.CUBE_SLOTS.take(_RANKED_SLOTS, 2))
RANKED_PLACES = cython.declare(cython.uchar[:, :, ::1], neighbours.PLACES.take(_RANKED_SLOTS, 2))


@cython.cclass
class ColourTree:
    def __init__(self, keys: np.ndarray, mean: np.ndarray) -> None:
        """The root of rising `keys`, with the given mean colour."""
        self.take_points(np.ascontiguousarray(keys), running_sums(to_cells(keys)))
        self.bit = int(keys[0] ^ keys[self.points - 1]).bit_length() - 1
        self.size, self.per_side = 1, per_mean_side(self.bit)
        self.cuts = 3 if self.bit < 0 else 2 - self.bit % 3
        self.cube_neighbours, self.cube_members = np.zeros((2, SLOTS), np.int32), np.zeros((2, 8), np.int32)
        self.cube_neighbours[1, OWN_SLOT] = self.cube_members[1, 0] = 1

        root = self.nodes + 1
        for c in range(3):
            root.mean[c], root.recent_residual[c] = mean[c], ROOT_RESIDUAL_STEPS * RESIDUAL_ONE
        root.log_variance = 0
        self.extents[1].cube, self.extents[1].place, self.extents[2].start = 1, 0, self.points
        measure(self, 1, 0, self.points)

    def part(self, first: cython.int, end: cython.int) -> tuple[slice, "ColourTree"]:
        """The points of some nodes, and a tree in which those have no other neighbours. The nodes must be cubes."""
        start, stop = self.extents[first].start, self.extents[end].start
        part: ColourTree = ColourTree.__new__(ColourTree)
        part.take_points(np.asarray(self.keys)[start:stop], np.asarray(self.position_sums)[start : stop + 1])
        part.bit, part.size, part.per_side = self.bit, end - first, self.per_side
        around = np.asarray(self.cube_neighbours[first - 1 : end]) - (first - 1)
        around[(around < 0) | (around > part.size)] = around[0] = 0
        part.cube_neighbours, part.cube_members = around, np.zeros((part.size + 1, 8), np.int32)
        part.extents[part.size + 1].start = part.points
        with cython.nogil:
            for index in range(1, part.size + 1):
                extent = self.extents + first - 1 + index
                part.nodes[index] = self.nodes[first - 1 + index]
                part.extents[index].cube, part.extents[index].place, part.cube_members[index, 0] = index, 0, index
                measure(part, index, extent.start - start, extent[1].start - start)
        return slice(start, stop), part

    def take_points(self, keys: np.ndarray, position_sums: np.ndarray) -> None:
        self.points, self.keys, self.position_sums, self.memory = len(keys), keys, position_sums, []
        most_nodes: cython.Py_ssize_t = self.points + 2  # with the absent node, and one that marks the end
        self.nodes = cython.cast(cython.pointer(Node), self.allocate(most_nodes * cython.sizeof(Node)))
        self.extents = cython.cast(cython.pointer(Extent), self.allocate(most_nodes * cython.sizeof(Extent)))
        stage_bytes = min(self.points, BLOCK_NODES) * cython.sizeof(Neighbours)
        self.stage_neighbours = cython.cast(cython.pointer(Neighbours), self.allocate(stage_bytes))

    def allocate(self, size: cython.Py_ssize_t) -> cython.p_void:
        """Memory that lasts as long as the tree."""
        memory: cython.uchar[::1] = aligned_empty(size)
        self.memory.append(memory)
        return cython.address(memory[0])

    def stage_count(self) -> cython.int:
        """The number of stages in all the level's blocks."""
        return STAGES * ((self.size + BLOCK_NODES - 1) // BLOCK_NODES)

    def list_stage(self, number: cython.int, reach: cython.int) -> cython.void:
        """Lists the nodes that split in a stage, and their neighbours of the first `reach` ranks."""
        first: cython.int = 1 + number // STAGES * BLOCK_NODES
        end: cython.int = min(first + BLOCK_NODES, self.size + 1)
        parities: cython.uchar = STAGE_PARITIES[number % STAGES]
        extents = self.extents
        count: cython.Py_ssize_t = 0
        if number % STAGES == 0:  # a block reaches the cache far sooner in order than as its stages ask for it
            for index in range(first, end):
                prefetch(self.nodes + index)
                prefetch(cython.address(self.cube_members[extents[index].cube, 0]))
                prefetch_cube(cython.address(self.cube_neighbours[extents[index].cube, 0]))
        for index in range(first, end):
            self.stage_nodes[count] = index
            count += extents[index].stage == parities
        for n in range(count):
            if n + LOOK_AHEAD < count:
                coming = extents[self.stage_nodes[n + LOOK_AHEAD]].cube
                prefetch_cube(cython.address(self.cube_neighbours[coming, 0]))
            extent = extents + self.stage_nodes[n]
            self.find_neighbours(extent.cube, extent.place, reach, self.stage_neighbours + n)
        self.stage_size = count

    def find_neighbours(
        self, cube: cython.int, place: cython.int, reach: cython.int, found: cython.pointer(Neighbours)
    ) -> cython.void:
        around = cython.address(self.cube_neighbours[cube, 0])
        members = cython.address(self.cube_members[0, 0])
        cube_slots = cython.address(RANKED_CUBE_SLOTS[self.cuts, place, 0])
        places = cython.address(RANKED_PLACES[self.cuts, place, 0])
        count: cython.Py_ssize_t = 0
        for rank in range(reach):
            holder: cython.Py_ssize_t = around[cube_slots[rank]]
            node = members[8 * holder + places[rank]]
            found.nodes[count], found.ranks[count] = node, rank  # the next one writes over an absent one
            count += node > 0
        found.count = count

    def is_complete(self) -> bool:
        """Whether the level's children are single points."""
        return self.size + self.splits == self.points

    def descend(self, lowest_bit: int | None = None) -> bool:
        """Moves on from a coded level, unless its children are single points, or it splits along `lowest_bit`."""
        if self.is_complete() or (lowest_bit is not None and self.bit <= lowest_bit):
            return False
        with cython.nogil:
            self.number_children()
            self.replace_by_children()
        if self.cuts == 3 and self.bit >= 0:
            self.start_cubes()
        return True

    def upper_place(self) -> cython.int:
        """What an upper child adds to its parent's place."""
        return 0 if self.bit < 0 else 1 << self.bit % 3

    def number_children(self) -> cython.void:
        """Makes `cube_members` list the next level's nodes. Of several nodes in one cell, it lists the first."""
        upper_place = self.upper_place()
        last_child: cython.int = self.size + self.splits
        for index in range(self.size, 0, -1):
            extent = self.extents + index
            has_lower: cython.int = extent.middle > extent.start
            has_upper: cython.int = extent.middle < extent[1].start
            self.cube_members[extent.cube, extent.place | upper_place] = last_child * has_upper
            self.cube_members[extent.cube, extent.place] = (last_child - has_upper) * has_lower
            last_child -= has_lower + has_upper
        self.cuts = min(self.cuts + 1, 3)

    def replace_by_children(self) -> cython.void:
        """Works from the last node to the first, so that one array holds both levels."""
        parent = cython.declare(Node)
        extent = cython.declare(Extent)
        upper_place = self.upper_place()
        parents = self.size
        end = self.points
        self.bit, self.size, self.splits = self.bit - 1, self.size + self.splits, 0
        self.per_side = per_mean_side(self.bit)
        child: cython.Py_ssize_t = self.size
        self.extents[child + 1].start = end
        for index in range(parents, 0, -1):
            parent, extent = self.nodes[index], self.extents[index]
            while end > extent.start:
                is_upper: cython.int = extent.middle < end
                start = extent.middle if is_upper else extent.start
                self.nodes[child] = parent
                child_mean(cython.address(parent), end - start, is_upper, self.nodes[child].mean)
                self.extents[child].cube, self.extents[child].place = extent.cube, extent.place | upper_place * is_upper
                measure(self, child, start, end)
                child, end = child - 1, start

    def start_cubes(self) -> cython.void:
        """Makes each node a cube of its own."""
        cube_neighbours: cython.int[:, ::1] = np.zeros((self.size + 1, SLOTS), np.int32)
        cube_members: cython.int[:, ::1] = np.zeros((self.size + 1, 8), np.int32)
        old_members = cython.address(self.cube_members[0, 0])
        with cython.nogil:
            for index in range(1, self.size + 1):
                extent = self.extents + index
                around_old_cube = cython.address(self.cube_neighbours[extent.cube, 0])
                around = cython.address(cube_neighbours[index, 0])
                cube_slots = cython.address(CUBE_SLOTS[3, extent.place, 0])
                places = cython.address(PLACES[3, extent.place, 0])
                for slot in range(SLOTS):
                    holder: cython.Py_ssize_t = around_old_cube[cube_slots[slot]]
                    around[slot] = old_members[8 * holder + places[slot]]
                extent.cube, extent.place, cube_members[index, 0] = index, 0, index
        self.cube_neighbours, self.cube_members, self.cuts = cube_neighbours, cube_members, 0

    def root_mean(self) -> np.ndarray:
        """The one node's mean, while the tree is at its first level."""
        return np.array([self.nodes[1].mean], np.float32)

    def child_means(self) -> np.ndarray:
        """The mean colours of the children, once the level is coded."""
        result = np.empty((self.size + self.splits + 1, 3), np.float32)  # an absent child is written too
        means: cython.float[:, ::1] = result
        count: cython.Py_ssize_t = 0
        with cython.nogil:
            for index in range(1, self.size + 1):
                extent = self.extents + index
                lower_weight, upper_weight = extent.middle - extent.start, extent[1].start - extent.middle
                child_mean(self.nodes + index, lower_weight, False, cython.address(means[count, 0]))
                count += lower_weight > 0
                child_mean(self.nodes + index, upper_weight, True, cython.address(means[count, 0]))
                count += upper_weight > 0
        return result[:count]


def running_sums(values: cython.const[cython.int][:, ::1]) -> np.ndarray:
    """Row k is the sum of the first k rows of (n, 3) values, so any node's sum is one subtraction."""
    result = np.empty((values.shape[0] + 1, 3), np.int64)
    result[0] = 0
    sums: cython.longlong[:, ::1] = result
    with cython.nogil:
        for i in range(values.shape[0]):
            for c in range(3):
                sums[i + 1, c] = sums[i, c] + values[i, c]
    return result


def prefetch_cube(around: cython.p_const_int) -> cython.void:
    """Starts loading a cube's neighbours, which may lie across three cache lines."""
    prefetch(around)
    prefetch(around + OWN_SLOT)
    prefetch(around + SLOTS - 1)


def prefetch_sums(sums: cython.p_const_longlong, extent: cython.pointer(Extent)) -> cython.void:
    """Starts loading the three rows of running sums that give the sums of a node's children."""
    for c in range(0, 3, 2):  # a row may lie across two cache lines
        prefetch(sums + 3 * extent.start + c)
        prefetch(sums + 3 * extent.middle + c)
        prefetch(sums + 3 * extent[1].start + c)


def measure(
    tree: ColourTree, index: cython.Py_ssize_t, start: cython.Py_ssize_t, end: cython.Py_ssize_t
) -> cython.void:
    """Fills in all that the positions say about a new node, which holds the points from `start` to `end`."""
    node, extent = tree.nodes + index, tree.extents + index
    keys, sums = cython.address(tree.keys[0]), cython.address(tree.position_sums[0, 0])
    middle = find_middle(keys, start, end, tree.bit)
    splits: cython.int = (middle > start) & (middle < end)
    parities = keys[start] >> max(tree.bit + 1, 0) & 7
    extent.start, extent.middle, extent.stage = start, middle, parities + NO_STAGE * (1 - splits)
    node.weight, node.is_coded = end - start, False
    tree.splits += splits
    # Both are zero if the node does not split, and then so is its span.
    per_lower: cython.double = cython.cast(cython.double, splits) / (middle - start + 1 - splits)
    per_upper: cython.double = cython.cast(cython.double, splits) / (end - middle + 1 - splits)
    per_point: cython.double = 1.0 / (end - start)
    for axis in range(3):
        lower_sum: cython.double = sums[3 * middle + axis] - sums[3 * start + axis]
        upper_sum: cython.double = sums[3 * end + axis] - sums[3 * middle + axis]
        node.centre[axis] = (lower_sum + upper_sum) * per_point
        node.span[axis] = upper_sum * per_upper - lower_sum * per_lower
    for c in range(3):
        node.difference[c] = 0


def find_middle(
    keys: cython.p_const_longlong, start: cython.Py_ssize_t, end: cython.Py_ssize_t, bit: cython.int
) -> cython.Py_ssize_t:
    """The upper child's first point: the first whose key has `bit` set, by binary search."""
    length = end - start
    if bit < 0:
        return start + (length + 1) // 2
    while length > 1:
        half = length >> 1
        start += half * (1 - (keys[start + half - 1] >> bit & 1))
        length -= half
    return start + 1 - (keys[start] >> bit & 1)


def child_mean(
    parent: cython.pointer(Node), weight: cython.int, is_upper: cython.int, mean: cython.p_float
) -> cython.void:
    """The mean colour of a child that has `weight` points."""
    share: cython.float = (parent.weight - weight) / parent.weight * (2 * is_upper - 1)
    for c in range(3):
        mean[c] = parent.mean[c] + share * parent.difference[c]


def per_mean_side(bit: cython.int) -> cython.float:
    """One over the cube root of the volume, in cells, of a node that splits along `bit`."""
    volume_bits: cython.int = max(bit + 1, 0)
    return INVERSE_CUBE_ROOTS[volume_bits % 3] / (1 << volume_bits // 3)
