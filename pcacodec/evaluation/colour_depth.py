"""Whether two clouds hold their colours at different depths, such as 8 bits and the 16 of LAS."""

import math

import numpy as np

from pcacodec.cloud import colour_peak

BRIGHT_SHARE = 0.9  # the quantile that stands for a cloud's brightness: high, but below any glare
SAME_DEPTH = 3  # coding noise does not change the brightness by this factor, and the usual depths differ by more
MISFIT = 1.5  # the factor by which the brightness may still differ once the depths are allowed for
WIDENINGS = (256, 257)  # the factors that make 16-bit colour of 8-bit colour: that of LAS, and that of images


def find_whites(reference: np.ndarray, decoded: np.ndarray) -> tuple[float, float] | None:
    """The values that stand for white in two samples of colours, or None if they are at one depth.

    Neither the type nor the largest value tells the depth of a dark picture. The ratio of the two brightnesses does.
    """
    ratio = _brightness(reference) / _brightness(decoded)
    if not 0 < ratio < math.inf:
        return None
    if 1 / SAME_DEPTH < ratio < SAME_DEPTH:
        old, new = _widened_white(reference), _widened_white(decoded)
        return (old, new) if old and new and old != new else None

    def misfit(whites: tuple[float, float]) -> float:
        return abs(math.log(whites[0] / whites[1] / ratio))

    candidates = [(old, new) for old in _possible_whites(reference) for new in _possible_whites(decoded)]
    return next((whites for whites in candidates if misfit(whites) < math.log(MISFIT)), None)


def _brightness(colours: np.ndarray) -> float:
    lit = colours[np.isfinite(colours) & (colours > 0)]
    return float(np.quantile(lit.astype(np.float64), BRIGHT_SHARE)) if len(lit) else math.nan


def _possible_whites(colours: np.ndarray) -> list[float]:
    """The likeliest comes first."""
    if colours.dtype.itemsize == 1:
        return [255.0]
    unit = [1.0] if colours.dtype.kind == "f" else []
    return [*unit, 255.0, _widened_white(colours) or 65535.0, colour_peak(colours)]


def _widened_white(colours: np.ndarray) -> float | None:
    """White, if these are 8-bit colours that were multiplied to fill 16 bits."""
    doubles = colours.astype(np.float64)
    return next((255.0 * factor for factor in WIDENINGS if not (doubles % factor).any()), None)
