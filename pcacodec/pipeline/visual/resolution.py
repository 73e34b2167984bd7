"""What a visual rate means for a cloud: how coarse its positions become, and the rate of its colour."""

import math
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import ChunkedCloud, find_roles
from pcacodec.columns.lattice import Affine, Decimal
from pcacodec.geometry.filling.cells import Preference
from pcacodec.normals import find_normals
from pcacodec.pipeline.survey import Survey
from pcacodec.pipeline.visual.own_grid import OwnGrid, is_flat
from pcacodec.pipeline.visual.spacing import Spacing, measure_spacing
from pcacodec.stream.limits import CELL_STEPS, HIGHEST_RATE, LOWEST_RATE, MAX_WIDE_CELL


class _Table(NamedTuple):
    """The best curve that was found for a kind of cloud, at each of the RATES."""

    widths: tuple[float, ...]  # of the cells: in voxels on a solid surface of those, and otherwise in spacings
    colour_rates: tuple[float, ...]
    plain_up_to: float = 0  # the contrast, above which the widths go over to the BUSY_WIDTHS


RATES = (LOWEST_RATE, 1, 2, 3, 4, 5, 6, 7, 9, HIGHEST_RATE)  # only a search for a target goes below 1 or above 7
VOXELS = _Table(
    (56, 14, 12, 8, 7, 5, 4, 3.2, 1, 1), (-1, 2.2, 2.85, 3.45, 4, 4.55, 4.97, 5.6, 7, HIGHEST_RATE), plain_up_to=2.6
)
# Prediction makes cells cheaper, and a coarse surface that is chosen anew in each frame wobbles.
MOVING_VOXELS = _Table(
    (56, 8, 7, 6, 5, 4, 3, 2.5, 1, 1), (-1, 2.15, 2.8, 3.45, 4.05, 4.6, 5.2, 5.9, 7.2, HIGHEST_RATE), plain_up_to=4.5
)
SCANS = _Table(
    (32, 4, 2.5, 1.5, 0.75, 0.35, 0.168, 0.1, 0.03, 0.001), (-1, 3.3, 3.8, 4.3, 4.7, 5.1, 5.55, 6.2, 8, HIGHEST_RATE)
)
# A point that moves takes its colour along, so a busy pattern needs smaller cells.
BUSY_CONTRAST, BUSY_WIDTHS = 9, (56, 7, 6, 5, 4, 3, 3, 2, 1, 1)
HALF_VOXELS_BELOW = 3.75  # the width, which is otherwise rounded to whole voxels

SOLID_VOXELS = 1.25  # the most spacing, in voxels, that voxels without gaps between them have
SPARSE_VOXELS = 4  # the most that still makes a cloud's own grid the one that `cell` counts in
LEAST_FILLED_SCAN = 1.5  # spacings. Smaller cells would only follow how the scanner sampled the surface.
LEAST_SPACINGS = 48  # along a cloud's longest side, so that a few points far apart do not become one
MARGIN_CELLS = 2  # beyond its border, that a tile codes too
NO_STEP = 1e-30  # where no spacing was found. It moves no point.
STEP_DIGITS = 3  # so that positions come back as short decimals


class Resolution(NamedTuple):
    step: float  # between the new points, in the unit that all axes share
    lattices: tuple[Decimal | Affine, ...]  # on which they lie
    cell_width: int  # in 1 / CELL_STEPS of a step, or 0 if the points are only rounded
    preference: Preference

    @property
    def margins(self) -> list[float]:
        """How far beyond its border a tile looks, in each axis's own unit."""
        return [MARGIN_CELLS * self.cell_width / CELL_STEPS * lattice.spacing for lattice in self.lattices]


class Curve:
    """A cloud's way from the lowest rate to the highest."""

    def __init__(
        self, cloud: ChunkedCloud, seen: Survey, units: np.ndarray, may_merge: bool, in_sequence: bool
    ) -> None:
        """`units` is the length of each axis's unit."""
        columns = [seen.sample[name] for name in find_roles(cloud.dtype).position]
        spacing = measure_spacing(cloud, np.array(columns, np.float64), units, seen.scale)
        self._own = own = OwnGrid(columns, units, spacing.distance)
        is_solid = 0 < spacing.distance <= SOLID_VOXELS * own.voxel
        may_fill = may_merge and spacing.is_surface and cloud.source.format != "las"
        self._has_voxels = is_solid and may_fill
        self._fills = self._has_voxels or (may_fill and not _is_sparse(spacing, own, seen.sample, cloud.dtype))
        self._spacing = own.voxel if is_solid else spacing.distance
        if not self._has_voxels:
            self._spacing = min(self._spacing, spacing.side / LEAST_SPACINGS)
        self._cell_unit = own.voxel if 0 < spacing.distance <= SPARSE_VOXELS * own.voxel else self._spacing
        table = (MOVING_VOXELS if in_sequence else VOXELS) if self._has_voxels else SCANS
        self._colour_rates = table.colour_rates
        self.busyness = _busyness(spacing.contrast, table.plain_up_to) if self._has_voxels else 0
        self._widths = _voxel_widths(table, self.busyness) if self._has_voxels else np.array(table.widths)

    def colour_rate(self, rate: float) -> float:
        return float(np.interp(rate, RATES, self._colour_rates))

    def resolution(self, rate: float, cell: int | None, fidelity: float = 1) -> Resolution:
        """That of a rate or, if it is given, of a cell."""
        width = cell or 2 ** float(np.interp(rate, RATES, np.log2(self._widths)))
        voxels_a_step = math.ceil(round(width, 3) / MAX_WIDE_CELL)
        cell_width = round(width / voxels_a_step * CELL_STEPS)
        if self._fills and cell_width > CELL_STEPS and (self._has_voxels or width >= LEAST_FILLED_SCAN):
            return self._at_step(self._spacing * voxels_a_step, cell_width, fidelity)
        return self._at_step(width * (self._cell_unit if cell else self._spacing), 0, fidelity)

    def _at_step(self, step: float, cell_width: int, fidelity: float) -> Resolution:
        step = step if self._has_voxels else float(f"{step:.{STEP_DIGITS}g}") or NO_STEP
        lattices = tuple(self._own.lattice(axis, step, self._has_voxels, bool(cell_width)) for axis in range(3))
        return Resolution(step, lattices, cell_width, Preference(not self._has_voxels, fidelity))


def _is_sparse(spacing: Spacing, own: OwnGrid, sample: np.ndarray, dtype: np.dtype) -> bool:
    """Whether a scan's points are single measurements, between which there may be anything.

    So are those of a survey, of voxels that leave gaps and of a tiny cloud. Where points have further values, such as
    lidar's intensity, invented ones would also pay for those again.
    """
    is_tiny = spacing.side < LEAST_SPACINGS * spacing.distance
    further = [sample[name] for name in find_roles(dtype).others if name not in find_normals(dtype)]
    return spacing.is_ground or own.has_whole_numbers or is_tiny or not all(map(is_flat, further))


def _busyness(contrast: float, plain_up_to: float) -> float:
    """From 0 for plain colour to 1."""
    return math.log(min(max(contrast, plain_up_to), BUSY_CONTRAST) / plain_up_to, BUSY_CONTRAST / plain_up_to)


def _voxel_widths(table: _Table, busyness: float) -> np.ndarray:
    """Whole numbers fill fastest, but among small cells they lie too far apart."""
    widths = np.power(table.widths, 1 - busyness) * np.power(BUSY_WIDTHS, busyness)
    return np.where(widths < HALF_VOXELS_BELOW, np.rint(2 * widths) / 2, np.rint(widths))
