"""Lossless coding of a tile's occupied cells, as an octree. docs/format/occupancy.md specifies it."""

from collections.abc import Callable, Mapping
from copy import copy
from pathlib import Path

import numpy as np

from pcacodec.core.bits import Bits
from pcacodec.core.morton import MAX_DEPTH
from pcacodec.core.weights import Weights, load_weights
from pcacodec.geometry.occupancy.coder import OccupancyCoder
from pcacodec.geometry.occupancy.reference import Reference
from pcacodec.motion.history import History, Past
from pcacodec.motion.learning import InterWeights, Learnt

MAX_BITS_PER_CELL = 8 * MAX_DEPTH  # a byte at each level


class Occupancy:
    def __init__(self, preset: str, weights_folder: Path | None = None, digest: bytes | None = None) -> None:
        self.weights = load_weights(f"geometry-{preset}", weights_folder, digest)
        self.digest = self.weights.digest
        self.inter = InterWeights(f"geometry-inter-{preset}", weights_folder)

    def with_still(self, weights: Weights) -> "Occupancy":
        """One that takes the network for still frames from another file."""
        other = copy(self)
        other.weights, other.digest = weights, weights.digest
        return other

    def encode(self, keys: np.ndarray, history: History | None = None) -> bytes:
        """The payload for one or more distinct rising Morton keys."""
        bits = Bits()
        code_cells(bits, keys, len(keys), self.weights, self.inter, history)
        return bits.finish()

    def decode(self, data: bytes, count: int, history: History | None = None) -> np.ndarray:
        bits = Bits(data, MAX_BITS_PER_CELL * count)
        keys = code_cells(bits, None, count, self.weights, self.inter, history)
        bits.finish()
        return keys


def code_cells(
    bits: Bits,
    keys: np.ndarray | None,
    count: int,
    still: Weights,
    inter: InterWeights,
    history: History | None,
    open_coder: Callable[[Mapping], OccupancyCoder] = OccupancyCoder,
) -> np.ndarray:
    """`OccupancyCoder.code` for a still or a frame of a sequence, with the `still` weights unless it is predicted."""
    past = None if history is None else history.past()
    learnt, reference = Learnt.nothing("occupancy", still), None
    if past is not None and bits.code(keys is not None and _continues(past, keys), 0):
        learnt, reference = inter.code(bits, past.learnt), Reference(past.pyramid)
    coder = open_coder(learnt.tensors)
    learnt.resume(coder)
    coded = coder.code(bits, keys, count, reference)
    if history is not None:
        history.after = Past(history.pyramid_of(coded), learnt.after(coder))
    return coded


def _continues(past: Past, keys: np.ndarray) -> bool:
    from pcacodec.motion.search.cuts import shape_continues

    return shape_continues(past.pyramid, History.pyramid_of(keys))
