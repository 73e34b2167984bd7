"""What a user can ask of the encoder."""

import math
import zlib
from dataclasses import dataclass
from pathlib import Path

from pcacodec.colour import DEFAULT_MODEL, DEFAULT_PRESET, MODELS, PRESETS, REGISTRY
from pcacodec.errors import OptionError
from pcacodec.stream.limits import MAX_TILE_POINTS

LOWEST_USER_RATE, DEFAULT_RATE, HIGHEST_USER_RATE = 1, 6, 7  # only a search for a target goes beyond these
MAX_BITS = 32
MIN_TILE_POINTS = 64
EXCLUSIVE = (("rate", "psnr", "bpp", "lossless"), ("precision", "bits", "attributes_only"), ("keep_order", "any_order"))


@dataclass(frozen=True)
class Options:
    """The encoder's options. At most one of `rate`, `psnr`, `bpp` and `lossless` sets the colours' quality."""

    rate: float | None = None  # 1 to 7; multiscale also takes what lies between
    psnr: float | None = None  # the Y-PSNR to reach, in dB
    bpp: float | None = None  # the colour bits a point to stay under
    lossless: bool = False  # keep the colour and the order too
    model: str = DEFAULT_MODEL
    preset: str = DEFAULT_PRESET
    weights: Path | None = None  # a folder of weights to prefer to the shipped ones
    precision: float | None = None  # round positions to multiples of this
    bits: int | None = None  # round positions to this many bits along the longest axis
    keep_order: bool = False
    attributes_only: bool = False  # leave positions out: the decoder gets them from a reference cloud
    tile_points: int | None = None  # points a tile, in place of the preset's choice
    verify: bool = False  # decode each tile and compare it before it is kept
    device: str | None = None  # where sparsepcac runs
    any_order: bool = False  # let the order go, unless the file's metadata depends on it

    def __post_init__(self) -> None:
        for name in "psnr", "bpp", "precision":
            value = getattr(self, name)
            _require(value is None or 0 < value < math.inf, f"`{name}` must be a number above 0")
        for name, low, high in (
            ("rate", LOWEST_USER_RATE, HIGHEST_USER_RATE),
            ("bits", 1, MAX_BITS),
            ("tile_points", MIN_TILE_POINTS, MAX_TILE_POINTS),
        ):
            value = getattr(self, name)
            _require(value is None or low <= value <= high, f"`{name}` must be from {low} to {high}")
        _require(self.bits is None or self.bits % 1 == 0, "`bits` must be a whole number")
        for names in EXCLUSIVE:
            given = [f"`{name}`" for name in names if getattr(self, name)]
            _require(len(given) < 2, f"{' and '.join(given)} exclude each other")
        _require(self.model in MODELS, f"`model` must be one of {', '.join(MODELS)}")
        _require(self.preset in PRESETS, f"`preset` must be one of {', '.join(PRESETS)}")
        entry = REGISTRY[self.model]
        rates = f"{self.model} has only the whole rates {entry.lowest_rate} to {entry.highest_rate}"
        _require(entry.has_rate(self.rate or DEFAULT_RATE), rates)
        _require(
            entry.fractional_rates or not (self.psnr or self.bpp), f"{rates}: `psnr` and `bpp` need {DEFAULT_MODEL}"
        )

    @property
    def uses_torch(self) -> bool:
        return REGISTRY[self.model].uses_torch and not self.lossless

    @property
    def checksum(self) -> int:
        """Tells apart options that ask for different streams. Weights are told apart by their own digests.

        Folder jobs know their outputs by it, so an option that 0.1.0 did not have counts only when it is given.
        """
        numbers = (self.rate or DEFAULT_RATE, self.psnr, self.bpp, self.precision, self.bits, self.tile_points)
        switches = (self.lossless, self.keep_order, self.attributes_only)
        later = ("any_order",) if self.any_order else ()
        values = [float(value or 0) for value in numbers + switches]
        return zlib.crc32(repr((values, self.model, self.preset, *later)).encode())


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise OptionError(message)
