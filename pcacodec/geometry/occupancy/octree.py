# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
"""An octree, one level at a time, in which each node knows its neighbours."""

from __future__ import annotations

import cython
import numpy as np
from cython.cimports.pcacodec.core.neighbours import OWN_SLOT, SLOTS

from pcacodec.core import neighbours

# By a child's place and slot: which neighbour of its parent holds the node there, and at which place.
PARENT_SLOTS = cython.declare(cython.uchar[:, ::1], neighbours.CUBE_SLOTS[3])
PLACES = cython.declare(cython.uchar[:, ::1], neighbours.PLACES[3])
FACE_SLOTS = cython.declare(cython.int[6], [12, 10, 4, 14, 16, 22])  # -x, -y, -z, +x, +y, +z


@cython.cclass
class OctreeLevel:
    """The nodes at one depth, numbered from 1 in Morton order. Node 0 stands for an absent one."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.keys = np.zeros(size + 1, np.int64)
        self.occupancy, self.faces = np.zeros((2, size + 1), np.uint8)
        self.neighbours = np.zeros((size + 1, SLOTS), np.int32)

    @staticmethod
    def root() -> OctreeLevel:
        level = OctreeLevel(1)
        level.neighbours[1, OWN_SLOT] = 1
        return level

    def child_keys(self, count: int) -> np.ndarray:
        """The keys of the `count` children, once this level is coded."""
        result = np.empty(count + 1, np.int64)  # an absent child is written too, and then written over
        keys: cython.longlong[::1] = result
        child: cython.Py_ssize_t = 0
        with cython.nogil:
            for node in range(1, self.size + 1):
                for place in range(8):
                    keys[child] = self.keys[node] << 3 | place
                    child += self.occupancy[node] >> place & 1
        return result[:count]

    def next_level(self, size: int) -> OctreeLevel:
        """The level of the `size` children, once this level is coded."""
        level = OctreeLevel(size)
        np.asarray(level.keys)[1:] = self.child_keys(size)
        children: cython.int[:, ::1] = np.zeros((self.size + 1, 8), np.int32)  # by node and place
        child: cython.int = 0
        with cython.nogil:
            for node in range(1, self.size + 1):
                for place in range(8):
                    present: cython.int = self.occupancy[node] >> place & 1
                    child += present
                    children[node, place] = child * present
            level.link_neighbours(self, cython.address(children[0, 0]))
        return level

    def link_neighbours(self, above: OctreeLevel, children: cython.p_const_int) -> cython.void:
        """A node's neighbours are among the children of its parent's neighbours."""
        parent: cython.Py_ssize_t = 1
        for node in range(1, self.size + 1):
            parent += self.keys[node] >> 3 != above.keys[parent]
            place = self.keys[node] & 7
            around_parent = cython.address(above.neighbours[parent, 0])
            around = cython.address(self.neighbours[node, 0])
            parent_slots, places = cython.address(PARENT_SLOTS[place, 0]), cython.address(PLACES[place, 0])
            for slot in range(SLOTS):
                around[slot] = children[8 * around_parent[parent_slots[slot]] + places[slot]]
            faces: cython.int = 0
            for face in range(6):
                faces |= (around[FACE_SLOTS[face]] > 0) << face
            self.faces[node] = faces


def occupancy_bytes(keys: np.ndarray) -> list[np.ndarray]:
    """Each level's occupancy bytes for distinct rising keys, from the cells' parents up to the root."""
    level_keys: cython.longlong[::1] = keys.copy()  # each level's keys replace those of the level below
    size: cython.Py_ssize_t = len(keys)
    levels = []
    while level_keys[size - 1] > 0:
        level = np.zeros(size, np.uint8)
        occupancy: cython.uchar[::1] = level
        parent: cython.Py_ssize_t = -1
        parent_key: cython.longlong = -1
        with cython.nogil:
            for node in range(size):
                key = level_keys[node]
                parent += key >> 3 != parent_key
                level_keys[parent] = parent_key = key >> 3
                occupancy[parent] |= 1 << (key & 7)
        size = parent + 1
        levels.append(level[:size])
    return levels
