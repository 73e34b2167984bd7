"""Rounding positions, which the user may ask for. Points that land on one position stay separate points."""

import numpy as np

from pcacodec.cloud import ChunkedCloud, find_roles
from pcacodec.columns.fitting import fit_lattice
from pcacodec.columns.lattice import MAX_DIGITS, Affine, Decimal, Floating
from pcacodec.errors import OptionError
from pcacodec.options import Options
from pcacodec.pipeline.aspect import SAME_UNITS
from pcacodec.pipeline.survey import Survey

LARGEST_STEP = 2**61
LARGEST_DECIMAL_STEP = 10**6
SLACK = 1e-12  # for the rounding errors in a step that should be whole
LEAST_STEPS_OF_MIXED_UNITS = 64  # along an axis whose unit is far longer than another's


class Rounding:
    """Rounds a cloud's chunks to a precision in world units, or to some bits along its longest axis.

    An axis that already lies on a grid as coarse as the one asked for is left alone.
    """

    def __init__(self, cloud: ChunkedCloud, options: Options, seen: Survey) -> None:
        self._names, self._aspect = find_roles(cloud.dtype).position, seen.aspect
        self._scales = np.abs(cloud.source.scale_and_offset[0]).tolist()
        self._asked = "precision" if options.precision else "bits" if options.bits else None
        self.error = 0.0 if self._asked else None  # the most that a coordinate has moved, in world units
        self.lattices: list[Decimal | Affine | None] = [None] * 3
        if options.precision:
            for axis, (name, scale) in enumerate(zip(self._names, self._scales, strict=True)):
                self.lattices[axis] = _precision_lattice(seen.sample[name], options.precision / scale)
        elif options.bits:
            units = np.multiply(self._scales, seen.aspect)
            low, high = seen.position_ends.T / (2**options.bits - 1)  # divided first, lest the extent overflow
            spacings = np.max((high - low) * units) / units
            for axis, name in enumerate(self._names):
                self.lattices[axis] = _bits_lattice(seen.sample[name], seen.position_ends[axis, 0], spacings[axis])

    @property
    def step(self) -> float:
        """The widest step that positions were rounded to, in world units. It is 0 if none has moved."""
        steps = (lattice.spacing * scale for lattice, scale in zip(self.lattices, self._scales, strict=True) if lattice)
        return min(max(steps), np.finfo(np.float64).max) if self.error else 0.0

    def refuse_to_flatten(self, positions: np.ndarray) -> None:
        """`positions` are a (3, n) sample, without far points, whose distance would hide what happens to the rest."""
        for name, scale, unit, lattice, values in zip(
            self._names, self._scales, self._aspect, self.lattices, positions, strict=True
        ):
            if lattice is None or not len(values) or values.min() == values.max():
                continue
            extent = float(values.max() - values.min())
            mixed = self._asked == "precision" and self._aspect != SAME_UNITS and unit > min(self._aspect)
            too_coarse = extent < lattice.spacing * (LEAST_STEPS_OF_MIXED_UNITS if mixed else 0.5)
            if too_coarse or np.ptp(_round_to(lattice, values)[0]) == 0:
                raise OptionError(
                    f"`{self._asked}` would flatten {name}, which spans {extent * scale:.3g} but would get steps of "
                    f"{lattice.spacing * scale:.3g}: round more finely"
                )

    def apply(self, chunk: np.ndarray) -> np.ndarray:
        if self.error is None or not any(self.lattices) or not len(chunk):
            return chunk
        chunk = chunk.view(np.uint8).copy().view(chunk.dtype)
        for name, scale, lattice in zip(self._names, self._scales, self.lattices, strict=True):
            if lattice is not None:
                chunk[name], moved = _round_to(lattice, np.ascontiguousarray(chunk[name]))
                self.error = max(self.error, moved * scale)
        return chunk


def _precision_lattice(sample: np.ndarray, precision: float) -> Decimal | Affine | None:
    """The multiples of `precision` or, for an integer type, of the whole step just below it."""
    if sample.dtype.kind != "f":
        return Decimal(int(np.clip(precision * (1 + SLACK), 1, LARGEST_STEP)))
    wanted: Decimal | Affine = Affine(precision, 0.0)
    for digits in range(MAX_DIGITS + 1):
        step = round(min(precision * 10**digits, LARGEST_DECIMAL_STEP))
        if step / 10**digits == precision:
            wanted = Decimal(step, 0, digits)
            break
    # Whole numbers rounded to multiples of 0.3 would only move. If they are multiples already, rounding is harmless.
    own = fit_lattice(sample).lattice if len(sample) else None
    coarser = isinstance(own, Decimal) and 10.0**-own.digits > precision
    return None if coarser and _round_to(wanted, sample)[1] else wanted


def _bits_lattice(sample: np.ndarray, low: float, spacing: float) -> Decimal | Affine | None:
    """Steps of at least `spacing` that start at `low`."""
    if len(sample) and sample.min() < sample.max():
        own = fit_lattice(sample).lattice
        if not isinstance(own, Floating) and own.spacing >= spacing * (1 - 1e-6):
            return None
    if sample.dtype.kind == "f":
        return Affine(float(spacing) or 1.0, float(low))
    step = int(np.clip(np.ceil(spacing * (1 - SLACK)), 1, LARGEST_STEP))
    return Decimal(step, int(low) % step)


def _round_to(lattice: Decimal | Affine, values: np.ndarray) -> tuple[np.ndarray, float]:
    """The nearest values on the lattice, and the most that one moved. What the type could not hold is left alone."""
    numbers = lattice.nearest(values)
    rounded = lattice.values(numbers, values.dtype)
    if values.dtype.kind == "f":
        moves = np.abs(rounded.astype(np.float64) - values)
        kept = ~(moves <= lattice.spacing) | (moves == 0)  # -0.0 stays, so that no error means no change
    else:
        moves = (np.maximum(rounded, values) - np.minimum(rounded, values)).view(f"u{values.itemsize}")
        kept = (moves > lattice.spacing / 2) | (lattice.values(numbers, np.dtype("i8")) != rounded.astype("i8"))
    return np.where(kept, values, rounded), float(np.max(moves, where=~kept, initial=0))
