"""Types that other programs read, for all properties but colour."""

import math
import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from pcacodec.cloud import properties_of
from pcacodec.errors import OutputError
from pcacodec.formats import rows
from pcacodec.formats.conversion.names import NORMAL
from pcacodec.formats.conversion.values import Casts, Values

FLOAT, DOUBLE = np.dtype("<f4"), np.dtype("<f8")
STANDARD_INTEGERS = (np.dtype("<i4"), np.dtype("<u4"))
BULK_PERCENTILES = (5, 50, 95)  # a few far points decide neither a cloud's middle nor its extent
SHIFT_COMMENT = re.compile(rb"shifted: add (-?\d+(?:\.\d+)?) (-?\d+(?:\.\d+)?) (-?\d+(?:\.\d+)?) to x y z")


def exact(values: Values, target: str) -> Casts:
    """The casts that lose nothing, and that readers of `target` need."""
    casts = _widened_halves(values)
    if target == "ply":
        return casts | _standard_integers(values, portable=False)
    # Open3D and PCL take a PCD's positions and normals only as floats.
    for names in (values.roles.position, _normal(values)):
        if any(values.dtype[name] != FLOAT for name in names) and _holds(values, names, FLOAT):
            casts |= _to(names, FLOAT)
    return casts


def portable(values: Values, shift: np.ndarray) -> Casts:
    """Positions, less `shift`, and normals as floats; all else in PLY's standard types."""
    casts = _widened_halves(values) | _standard_integers(values, portable=True) | _to(_normal(values), FLOAT)
    moved = 0.0
    for name, offset in zip(values.roles.position, shift, strict=True):
        casts.by_name[name] = partial(_shifted_float, shift=offset)
        moved = max(moved, _rounding_error(values, name, offset))
    if not math.isfinite(moved):
        raise OutputError("a portable file cannot hold these positions: they lie too far apart for floats")
    if shift.any():
        amounts = " ".join(np.format_float_positional(offset, trim="-") for offset in shift)
        casts.comments.append(f"shifted: add {amounts} to x y z".encode())
        casts.notes.append(f"positions are shifted to fit floats: add {amounts} to x y z, as a header comment says")
    if moved:
        casts.notes.append(f"positions are rounded to floats, by up to {moved:.2g}")
    return casts


def shift_in(comments: list[bytes]) -> np.ndarray:
    """What the comments that `portable` wrote say must be added to the positions."""
    shifts = [list(map(float, found.groups())) for text in comments if (found := SHIFT_COMMENT.fullmatch(text.strip()))]
    return np.sum([[0.0, 0.0, 0.0], *shifts], axis=0)


def find_shift(values: Values) -> np.ndarray:
    """A round position within the cloud if floats would move its points by too much of its extent, else zero."""
    names = values.roles.position
    moved = max(_rounding_error(values, name, 0.0) for name in names)
    sample = values.sample(names).astype(DOUBLE)
    sample = sample[np.isfinite(sample).all(axis=1)]
    if not moved or not len(sample):
        return np.zeros(3)
    low, middle, high = np.percentile(sample, BULK_PERCENTILES, axis=0, method="nearest")
    with np.errstate(over="ignore"):
        extents = high - low
    # The median, because one axis may be flat, or in another unit, as a height is beside degrees.
    if moved <= rows.FLOAT_TOLERANCE * np.median(extents):
        return np.zeros(3)
    return np.array([_round_number(place, extent) for place, extent in zip(middle, extents, strict=True)])


def _round_number(near: float, within: float) -> float:
    decimals = -math.floor(math.log10(within)) if 0 < within < math.inf else 0
    return round(float(near), decimals) + 0.0  # adding zero turns -0.0 into 0.0


def _shifted_float(column: np.ndarray, shift: float) -> np.ndarray:
    return (column.astype(DOUBLE) - shift).astype(FLOAT)


def _rounding_error(values: Values, name: str, shift: float) -> float:
    """The most that a finite coordinate moves as a shifted float."""
    most = 0.0
    with np.errstate(all="ignore"):
        for column in values.columns([name]):
            errors = np.abs(_shifted_float(column, shift) - (column.astype(DOUBLE) - shift))
            errors[np.isnan(errors)] = np.inf  # the shift overflowed
            most = max(most, float(np.max(errors, where=np.isfinite(column), initial=0)))
    return most


def _normal(values: Values) -> tuple[str, ...]:
    return NORMAL if set(NORMAL) <= set(values.roles.others) else ()


def _widened_halves(values: Values) -> Casts:
    """No format has 16-bit floats."""
    return _to([name for name, kind in properties_of(values.dtype) if kind == np.float16], FLOAT)


def _standard_integers(values: Values, portable: bool) -> Casts:
    casts = Casts()
    for name, kind in properties_of(values.dtype):
        if not rows.is_64_bit_integer(kind):
            continue
        narrower = next((other for other in (*STANDARD_INTEGERS, DOUBLE) if _holds(values, [name], other)), None)
        if narrower is not None:
            casts |= _to([name], narrower)
        elif portable and name in values.roles.others:
            casts |= _to([name], DOUBLE, f"{name} is rounded to doubles")
    return casts


def _to(names: Sequence[str], kind: np.dtype, *notes: str) -> Casts:
    return Casts.of(names, lambda column: column.astype(kind), *notes)


def _holds(values: Values, names: Sequence[str], kind: np.dtype) -> bool:
    def comes_back(column: np.ndarray) -> np.ndarray:
        cast = column.astype(kind)
        # Both comparisons are needed: the first is made in doubles, and the second wraps around.
        return ((cast == column) & (cast.astype(column.dtype) == column)) | np.isnan(column)

    return values.all(names, comes_back)
