"""Finds a node's neighbours from those of its octree cube, by tables: no hashing and no search.

An octree cube is cut in half along z, then y, then x. After `cuts` of those, each piece is a node. Its *place* is its
corner of the cube, x + 2y + 4z, with the bits of the uncut axes at zero.

The 3 x 3 x 3 nodes around a node are numbered by *slot*. For whole cubes and single cells, the slot of the offset
(x, y, z) is 9(z + 1) + 3(y + 1) + (x + 1). In between, the axes are rotated so that the one to be cut next counts
slowest, and so one network serves all three.
"""

import numpy as np

OFFSETS = np.indices((3, 3, 3)).reshape(3, 27).T - 1  # by slot, the slowest axis first
CORNERS = np.arange(8)[:, None] >> np.arange(3) & 1  # x, y and z by place


def _neighbour_corners(cuts: int) -> np.ndarray:
    """By place and slot: the neighbour's x, y and z, in half cubes from the lowest corner of the node's cube."""
    node_sides = [1 if axis > 2 - cuts else 2 for axis in range(3)]
    offsets_xyz = OFFSETS[:, [(2 - cuts - axis) % 3 for axis in range(3)]]
    return CORNERS[:, None] + offsets_xyz * node_sides


_NEIGHBOUR_CORNERS = np.array([_neighbour_corners(cuts) for cuts in range(4)])
# By cuts, place and slot: the slot of the cube that holds the neighbour, and the neighbour's place in that cube.
CUBE_SLOTS = np.ascontiguousarray(((_NEIGHBOUR_CORNERS >> 1) + 1) @ [1, 3, 9], np.uint8)
PLACES = np.ascontiguousarray((_NEIGHBOUR_CORNERS & 1) @ [1, 2, 4], np.uint8)
