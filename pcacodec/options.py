"""What a user can ask of the encoder."""

import math
import zlib
from dataclasses import dataclass
from pathlib import Path

from pcacodec.colour import MODELS, PRESETS
from pcacodec.errors import OptionError

DEFAULT_RATE = 6
MIN_TILE_POINTS, MAX_TILE_POINTS = 64, 2**22


@dataclass(frozen=True)
class Options:
    """The encoder's options. At most one of `rate`, `psnr`, `bpp` and `lossless` sets the colours' quality."""

    rate: float | None = None  # 1 to 7; multiscale also takes what lies between
    psnr: float | None = None  # the Y-PSNR to reach, in dB
    bpp: float | None = None  # the colour bits a point to stay under
    lossless: bool = False
    model: str = "multiscale"
    preset: str = "default"
    weights: Path | None = None  # a folder of weights to prefer to the shipped ones
    precision: float | None = None  # round positions to multiples of this
    bits: int | None = None  # round positions to this many bits along the longest axis
    keep_order: bool = False
    attributes_only: bool = False  # leave positions out: the decoder gets them from a reference cloud
    tile_points: int | None = None  # points a tile, in place of the preset's choice
    verify: bool = False  # decode each tile and compare it before it is kept
    device: str | None = None  # where sparsepcac runs

    def __post_init__(self) -> None:
        qualities = [name for name in ("rate", "psnr", "bpp") if getattr(self, name) is not None]
        qualities += ["lossless"] * self.lossless
        roundings = [name for name in ("precision", "bits") if getattr(self, name) is not None]
        for names in (qualities, roundings + ["attributes-only"] * self.attributes_only):
            _require(len(names) < 2, " and ".join(f"--{name}" for name in names) + " exclude each other")
        for name in ("psnr", "bpp", "precision"):
            value = getattr(self, name)
            _require(value is None or 0 < value < math.inf, f"--{name} must be a number above 0")
        _require(self.rate is None or 1 <= self.rate <= 7, "--rate must be from 1 to 7")
        _require(self.bits is None or self.bits in range(1, 33), "--bits must be from 1 to 32")
        _require(
            self.tile_points is None or MIN_TILE_POINTS <= self.tile_points <= MAX_TILE_POINTS,
            f"a tile must have from {MIN_TILE_POINTS} to {MAX_TILE_POINTS} points",
        )
        _require(self.model in MODELS, f"--model must be one of {', '.join(MODELS)}")
        _require(self.preset in PRESETS, f"--preset must be one of {', '.join(PRESETS)}")
        if self.model == "sparsepcac":
            _require(self.rate is None or self.rate % 1 == 0, "sparsepcac has only the whole rates 1 to 7")
            _require(
                qualities in ([], ["rate"], ["lossless"]),
                "sparsepcac has seven fixed rates: --psnr and --bpp need --model multiscale",
            )

    @property
    def checksum(self) -> int:
        """Tells apart options that ask for different streams. Weights are told apart by their own digests."""
        numbers = (self.rate or DEFAULT_RATE, self.psnr, self.bpp, self.precision, self.bits, self.tile_points)
        switches = (self.lossless, self.keep_order, self.attributes_only)
        return zlib.crc32(repr(([float(n or 0) for n in numbers + switches], self.model, self.preset)).encode())


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise OptionError(message)
