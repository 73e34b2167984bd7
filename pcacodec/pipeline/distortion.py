"""The encoder's own measure of what a stream loses, summed tile by tile as an evaluation would."""

import math
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from pcacodec.colour.interface import Channels
from pcacodec.colour.yuv import BT709
from pcacodec.stream.colour_scale import WHITE, ColourScale


class Errors(NamedTuple):
    """Those of some points. One that is not finite does not count."""

    squared: float = 0.0  # their sum
    points: int = 0
    greatest: float = 0.0  # squared too

    @classmethod
    def of(cls, squared: np.ndarray) -> "Errors":
        finite = np.isfinite(squared)
        squared = squared if finite.all() else squared[finite]
        return cls(float(squared.sum(dtype=np.float64)), len(squared), float(squared.max(initial=0)))

    def plus(self, other: "Errors") -> "Errors":
        return Errors(self.squared + other.squared, self.points + other.points, max(self.greatest, other.greatest))


# The errors of the source's points against the decoded ones, and the reverse. They differ only if the points do.
BothWays = tuple[Errors, Errors]
NO_ERRORS = Errors(), Errors()


def mean_squared(parts: Iterable[BothWays]) -> float:
    """In the worse direction."""
    totals = [reduce(Errors.plus, way) for way in zip(NO_ERRORS, *parts, strict=True)]
    return max(total.squared / max(total.points, 1) for total in totals)


def greatest_error(parts: Iterable[BothWays]) -> float:
    return math.sqrt(max((way.greatest for part in parts for way in part), default=0))


def luma_psnr(parts: Iterable[BothWays]) -> float:
    error = mean_squared(parts)
    return 10 * math.log10(WHITE**2 / error) if error else math.inf


def luma_of(channels: Channels, scale: ColourScale) -> np.ndarray:
    """In levels."""
    luma = np.zeros(len(channels[0]), np.float32)
    for weight, channel in zip(BT709[0].tolist(), channels, strict=True):
        luma += scale.to_levels(channel) * weight
    return luma
