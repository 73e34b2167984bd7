"""Where a node's 27 neighbours are among the octree cubes around its own: no hashing and no search.

A cube is cut along z, then y, then x. After `cuts` of them, a piece's place is its cell in the cube (x + 2y + 4z), with
the uncut axes' bits at zero. Slots count through the axis of the next cut slowest, so one network serves all axes; for
whole cubes and single cells, a slot is 9z + 3y + x.
"""

import numpy as np

OFFSETS = np.indices((3, 3, 3)).reshape(3, 27).T - 1
CORNERS = np.arange(8)[:, None] >> np.arange(3) & 1


def _reached(cuts: int) -> np.ndarray:
    strides = [1 if axis > 2 - cuts else 2 for axis in range(3)]
    return CORNERS[:, None] + OFFSETS[:, [(2 - cuts - axis) % 3 for axis in range(3)]] * strides


_REACHED = np.array([_reached(cuts) for cuts in range(4)])
# By cuts, place and slot: the slot of the cube that holds the neighbour, and the neighbour's place in it.
HOLDERS = np.ascontiguousarray(((_REACHED >> 1) + 1) @ [1, 3, 9], np.uint8)
PLACES = np.ascontiguousarray((_REACHED & 1) @ [1, 2, 4], np.uint8)
