"""Blocks, the cubes between the centres of 2 x 2 x 2 cells. One is filled if it has a cell at any corner.

Block (x, y, z) has the cell (x, y, z) at its lowest corner. Blocks are listed by *bundle*: 16 x 16 x 16 cells, as lines
of bits along x, which hold all that the network sees for 8 x 8 x 8 blocks. A block's number is 512 times its bundle's,
plus x + 8y + 64z within the bundle.
"""

from typing import NamedTuple

import numpy as np

from pcacodec.columns.lattice import distinct_values
from pcacodec.core.morton import to_cells, to_keys
from pcacodec.core.neighbours import CORNERS
from pcacodec.core.sorting import BITS_A_LEVEL, rows_of, run_starts

BRICK_BITS = 3
BRICK = 1 << BRICK_BITS  # cells along a brick's side. A bundle is 2 x 2 x 2 bricks, and the next overlaps it by half.
MARGIN = 2  # the cells that a block's window has below its lowest corner


class Blocks(NamedTuple):
    bundles: np.ndarray  # uint16, by bundle, z and y
    bundle_bricks: np.ndarray  # (n, 3): each bundle's highest brick, in Morton order
    numbers: np.ndarray  # rising

    def corners(self) -> np.ndarray:
        """The (3, n) lowest corner of each block."""
        within = np.indices((BRICK,) * 3, np.int32).reshape(3, -1)[::-1].take(self.numbers & BRICK**3 - 1, axis=1)
        return within + ((self.bundle_bricks.T - 1) * BRICK + MARGIN).take(self.numbers >> 3 * BRICK_BITS, axis=1)

    def neighbours(self, axis: int, step: int) -> np.ndarray:
        """The row of each block's neighbour a step of 1 or -1 away, or the number of blocks if it has none."""
        bricks = self.bundle_bricks + step * np.eye(3, dtype=np.int32)[axis]
        next_bundles = rows_of(to_keys(self.bundle_bricks), to_keys(bricks))
        rows = np.full((len(self.bundles) + 1, BRICK, BRICK, BRICK), len(self.numbers), np.int32)
        rows.ravel()[self.numbers] = np.arange(len(self.numbers))
        edge = (slice(None),) * (3 - axis) + (0 if step > 0 else -1,)
        rows[:-1][edge] = rows[edge][next_bundles]  # this face rolls round to the other side
        return np.roll(rows, -step, 3 - axis).ravel()[self.numbers]


def list_blocks(keys: np.ndarray) -> Blocks:
    """The blocks around cells with these rising Morton keys."""
    brick_keys = keys >> BITS_A_LEVEL * BRICK_BITS
    starts = run_starts(brick_keys)
    brick_keys = brick_keys[starts]
    x, y, z = (to_cells(keys) & BRICK - 1).T
    is_cell = np.zeros((len(brick_keys) + 1, BRICK, BRICK, BRICK), bool)  # the last brick stands for an absent one
    is_cell[np.cumsum(starts) - 1, z, y, x] = True
    bricks = np.packbits(is_cell, bitorder="little").reshape(-1, BRICK, BRICK)

    bundle_bricks = to_cells(distinct_values(to_keys((to_cells(brick_keys)[:, None] + CORNERS).reshape(-1, 3))))
    parts = [bricks[rows_of(brick_keys, to_keys(bundle_bricks - 1 + corner))] for corner in CORNERS]
    by_halves = np.reshape(parts, (2, 2, 2, -1, BRICK, BRICK))  # of z, y and x, then by bundle, z and y
    bundles = by_halves.transpose(3, 0, 4, 1, 5, 2).reshape(-1, 2 * BRICK, 4 * BRICK).view("<u2")

    has_corner = bundles | bundles >> 1
    has_corner = has_corner[:, MARGIN : MARGIN + BRICK] | has_corner[:, MARGIN + 1 : MARGIN + BRICK + 1]
    has_corner = has_corner[:, :, MARGIN : MARGIN + BRICK] | has_corner[:, :, MARGIN + 1 : MARGIN + BRICK + 1]
    marks = np.unpackbits((has_corner >> MARGIN).astype(np.uint8).ravel(), bitorder="little")
    return Blocks(np.ascontiguousarray(bundles), bundle_bricks, np.flatnonzero(marks.view(bool)))
