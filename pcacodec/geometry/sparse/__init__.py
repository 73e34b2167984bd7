"""Occupied cells whose finest levels are too sparse for the occupancy network. docs/format/sparse.md specifies it."""

import numpy as np

from pcacodec.core.bits import Bits
from pcacodec.core.morton import MAX_DEPTH, to_cells
from pcacodec.core.sorting import BITS_A_LEVEL, run_starts
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.geometry.sparse.coder import SparseCoder
from pcacodec.motion.history import History
from pcacodec.stream.wire import Reader, Writer, check

CHILDREN = 8
MAX_LEVELS = 3
MOST_CHILDREN = 2  # of a node, on average, in a level that counts as sparse


class SparseOccupancy(Occupancy):
    """The network codes the coarse levels. It sees only nodes that touch, so the finest go by the nearest ones."""

    def __init__(self, coarse: Occupancy) -> None:
        self.weights, self.digest, self.inter = coarse.weights, coarse.digest, coarse.inter

    def encode(self, keys: np.ndarray, history: History | None = None) -> bytes:
        """The payload for one or more distinct rising Morton keys."""
        levels, bits = [], Bits()
        for _ in range(sparse_levels(keys)):
            starts = np.flatnonzero(run_starts(keys >> BITS_A_LEVEL))
            occupancy = np.add.reduceat(1 << keys % CHILDREN, starts).astype(np.uint8)
            keys = keys[starts] >> BITS_A_LEVEL
            levels.append((keys, occupancy))
        for nodes, occupancy in reversed(levels):
            SparseCoder(bits).code_level(to_cells(nodes), occupancy)
        out = Writer()
        out.uint(len(levels), len(keys))
        out.blob(super().encode(keys, history))
        return bytes(out) + bits.finish()

    def decode(self, data: bytes, count: int, history: History | None = None) -> np.ndarray:
        source = Reader(data)
        levels, node_count = source.uint(MAX_LEVELS), source.uint(count)
        check(node_count, "an octree has no nodes")
        keys = super().decode(source.blob(), node_count, history)
        check(int(keys[-1]).bit_length() <= BITS_A_LEVEL * (MAX_DEPTH - levels), "an octree is too deep")
        bits = Bits(source.take(source.left), CHILDREN * levels * count)
        for _ in range(levels):
            occupancy = np.zeros(len(keys), np.uint8)
            SparseCoder(bits).code_level(to_cells(keys), occupancy)
            parents, places = np.nonzero(np.unpackbits(occupancy[:, None], axis=1, bitorder="little"))
            check(len(parents) <= count, "an octree has too many cells")
            keys = CHILDREN * keys[parents] + places
        bits.finish()
        check(len(keys) == count, "an octree has too few cells")
        return keys


def sparse_levels(keys: np.ndarray) -> int:
    """How many of the finest levels of these rising keys are sparse."""
    changes = keys[1:] ^ keys[:-1]
    nodes = [1 + np.count_nonzero(changes >> BITS_A_LEVEL * level) for level in range(MAX_LEVELS + 1)]
    return next((level for level in range(MAX_LEVELS) if nodes[level] > MOST_CHILDREN * nodes[level + 1]), MAX_LEVELS)
