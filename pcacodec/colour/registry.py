"""The lossy colour models, and all that the rest of the codec may know about each. No other code tests their names."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from pcacodec.motion.history import History
from pcacodec.stream.limits import HIGHEST_RATE, LOWEST_RATE

PRESETS = ("fast", "default", "best")
DEFAULT_PRESET = "default"
DEFAULT_MODEL = "multiscale"


class ColourModel(Protocol):
    """Codes the colours of one tile, as levels from 0 to 255.

    `keys` are the tile's int64 Morton keys in rising order, one a point, so points that share a cell repeat a key.
    There is at least one. In a sequence there is a `history`, from which a model may predict.
    """

    @property
    def digest(self) -> bytes:
        """Four bytes that name the weights."""

    def encode(
        self, keys: np.ndarray, rgb: np.ndarray, rate: float, history: History | None = None
    ) -> tuple[list[bytes], np.ndarray]:
        """The streams for (n, 3) float32 levels, and the unrounded levels that they decode to."""

    def decode(self, keys: np.ndarray, streams: list[bytes], rate: float, history: History | None = None) -> np.ndarray:
        """The levels that `encode` promised."""


class PreviewingModel(ColourModel, Protocol):
    def preview(self, keys: np.ndarray, streams: list[bytes], rate: float, level: int) -> np.ndarray:
        """The mean levels of each distinct `keys >> 3 * level`."""

    def in_lanes(self, spare_thread: bool) -> "PreviewingModel":
        """The same model, whose payloads may have a lane for a second thread."""


class ModelEntry(NamedTuple):
    load: Callable[[str, Path | None, bytes | None, str | None], ColourModel]  # as `load_model`, without the name
    lowest_rate: int
    highest_rate: int
    fractional_rates: bool  # without them, no search can meet a target
    has_presets: bool  # else a preset sets only the geometry's network
    previews: bool  # it is a PreviewingModel
    bit_exact: bool  # it decodes to the same colours everywhere, so that a checksum can hold them
    uses_torch: bool  # which spreads one tile over all cores, and takes gigabytes

    def has_rate(self, rate: float) -> bool:
        return self.lowest_rate <= rate <= self.highest_rate and (self.fractional_rates or rate % 1 == 0)


def _load_multiscale(preset: str, weights: Path | None, digest: bytes | None, _device: str | None) -> ColourModel:
    from pcacodec.colour.multiscale import Multiscale

    return Multiscale(preset, weights, digest)


def _load_sparsepcac(_preset: str, weights: Path | None, digest: bytes | None, device: str | None) -> ColourModel:
    from pcacodec.colour.sparsepcac import load

    return load(weights, digest, device)


REGISTRY = {
    "multiscale": ModelEntry(
        _load_multiscale,
        LOWEST_RATE,
        HIGHEST_RATE,
        fractional_rates=True,
        has_presets=True,
        previews=True,
        bit_exact=True,
        uses_torch=False,
    ),
    "sparsepcac": ModelEntry(
        _load_sparsepcac,
        lowest_rate=1,
        highest_rate=7,
        fractional_rates=False,
        has_presets=False,
        previews=False,
        bit_exact=False,
        uses_torch=True,
    ),
}
MODELS = tuple(REGISTRY)


def load_model(
    name: str, preset: str, weights: Path | None = None, digest: bytes | None = None, device: str | None = None
) -> ColourModel:
    """The model that encodes with these options or, given a digest, the one that wrote a stream."""
    return REGISTRY[name].load(preset, weights, digest, device)
