"""Lossless coding of a tile's occupied cells."""

from pathlib import Path

import numpy as np

from pcacodec.core.bits import Bits
from pcacodec.core.morton import MAX_DEPTH
from pcacodec.core.weights import load_weights
from pcacodec.geometry.occupancy_kernel import OccupancyNetwork


class Occupancy:
    def __init__(self, preset: str, weights_folder: Path | None = None, digest: bytes | None = None) -> None:
        self.weights = load_weights(f"geometry-{preset}", weights_folder, digest)
        self.digest, self._tensors = self.weights.digest, self.weights.tensors

    def encode(self, keys: np.ndarray) -> bytes:
        """The stream for one or more distinct rising Morton keys."""
        bits = Bits()
        OccupancyNetwork(self._tensors).code(bits, keys, len(keys))
        return bits.finish()

    def decode(self, data: bytes, count: int) -> np.ndarray:
        bits = Bits(data, 8 * MAX_DEPTH * count)
        keys = OccupancyNetwork(self._tensors).code(bits, None, count)
        bits.finish()
        return keys
