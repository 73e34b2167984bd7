"""What a visual rate means for a cloud: how coarse its positions become, and the rate of its colour."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import ChunkedCloud, find_roles
from pcacodec.columns.fitting import fit_lattice, multiples_of
from pcacodec.columns.lattice import Affine, Decimal, Floating
from pcacodec.pipeline.visual.spacing import measure_spacing
from pcacodec.stream.limits import CELL_STEPS, HIGHEST_RATE, LOWEST_RATE, MAX_CELL

# The best curves that were found, by rate. Only a search for a target goes below 1 or above 7.
RATES = (LOWEST_RATE, 1, 2, 3, 4, 5, 6, 7, 9, HIGHEST_RATE)
VOXEL_WIDTHS = (48, 8, 6, 5, 4, 3, 2, 2, 1, 1)  # of the cells on a solid surface of voxels, in voxels
VOXEL_COLOUR_RATES = (-1, 2.3, 2.8, 3.3, 3.9, 4.5, 5.1, 5.8, 7, HIGHEST_RATE)
SCAN_WIDTHS = (32, 4, 2.8, 2, 1.1, 0.6, 0.3, 0.15, 0.04, 0.001)  # of the cells of any other cloud, in spacings
SCAN_COLOUR_RATES = (-1, 3, 3.5, 4, 4.5, 5, 5.5, 6, 8, HIGHEST_RATE)

SOLID_VOXELS = 1.25  # the most spacing, in voxels, that voxels without gaps between them have
SPARSE_VOXELS = 4  # the most that still makes a cloud's own grid the one that `cell` counts in
LEAST_FILLED_SCAN = 1.5  # spacings. Smaller cells would only follow how the scanner sampled the surface.
MARGIN_CELLS = 2
MOST_TIMES = 2**32  # that a step is of the cloud's own
STEP_DIGITS = 3  # so that positions come back as short decimals

Lattices = tuple[Decimal | Affine, ...]


class Resolution(NamedTuple):
    step: float  # between the new points, in the unit that all axes share
    lattices: Lattices  # on which they lie
    cell_width: int  # in 1 / CELL_STEPS of a step, or 0 if the points are only rounded

    @property
    def margins(self) -> list[float]:
        """How far beyond its border a tile looks, in each axis's own unit."""
        return [MARGIN_CELLS * self.cell_width / CELL_STEPS * lattice.spacing for lattice in self.lattices]


class Curve:
    """A cloud's way from the lowest rate to the highest."""

    def __init__(self, cloud: ChunkedCloud, sample: np.ndarray, units: np.ndarray, may_merge: bool) -> None:
        """`sample` has records with finite positions, and `units` is the length of each axis's unit."""
        self._units, self._columns = units, [sample[name] for name in find_roles(cloud.dtype).position]
        self._own = [_own_lattice(column) for column in self._columns]
        spacing = measure_spacing(cloud, np.array(self._columns, np.float64), units)
        voxel = self._own_voxel()
        is_solid = 0 < spacing.distance <= SOLID_VOXELS * voxel
        self._spacing = voxel if is_solid else spacing.distance
        self._cell_unit = voxel if 0 < spacing.distance <= SPARSE_VOXELS * voxel else self._spacing
        # Whole numbers that leave gaps are a sparse scan or a survey, whose points are measurements and not a surface.
        is_measured = not is_solid and any(map(_is_whole, self._own, self._columns))
        self._fills = may_merge and spacing.is_surface and not is_measured and cloud.source.format != "las"
        self._has_voxels = is_solid and self._fills

    def colour_rate(self, rate: float) -> float:
        return float(np.interp(rate, RATES, VOXEL_COLOUR_RATES if self._has_voxels else SCAN_COLOUR_RATES))

    def resolution(self, rate: float, cell: int | None) -> Resolution:
        """That of a rate or, if it is given, of a cell."""
        widths = VOXEL_WIDTHS if self._has_voxels else SCAN_WIDTHS
        width = cell or 2 ** float(np.interp(rate, RATES, np.log2(widths)))
        voxels_a_step = math.ceil(round(width, 3) / MAX_CELL)
        cell_width = round(width / voxels_a_step * CELL_STEPS)
        if self._fills and cell_width > CELL_STEPS and (self._has_voxels or width >= LEAST_FILLED_SCAN):
            return self._at_step(self._spacing * voxels_a_step, cell_width)
        return self._at_step(width * (self._cell_unit if cell else self._spacing), 0)

    def _own_voxel(self) -> float:
        """The step of the cloud's own grid, or 0 if it has none that is alike along all axes."""
        steps = [
            0 if lattice is None else lattice.spacing * unit
            for lattice, unit, column in zip(self._own, self._units, self._columns, strict=True)
            if not _is_flat(column)
        ]
        return min(steps) if steps and math.isclose(min(steps), max(steps), rel_tol=1e-4) else 0

    def _at_step(self, step: float, cell_width: int) -> Resolution:
        step = float(f"{step:.{STEP_DIGITS}g}") if not self._has_voxels else step
        return Resolution(
            step or 1, tuple(self._lattice(axis, step or 1, bool(cell_width)) for axis in range(3)), cell_width
        )

    def _lattice(self, axis: int, step: float, fills: bool) -> Decimal | Affine:
        """One of about this step. Voxels and whole numbers stay such, and no axis gets a finer step than its own."""
        own, column, unit = self._own[axis], self._columns[axis], float(self._units[axis])
        if own and own.spacing * unit <= SOLID_VOXELS * self._spacing and not _is_flat(column):
            times = step / unit / own.spacing
            if self._has_voxels or _is_whole(own, column) or (times <= 1 and not fills):
                times = max(round(min(times, MOST_TIMES)), 1)
                return (
                    replace(own, step=own.step * times)
                    if isinstance(own, Decimal)
                    else replace(own, spacing=own.spacing * times)
                )
        lattice = multiples_of(step / unit, column.dtype)
        if not len(column) or not _is_flat(column) or not column[0]:
            return lattice
        if isinstance(lattice, Decimal) and column.dtype.kind != "f":  # a plane stays where it is
            return replace(lattice, phase=int(column[0]) % lattice.step)
        return Affine(lattice.spacing, float(column[0]))


def _own_lattice(column: np.ndarray) -> Decimal | Affine | None:
    lattice = fit_lattice(column).lattice if len(column) else None
    return None if isinstance(lattice, Floating) else lattice


def _is_flat(column: np.ndarray) -> bool:
    return not len(column) or column.min() == column.max()


def _is_whole(own: Decimal | Affine | None, column: np.ndarray) -> bool:
    return isinstance(own, Decimal) and not own.digits and not _is_flat(column)
