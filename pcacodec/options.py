"""What a user can ask of the encoder."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pcacodec.colour import DEFAULT_MODEL, DEFAULT_PRESET, MODELS, PRESETS, REGISTRY
from pcacodec.errors import OptionError
from pcacodec.stream.limits import MAX_CELL, MAX_TILE_POINTS
from pcacodec.system.amounts import parse_amount

LOWEST_USER_RATE, DEFAULT_RATE, HIGHEST_USER_RATE = 1, 6, 7  # only a search for a target goes beyond these
MAX_BITS = 32
MIN_TILE_POINTS = 64
EXCLUSIVE = (
    ("rate", "psnr", "bpp", "size", "lossless"),
    ("precision", "bits", "attributes_only", "visual"),
    ("visual", "lossless"),
    ("keep_order", "any_order"),
)


@dataclass(frozen=True)
class Options:
    """The encoder's options. At most one of `rate`, `psnr`, `bpp`, `size` and `lossless` sets the quality."""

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
    visual: bool = False  # keep what the eye sees, and not the points
    cell: int | None = (
        None  # the side of the cells that are coded, in voxels, in place of the rate's. It implies `visual`.
    )
    size: int | None = None  # the bytes of the whole stream to stay under; also text such as "250k"
    drop: Sequence[str] = ()  # properties to leave out
    round: Mapping[str, float] = field(default_factory=dict, hash=False)  # properties to round, each with its step

    def __post_init__(self) -> None:
        self._normalise()
        for name in "psnr", "bpp", "precision":
            value = getattr(self, name)
            _require(value is None or 0 < value < math.inf, f"`{name}` must be a number above 0")
        for name, low, high in (
            ("rate", LOWEST_USER_RATE, HIGHEST_USER_RATE),
            ("bits", 1, MAX_BITS),
            ("cell", 1, MAX_CELL),
            ("tile_points", MIN_TILE_POINTS, MAX_TILE_POINTS),
        ):
            value = getattr(self, name)
            _require(value is None or low <= value <= high, f"`{name}` must be from {low} to {high}")
        for name in "bits", "cell":
            _require((getattr(self, name) or 0) % 1 == 0, f"`{name}` must be a whole number")
        for name, step in self.round.items():
            _require(0 < step < math.inf, f"`round` needs a step above 0 for {name}")
        for names in EXCLUSIVE:
            given = [f"`{name}`" for name in names if getattr(self, name)]
            _require(len(given) < 2, f"{' and '.join(given)} exclude each other")
        _require(self.model in MODELS, f"`model` must be one of {', '.join(MODELS)}")
        _require(self.preset in PRESETS, f"`preset` must be one of {', '.join(PRESETS)}")
        entry = REGISTRY[self.model]
        rates = f"{self.model} has only the whole rates {entry.lowest_rate} to {entry.highest_rate}"
        _require(entry.has_rate(self.rate or DEFAULT_RATE), rates)
        searches = self.psnr or self.bpp or self.size
        _require(entry.fractional_rates or not searches, f"{rates}: `psnr`, `bpp` and `size` need {DEFAULT_MODEL}")

    def _normalise(self) -> None:
        """Gives one form to the options that may be given in several."""
        normal = {
            "visual": bool(self.visual or self.cell),
            "size": None if self.size is None else math.ceil(parse_amount("size", self.size)),
            "drop": (self.drop,) if isinstance(self.drop, str) else tuple(self.drop or ()),
            "round": dict(self.round or {}),
        }
        for name, value in normal.items():
            object.__setattr__(self, name, value)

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
        later: list[object] = [name for name in ("any_order", "visual") if getattr(self, name)]
        later += [(name, float(value)) for name in ("cell", "size") if (value := getattr(self, name))]
        later += [("drop", name) for name in sorted(set(self.drop))]
        later += [("round", name, float(step)) for name, step in sorted(self.round.items())]
        values = [float(value or 0) for value in numbers + switches]
        return zlib.crc32(repr((values, self.model, self.preset, *later)).encode())


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise OptionError(message)
