# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""The encoder's choice of cells, by rate and distortion: a doubtful cell is kept if the occupancy coder expects it."""

from collections.abc import Mapping

import cython
import numpy as np
from cython.cimports.pcacodec.core.bits import Bits, chance
from cython.cimports.pcacodec.core.network import TO_LOGIT
from cython.cimports.pcacodec.geometry.occupancy.coder import OUTPUT_COUNT, SEVEN_ZEROS, OccupancyCoder
from cython.cimports.pcacodec.geometry.occupancy.octree import OctreeLevel

from pcacodec.core.sorting import BITS_A_LEVEL, run_starts

NAT = 256  # in logits
NODE_COST = 1 * NAT  # about what the byte of one more node takes
MOST_WORTH = 2**20
NEVER = cython.declare(cython.int, -(2**24))  # the worth of what is no candidate


@cython.cclass
class CellChooser(OccupancyCoder):
    """Encodes one tile. `code` takes the candidates' keys, and returns those that it chose."""

    def __init__(self, tensors: Mapping, keys: np.ndarray, worths: np.ndarray) -> None:
        """`worths` are in nats: the distortion that each candidate saves, or adds if it is negative."""
        OccupancyCoder.__init__(self, tensors)
        levels = [(keys, worths * NAT)]
        while keys[len(keys) - 1] > 0:
            keys, worths = _parents(*levels[len(levels) - 1])
            levels.append((keys, worths))
        level_keys, level_worths = zip(*levels, strict=True)
        self.keys = np.concatenate(level_keys)
        self.worths = np.concatenate(level_worths).clip(-MOST_WORTH, MOST_WORTH).astype(np.int32)
        self.level_starts = np.cumsum([0, *map(len, level_keys)])

    def code_level(
        self, bits: Bits, above: OctreeLevel, level: OctreeLevel, height: cython.int, truth: cython.p_const_uchar
    ) -> cython.longlong:
        self.node_key = cython.address(level.keys[1])
        self.candidate, self.candidates_end = self.level_starts[height], self.level_starts[height + 1]
        return OccupancyCoder.code_level(self, bits, above, level, height, truth)

    def code_byte(self, bits: Bits, truth: cython.int) -> cython.int:
        best = cython.declare(Best)
        self.list_children()
        self.compute_outputs(0, OUTPUT_COUNT)
        best.occupancy, best.cost = truth, -NEVER
        self.search(0, 1, 0, 0, cython.address(best))
        return OccupancyCoder.code_byte(self, bits, best.occupancy)

    def list_children(self) -> cython.void:
        """Finds the worths of the next node's children, and moves on."""
        for place in range(8):
            self.child_worths[place] = NEVER
        while self.candidate < self.candidates_end and self.keys[self.candidate] >> 3 <= self.node_key[0]:
            if self.keys[self.candidate] >> 3 == self.node_key[0]:
                self.child_worths[self.keys[self.candidate] & 7] = self.worths[self.candidate]
            self.candidate += 1
        self.node_key += 1
        for place in range(7, -1, -1):
            self.worth_from[place] = self.worth_from[place + 1] + max(self.child_worths[place], 0)

    def search(
        self, place: cython.int, prefix: cython.int, occupancy: cython.int, cost: cython.int, best: cython.pointer(Best)
    ) -> cython.void:
        """Branch and bound over the bits from `place` on. The cost is the code length less the children's worth."""
        if cost - self.worth_from[place] >= best.cost:
            return
        if place == 8:
            best.occupancy, best.cost = occupancy, cost
            return
        worth = self.child_worths[place]
        if prefix == SEVEN_ZEROS:
            self.search(8, 0, 1 << place, cost - worth, best)
            return
        logit = self.outputs[prefix] >> TO_LOGIT
        likelier_cost = (65536 - chance(max(logit, -logit))) // 192  # near enough to the logarithm of its chance
        first: cython.int = worth + logit > 0
        for k in range(2):
            bit = first ^ k
            length = likelier_cost + max(logit * (1 - 2 * bit), 0)
            self.search(place + 1, 2 * prefix + bit, occupancy | bit << place, cost + length - bit * worth, best)


def _parents(keys: np.ndarray, worths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A node is worth its worthy children. It must have one child, so without any it is worth its best."""
    parents = keys >> BITS_A_LEVEL
    starts = np.flatnonzero(run_starts(parents))
    worthy, best = np.add.reduceat(np.maximum(worths, 0), starts), np.maximum.reduceat(worths, starts)
    return parents[starts], worthy + np.minimum(best, 0) - NODE_COST
