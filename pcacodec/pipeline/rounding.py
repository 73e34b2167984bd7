"""Rounding positions, which the user may ask for. Points that land on one position stay separate points."""

from collections.abc import Sequence

import numpy as np

from pcacodec.cloud import ChunkedCloud, find_roles
from pcacodec.columns.fitting import LARGEST_STEP, SLACK, fit_lattice, multiples_of
from pcacodec.columns.lattice import Affine, Decimal, Floating
from pcacodec.errors import OptionError
from pcacodec.options import Options
from pcacodec.pipeline.aspect import SAME_UNITS
from pcacodec.pipeline.distortion import BothWays, Errors
from pcacodec.pipeline.survey import Survey

LEAST_STEPS_OF_MIXED_UNITS = 64  # along an axis whose unit is far longer than another's

Lattices = Sequence[Decimal | Affine | None]  # by axis. One without a lattice is left alone.


class Rounding:
    """Rounds chunks of points, and keeps account of how far they moved."""

    def __init__(self, names: Sequence[str], lattices: Lattices, units: Sequence[float]) -> None:
        """`units` is the length of each axis's unit, in that of the account."""
        self.lattices, self._axes = lattices, list(zip(names, lattices, units, strict=True))
        self.error = 0.0  # the most that a coordinate has moved
        self._moves = Errors()

    @property
    def step(self) -> float:
        """The widest of the steps."""
        return min(max(lattice.spacing * unit for _, lattice, unit in self._axes if lattice), np.finfo(np.float64).max)

    @property
    def moves(self) -> BothWays:
        return self._moves, self._moves

    def positions(self, chunk: np.ndarray) -> list[np.ndarray]:
        """The rounded x, y and z, which do not enter the account."""
        columns = ((np.ascontiguousarray(chunk[name]), lattice) for name, lattice, _ in self._axes)
        return [values if lattice is None else _round_to(lattice, values)[0] for values, lattice in columns]

    def apply(self, chunk: np.ndarray) -> np.ndarray:
        if not any(self.lattices) or not len(chunk):
            return chunk
        chunk, squared = chunk.view(np.uint8).copy().view(chunk.dtype), np.zeros(len(chunk))
        for name, lattice, unit in self._axes:
            if lattice is not None:
                chunk[name], moves = _round_to(lattice, np.ascontiguousarray(chunk[name]))
                self.error = max(self.error, float(moves.max()) * unit)
                squared += np.square(moves * np.float64(unit))
        self._moves = self._moves.plus(Errors.of(squared))
        return chunk


def asked_lattices(cloud: ChunkedCloud, options: Options, seen: Survey) -> Lattices:
    """Those of a precision in world units, or of some bits along the longest axis.

    An axis that already lies on a grid as coarse as the one asked for is left alone.
    """
    columns = [seen.sample[name] for name in find_roles(cloud.dtype).position]
    scales = np.abs(cloud.source.scale_and_offset[0])
    if options.precision:
        return list(map(_precision_lattice, columns, (options.precision / scales).tolist()))
    if options.bits:
        units = scales * seen.aspect
        low, high = seen.position_ends.T / (2**options.bits - 1)  # divided first, lest the extent overflow
        return list(map(_bits_lattice, columns, seen.position_ends[:, 0], np.max((high - low) * units) / units))
    return [None] * 3


def refuse_to_flatten(
    cloud: ChunkedCloud, options: Options, seen: Survey, lattices: Lattices, bulk: np.ndarray
) -> None:
    """`bulk` is a (3, n) sample, without far points, whose distance would hide what happens to the rest."""
    names, scales = find_roles(cloud.dtype).position, np.abs(cloud.source.scale_and_offset[0])
    for name, scale, unit, lattice, values in zip(names, scales, seen.aspect, lattices, bulk, strict=True):
        if lattice is None or not len(values) or values.min() == values.max():
            continue
        extent = float(values.max() - values.min())
        mixed = options.precision and seen.aspect != SAME_UNITS and unit > min(seen.aspect)
        too_coarse = extent < lattice.spacing * (LEAST_STEPS_OF_MIXED_UNITS if mixed else 0.5)
        if too_coarse or np.ptp(_round_to(lattice, values)[0]) == 0:
            raise OptionError(
                f"`{'precision' if options.precision else 'bits'}` would flatten {name}, which spans "
                f"{extent * scale:.3g} but would get steps of {lattice.spacing * scale:.3g}: round more finely"
            )


def _precision_lattice(sample: np.ndarray, precision: float) -> Decimal | Affine | None:
    wanted = multiples_of(precision, sample.dtype)
    # Whole numbers rounded to multiples of 0.3 would only move. If they are multiples already, rounding is harmless.
    own = fit_lattice(sample).lattice if len(sample) and sample.dtype.kind == "f" else None
    coarser = isinstance(own, Decimal) and 10.0**-own.digits > precision
    return None if coarser and _round_to(wanted, sample)[1].any() else wanted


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


def _round_to(lattice: Decimal | Affine, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest values on the lattice, and how far each moved. What the type could not hold is left alone."""
    numbers = lattice.nearest(values)
    rounded = lattice.values(numbers, values.dtype)
    if values.dtype.kind == "f":
        moves = np.abs(rounded.astype(np.float64) - values)
        kept = ~(moves <= lattice.spacing) | (moves == 0)  # -0.0 stays, so that no error means no change
    else:
        moves = (np.maximum(rounded, values) - np.minimum(rounded, values)).view(f"u{values.itemsize}")
        kept = (moves > lattice.spacing / 2) | (lattice.values(numbers, np.dtype("i8")) != rounded.astype("i8"))
    return np.where(kept, values, rounded), np.where(kept, 0, moves)
