"""Lossless coding of a tile's occupied cells, as an octree. docs/format/occupancy.md specifies it."""

from pathlib import Path

import numpy as np

from pcacodec.core.bits import Bits
from pcacodec.core.morton import MAX_DEPTH
from pcacodec.core.weights import load_weights
from pcacodec.geometry.occupancy.coder import OccupancyCoder

MAX_BITS_PER_CELL = 8 * MAX_DEPTH  # a byte at each level


class Occupancy:
    def __init__(self, preset: str, weights_folder: Path | None = None, digest: bytes | None = None) -> None:
        self.weights = load_weights(f"geometry-{preset}", weights_folder, digest)
        self.digest = self.weights.digest

    def encode(self, keys: np.ndarray) -> bytes:
        """The payload for one or more distinct rising Morton keys."""
        bits = Bits()
        OccupancyCoder(self.weights.tensors).code(bits, keys, len(keys))
        return bits.finish()

    def decode(self, data: bytes, count: int) -> np.ndarray:
        bits = Bits(data, MAX_BITS_PER_CELL * count)
        keys = OccupancyCoder(self.weights.tensors).code(bits, None, count)
        bits.finish()
        return keys
