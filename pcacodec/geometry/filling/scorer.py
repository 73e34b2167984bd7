# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""The filling network. From the cells around a block, it scores how likely each of the block's voxels is."""

from collections.abc import Mapping

import cython
import numpy as np
from cython.cimports.libc.string import memcpy
from cython.cimports.pcacodec.core.network import GROUP, ONE, Network

from pcacodec.core import tables

INPUTS = WINDOW * WINDOW * WINDOW
SET_BITS = cython.declare(cython.ushort[2048], tables.SET_BITS.ravel().tolist())
BIT_COUNTS = cython.declare(cython.uchar[256], tables.BIT_COUNTS.tolist())


def output_count(side: int) -> int:
    """One for each voxel of a block, at x + side * (y + side * z), and as many more as make whole groups."""
    return (side * side * side + GROUP - 1) // GROUP * GROUP


def network_name(side: int) -> str:
    return f"fill{side}"


@cython.cclass
class Scorer(Network):
    def __init__(self, tensors: Mapping, side: int) -> None:
        """`side` is that of a block, in voxels."""
        Network.__init__(self, tensors, network_name(side), INPUTS, output_count(side))
        self.voxels = side * side * side
        for row in range(WINDOW * WINDOW * WINDOW):
            self.first.values[row] = ONE

    def score(
        self, bundles: cython.ushort[:, :, ::1], blocks: cython.longlong[::1], least: cython.int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The blocks that have a score above `least`, and their int8 scores, by voxel and block.

        blocks.py says what bundles are, and how blocks are numbered.
        """
        all_kept, all_scores = np.empty(blocks.shape[0], np.int64), np.empty((self.voxels, blocks.shape[0]), np.int8)
        kept: cython.longlong[::1] = all_kept
        scores: cython.schar[:, ::1] = all_scores
        voxels, outputs = self.voxels, self.outputs
        count: cython.Py_ssize_t = 0
        with cython.nogil:
            for n in range(blocks.shape[0]):
                self.list_window(cython.address(bundles[0, 0, 0]), blocks[n])
                self.forward()
                highest: cython.short = outputs[0]
                for voxel in range(voxels):
                    highest = max(highest, outputs[voxel])
                if highest >> TO_SCORE > least:
                    for voxel in range(voxels):
                        scores[voxel, count] = min(max(outputs[voxel] >> TO_SCORE, -128), 127)
                    kept[count] = blocks[n]
                    count += 1
        return all_kept[:count], all_scores[:, :count]

    def list_window(self, bundles: cython.p_const_ushort, block: cython.longlong) -> cython.void:
        rows = cython.declare(cython.ushort[8])
        lines = bundles + ((block >> 9) * BUNDLE + (block >> 6 & 7)) * BUNDLE + (block >> 3 & 7)
        active: cython.int = 0
        for z in range(WINDOW):
            for y in range(WINDOW):
                cells = lines[BUNDLE * z + y] >> (block & 7) & (1 << WINDOW) - 1
                first_row: cython.ushort = WINDOW * (y + WINDOW * z)
                for k in range(8):  # as in the network's ReLU, a table spares a branch on each cell
                    rows[k] = first_row + SET_BITS[8 * cells + k]
                memcpy(self.first.rows + active, rows, cython.sizeof(rows))
                active += BIT_COUNTS[cells]
        self.first.active = active
