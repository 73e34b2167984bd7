"""The depth of colour: viewers of PLY and PCD want 8 bits, and LAS wants all of its 16 used."""

from functools import partial

import numpy as np

from pcacodec.errors import OutputError
from pcacodec.formats.conversion.values import Casts, Values

PEAK_16 = 65535
# How 8-bit levels are kept in wider types: as a level times this, or for floats as a level divided by this.
INTEGER_FACTORS = (1, 256, 257)
FLOAT_DIVISORS = (255, 1)
FEWEST_LEVELS = 16  # that still show a picture
SENSOR_DEPTHS = (8, 10, 12)  # colour that needs more bits is taken to be 16-bit, however dark


def for_viewers(values: Values, portable: bool) -> Casts:
    """8-bit colour and alpha wherever that is exact, and everywhere if `portable`."""
    colour = values.roles.colour
    if not colour:
        return Casts()
    casts = _to_8_bits(values, colour, "colour", portable)
    if "alpha" in values.roles.others:
        casts |= _to_8_bits(values, ("alpha",), "alpha", portable)
    return casts


def for_las(values: Values, portable: bool) -> Casts:
    """16-bit colour. Whole numbers that fit are scaled exactly, by the power of two that the specification asks for."""
    colour = values.roles.colour
    if not colour:
        return Casts()
    low, high = values.range(colour)
    if not portable and not 0 <= low <= high < np.inf:
        raise OutputError(
            "LAS cannot hold negative, NaN or infinite colours; PLY and PCD can, and `portable` clips them"
        )
    are_integers = all(values.dtype[name].kind != "f" for name in colour)
    if are_integers and 0 <= low <= high <= PEAK_16:
        depth = next((bits for bits in SENSOR_DEPTHS if high < 2**bits), 16)
        factor = 2 ** (16 - depth)
        casts = Casts.of(colour, lambda column: column.astype("<u2") * np.uint16(factor))
        if factor > 1 and high > 0 and any(values.dtype[name].itemsize > 1 for name in colour):
            casts.notes.append(f"LAS holds colour as 16-bit integers: it was multiplied by {factor}")
        return casts
    return _rescaled(values, colour, np.dtype("<u2"), "colour")


def _to_8_bits(values: Values, names: tuple[str, ...], what: str, portable: bool) -> Casts:
    if all(values.dtype[name] == np.uint8 for name in names):
        return Casts()
    are_floats = any(values.dtype[name].kind == "f" for name in names)
    steps = [(1, divisor) for divisor in FLOAT_DIVISORS] if are_floats else [(factor, 1) for factor in INTEGER_FACTORS]
    for factor, divisor in steps:
        if values.all(names, partial(_are_levels, factor=factor, divisor=divisor)):
            return Casts.of(names, partial(_levels, factor=factor, divisor=divisor))
    if portable:
        return _rescaled(values, names, np.dtype("u1"), what)
    return Casts(notes=[f"{what} has more than 8 bits, which most viewers do not show: `portable` rounds it"])


def _levels(column: np.ndarray, factor: int, divisor: int) -> np.ndarray:
    return np.rint(column * np.float64(divisor / factor)).astype(np.uint8)


def _are_levels(column: np.ndarray, factor: int, divisor: int) -> np.ndarray:
    back = _levels(column, factor, divisor) * np.float64(factor) / divisor
    return (back.astype(column.dtype) if column.dtype.kind == "f" else back) == column


def _rescaled(values: Values, names: tuple[str, ...], kind: np.dtype, what: str) -> Casts:
    """From the scale that the values show to the whole range of `kind`. A few bright points do not set that scale."""
    from pcacodec.colour.scale import fit_scale

    scale, peak = fit_scale(values.sample(names)), np.iinfo(kind).max
    # Dark fractions stay as dark as they are, unless next to nothing would be left of them.
    white = scale.peak if scale.peak * peak < FEWEST_LEVELS else max(scale.peak, 1.0)
    is_radiance = scale.toe > 0 and kind == np.uint8 and all(values.dtype[name].kind == "f" for name in names)

    def rescale(column: np.ndarray) -> np.ndarray:
        levels = scale.to_levels(column) if is_radiance else column * np.float64(peak / white)
        return np.rint(np.nan_to_num(levels).clip(0, peak)).astype(kind)

    note = f"{what} is scaled{' logarithmically' * is_radiance} and rounded to {8 * kind.itemsize} bits"
    if not values.all(names, lambda column: (column >= 0) & (column <= np.float64(white))):
        note += f", and clipped to what was 0 to {white:g}"
    return Casts.of(names, rescale, note)
