"""The grid that a cloud's positions lie on already, if any, and coarser lattices that agree with it."""

import math
from dataclasses import replace

import numpy as np

from pcacodec.columns.fitting import fit_lattice, multiples_of
from pcacodec.columns.lattice import Affine, Decimal, Floating

# A lattice that is this many times coarser than the spacing, or than the other axes', is chance: two floors make one.
CHANCE = 4
MOST_TIMES = 2**32  # that a step is of the cloud's own


class OwnGrid:
    def __init__(self, columns: list[np.ndarray], units: np.ndarray, spacing: float) -> None:
        """`columns` are a sample of x, y and z. `units` is the length of each one's unit, in that of the `spacing`."""
        self._columns, self._units, self._coarsest = columns, units.tolist(), CHANCE * spacing
        fitted = {axis: fit_lattice(column).lattice for axis, column in enumerate(columns) if not is_flat(column)}
        self._lattices = {axis: lattice for axis, lattice in fitted.items() if not isinstance(lattice, Floating)}
        self._wholes = {axis: own for axis, own in fitted.items() if isinstance(own, Decimal) and not own.digits}
        shared = math.gcd(*(own.step for own in self._wholes.values()))
        for axis, own in self._wholes.items():
            if own.step > CHANCE * shared:
                self._lattices[axis] = Decimal(shared, own.phase % shared)
        steps = [lattice.spacing * self._units[axis] for axis, lattice in self._lattices.items()]
        is_cubic = steps and len(steps) == len(fitted) and math.isclose(min(steps), max(steps), rel_tol=1e-4)
        self.voxel = min(steps) if is_cubic else 0.0  # the step, if it is the same along all axes

    @property
    def has_whole_numbers(self) -> bool:
        return bool(self._wholes)

    def lattice(self, axis: int, step: float, keep_voxels: bool, may_be_finer: bool) -> Decimal | Affine:
        """One of about this step, on which whole numbers stay whole. Only filling needs one finer than its own."""
        own, column, step = self._lattices.get(axis), self._columns[axis], step / self._units[axis]
        is_real = own and own.spacing * self._units[axis] <= self._coarsest
        if own and is_real and (keep_voxels or axis in self._wholes or (step <= own.spacing and not may_be_finer)):
            return _coarser(own, max(round(min(step / own.spacing, MOST_TIMES)), 1))
        lattice = multiples_of(step, column.dtype)
        if not len(column) or not is_flat(column) or not column[0]:
            return lattice
        # A plane stays where it is.
        if isinstance(lattice, Decimal) and column.dtype.kind != "f":
            return replace(lattice, phase=int(column[0]) % lattice.step)
        return Affine(lattice.spacing, float(column[0]))


def is_flat(column: np.ndarray) -> bool:
    return not len(column) or column.min() == column.max()


def _coarser(lattice: Decimal | Affine, times: int) -> Decimal | Affine:
    if isinstance(lattice, Decimal):
        return replace(lattice, step=lattice.step * times)
    return replace(lattice, spacing=lattice.spacing * times)
