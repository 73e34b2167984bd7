"""The colour models, behind one interface.

A model codes the colours of one tile. `keys` are the tile's int64 Morton keys in rising order, one a point, so
points that share a cell repeat a key. There is at least one.
"""

from pathlib import Path
from typing import Protocol

import numpy as np

MODELS = ("multiscale", "sparsepcac")
PRESETS = ("fast", "default", "best")


class ColourModel(Protocol):
    @property
    def digest(self) -> bytes:
        """Four bytes that name the weights."""

    def encode(self, keys: np.ndarray, rgb: np.ndarray, rate: float) -> tuple[list[bytes], np.ndarray]:
        """The streams for (n, 3) float32 colours on a scale of 0 to 255, and the unrounded colours they decode to."""

    def decode(self, keys: np.ndarray, streams: list[bytes], rate: float) -> np.ndarray:
        """The colours that `encode` promised."""


def load_model(
    name: str, preset: str, weights: Path | None = None, digest: bytes | None = None, device: str | None = None
) -> ColourModel:
    """The model that encodes with these options or, given a digest, the one that wrote a stream."""
    if name == "sparsepcac":
        from pcacodec.colour.sparsepcac import load

        return load(weights, digest, device)
    from pcacodec.colour.multiscale import Multiscale

    return Multiscale(preset, weights, digest)
