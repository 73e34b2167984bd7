"""Whether two clouds hold their colours at different depths, such as 8 bits and the 16 of LAS."""

from functools import partial

import numpy as np

from pcacodec.evaluation.equality import Conversion
from pcacodec.stream.colour_scale import ColourScale

WHITE_8, WHITE_16 = 255, 65535
WIDENED_8_BIT_WHITES = {256: 255 * 256, 257: 255 * 257}  # by factor: that of LAS, and that of images
WIDENED_WHITES = WIDENED_8_BIT_WHITES | {64: 1023 * 64, 16: 4095 * 16}  # LAS widens 10 and 12 bits too
USUAL_WHITES = (WHITE_8, WHITE_16, 1023, 4095)
QUANTILES = np.linspace(0.01, 0.99, 50)
CLEARLY = 4  # another depth must fit this many times better than the same one


def find_depth_conversion(reference: np.ndarray, decoded: np.ndarray, scale: ColourScale) -> Conversion | None:
    """From samples of both: what puts decoded values into the reference's units, or None if they are in them.

    Neither its type nor its largest value tells the depth of a dark picture. So, unless both clouds show theirs, the
    depth is the one at which the decoded values are spread over the reference's `scale` most like its own.
    """
    reference, decoded = reference[np.isfinite(reference)], decoded[np.isfinite(decoded)]
    if not reference.any() or not decoded.any():
        return None
    old_whites, new_whites = _possible_whites(reference), _possible_whites(decoded)

    def linear(old_white: int, new_white: int) -> Conversion:
        return lambda values: values.astype(np.float64) * old_white / new_white

    if {*old_whites, *new_whites} <= {WHITE_8, *WIDENED_8_BIT_WHITES.values()}:
        return None if old_whites == new_whites else linear(*old_whites, *new_whites)

    def misfit(convert: Conversion) -> float:
        old, new = (np.quantile(scale.to_levels(values), QUANTILES) for values in (reference, convert(decoded)))
        return round(float(np.abs(old - new).mean()), 3)  # rounded, so that of equal fits the first wins

    # Two open guesses would take any darkening for a depth.
    are_both_open = USUAL_WHITES == old_whites == new_whites
    candidates = [linear(old, new) for old in old_whites for new in new_whites if not are_both_open]
    if decoded.dtype.kind != "f":  # a viewer's file holds the reference's levels, whatever the scale was
        candidates += [partial(_from_levels, scale, white) for white in (WHITE_8, WHITE_16)]
    best = min(candidates, key=misfit)
    return best if CLEARLY * misfit(best) < misfit(np.asarray) else None


def _possible_whites(values: np.ndarray) -> tuple[int, ...]:
    if values.dtype.kind == "f":
        return 1, WHITE_8
    if values.dtype.itemsize == 1:
        return (WHITE_8,)
    return next(((white,) for factor, white in WIDENED_WHITES.items() if not (values % factor).any()), USUAL_WHITES)


def _from_levels(scale: ColourScale, white: int, values: np.ndarray) -> np.ndarray:
    return scale.from_levels(values * (WHITE_8 / white), np.dtype(np.float64))
