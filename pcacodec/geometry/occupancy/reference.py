# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""What a predicted frame's network sees of the frame before. reference.pxd lists it.

Before a level is coded, the motion is fitted to its nodes. What that leaves, each node takes over from its coded
neighbours as a *drift*, and improves once its own children are known.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.pcacodec.core.neighbours import SLOTS
from cython.cimports.pcacodec.core.network import ONE, Layer
from cython.cimports.pcacodec.geometry.occupancy.octree import OctreeLevel
from cython.cimports.pcacodec.motion.voxels import CELL, FRACTION_BITS

from pcacodec.core.neighbours import CORNERS

INPUTS = REFERENCE_INPUTS
CHILD_CELLS = cython.declare(cython.int[8], ((CORNERS + 1) @ [1, 4, 16]).tolist())  # in the block, by place
# Four bits as four 16-bit numbers in one word, so that one multiplication weighs a row of the block.
AS_LANES = cython.declare(uint64_t[16], [sum((bits >> k & 1) << 16 * k for k in range(4)) for bits in range(16)])

DRIFT_BITS = cython.declare(cython.int, 4)  # a drift is finer than a position by this many bits
DRIFT_KEPT = cython.declare(cython.int, 15)  # sixteenths of the neighbours' drift
DRIFT_GAIN = cython.declare(cython.int, 72)
MAX_DRIFT = cython.declare(cython.int, 512)  # two cells
MISFIT_ONE = cython.declare(cython.int, 128)  # for one child that is quite wrong
HALF_TRUSTED = cython.declare(cython.int, 64)  # the misfit at which the trust is a half


@cython.cclass
class Reference:
    def __init__(self, before: Any) -> None:
        """`before` is the Pyramid of the frame before."""
        from pcacodec.motion.tracking import Tracker  # only now, since a still needs none of it

        self.before, self.tracker = before, Tracker(before)
        self.misfit_lately = 16 * MISFIT_ONE

    def start_level(self, level: OctreeLevel, height: int) -> None:
        """`height` is that of the level's children."""
        keys = np.asarray(level.keys)[1:]
        if height > 0:  # on the last level, the drift does as well in less time
            self.tracker.refine(keys, height + 1)
        self.voxels, self.origins = self.before.voxels(height), self.tracker.field.origins(keys, height + 1, finer=1)
        self.unmoved_bytes = _bytes_of(keys, self.before.keys(height))
        self.notes = np.zeros((level.size + 1, NOTES), np.int16)
        self.voxels.aim(cython.address(self.cursor), 0, 0, 0)

    def describe(
        self, level: OctreeLevel, node: cython.int, layer: cython.pointer(Layer), first_row: cython.int
    ) -> cython.void:
        """Adds the node's inputs to the layer's."""
        around = cython.declare(cython.short[NOTES])
        position = cython.declare(cython.int[3])
        for k in range(NOTES):
            around[k] = 0
        all_notes, neighbours = cython.address(self.notes[0, 0]), cython.address(level.neighbours[node, 0])
        for slot in range(SLOTS):
            notes = all_notes + NOTES * neighbours[slot]
            for k in range(NOTES):
                around[k] += notes[k]
        coded: cython.int = around[CODED]
        per_coded: cython.int = ONE // max(coded, 1)
        for axis in range(3):
            self.drift[axis] = around[DRIFT + axis] * (per_coded * DRIFT_KEPT >> 4) + ONE // 2 >> 12  # divided by ONE
            position[axis] = self.origins[node - 1, axis] + (self.drift[axis] + (1 << DRIFT_BITS - 1) >> DRIFT_BITS)
        self.fill_block(position[0] - CELL, position[1] - CELL, position[2] - CELL)

        values, rows = layer.values + first_row, layer.rows
        active: cython.Py_ssize_t = layer.active
        memcpy(values + BLOCK, self.block, cython.sizeof(self.block))
        for cell in range(64):
            rows[active] = first_row + BLOCK + cell
            active += self.block[cell] > 0
        lately = self.misfit_lately >> 4
        misfit: cython.int = (around[MISFIT] + lately) // (coded + 1)
        trust: cython.int = ONE * HALF_TRUSTED // (HALF_TRUSTED + misfit)
        unmoved_share: cython.int = around[UNMOVED] * per_coded
        for place in range(8):
            values[TRUSTED_CHILDREN + place] = (2 * self.block[CHILD_CELLS[place]] - ONE) * trust >> 11
            values[UNMOVED_CHILDREN + place] = (2 * (self.unmoved_bytes[node - 1] >> place & 1) - 1) * unmoved_share
        values[MISFIT_NEARBY] = misfit * (ONE // 2 // MISFIT_ONE)
        values[MISFIT_LATELY] = lately * (ONE // 2 // MISFIT_ONE)
        values[UNMOVED_SHARE] = unmoved_share
        for row in range(TRUSTED_CHILDREN, REFERENCE_INPUTS):
            rows[active] = first_row + row
            active += values[row] != 0
        layer.active = active

    def fill_block(self, x: cython.int, y: cython.int, z: cython.int) -> cython.void:
        """Interpolates the frame before at 4 x 4 x 4 positions, a cell apart, from this one up. A full cell is ONE."""
        slices = cython.declare(uint64_t[5])
        rows = cython.declare(uint64_t[5])
        planes = cython.declare(uint64_t[20])  # by y + 4z
        cursor = cython.address(self.cursor)
        self.voxels.window(cursor, x >> FRACTION_BITS, y >> FRACTION_BITS, z >> FRACTION_BITS, 5, slices)
        x, y, z = x & CELL - 1, y & CELL - 1, z & CELL - 1
        for k in range(5):
            for j in range(5):
                cells = slices[k] >> 8 * j
                rows[j] = AS_LANES[cells & 15] * (CELL - x) + AS_LANES[cells >> 1 & 15] * x
            for j in range(4):
                planes[4 * k + j] = rows[j] * (CELL - y) + rows[j + 1] * y
        for j in range(16):
            row = planes[j] * (CELL - z) + planes[j + 4] * z
            for k in range(4):
                self.block[4 * j + k] = row >> 16 * k & 0xFFFF

    def note(self, node: cython.int, occupancy: cython.int) -> cython.void:
        """Compares the coded node with its block. The drift takes a step down the gradient of their squared error."""
        pull = cython.declare(cython.int[3], [0, 0, 0])
        misfit: cython.int = 0
        for place in range(8):
            cell = self.block + CHILD_CELLS[place]
            error: cython.int = (occupancy >> place & 1) * ONE - cell[0]
            misfit += error * error
            for axis in range(3):
                pull[axis] += error * (cell[1 << 2 * axis] - cell[-(1 << 2 * axis)])
        notes = cython.address(self.notes[node, 0])
        for axis in range(3):
            step = (pull[axis] >> 12) * DRIFT_GAIN + (1 << 11) >> 12
            notes[DRIFT + axis] = min(max(self.drift[axis] + step, -MAX_DRIFT), MAX_DRIFT)
        notes[CODED], notes[UNMOVED] = 1, occupancy == self.unmoved_bytes[node - 1]
        notes[MISFIT] = misfit // (ONE * ONE // MISFIT_ONE)
        self.misfit_lately += notes[MISFIT] - (self.misfit_lately >> 4)


def _bytes_of(nodes: cython.const[cython.longlong][::1], cells: cython.const[cython.longlong][::1]) -> np.ndarray:
    """The occupancy byte that some cells give each node. Both are rising keys."""
    occupancy: cython.uchar[::1] = np.zeros(nodes.shape[0], np.uint8)
    cell: cython.Py_ssize_t = 0
    with cython.nogil:
        for node in range(nodes.shape[0]):
            while cell < cells.shape[0] and cells[cell] >> 3 <= nodes[node]:
                occupancy[node] |= (cells[cell] >> 3 == nodes[node]) << (cells[cell] & 7)
                cell += 1
    return np.asarray(occupancy)
