"""Makes a tile's new points: filled from coarse cells if it is a surface, and otherwise thinned."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pcacodec.cloud import join_records, take_records
from pcacodec.core.morton import to_keys
from pcacodec.core.sorting import run_starts, sort_keys
from pcacodec.geometry.grid import Axis, Grid
from pcacodec.geometry.placing import Placed, aligned_origins
from pcacodec.pipeline.coders import Runtime
from pcacodec.pipeline.distortion import BothWays, luma_of
from pcacodec.pipeline.rounding import Rounding
from pcacodec.pipeline.spool import Bin
from pcacodec.pipeline.visual.matching import Matching, Places
from pcacodec.pipeline.visual.resolution import Resolution
from pcacodec.stream.header import Coding, ColourMethod
from pcacodec.stream.limits import MAX_FILLED_ORIGIN, tile_limit
from pcacodec.system.workers import in_background

# In steps. With its origin aligned, and on a lattice up to twice as fine, a tile this wide still fits a Morton key.
MOST_EXTENT = 2**19


class Comparison(NamedTuple):
    """What it takes to measure decoded colours against the source's."""

    matching: Matching
    source_luma: np.ndarray
    order: np.ndarray  # where each of the new points stands in the matching

    def luma_errors(self, luma: np.ndarray, rows: np.ndarray) -> BothWays:
        """`luma` is that of these rows of the new points."""
        matched = np.empty_like(luma)
        matched[self.order[rows]] = luma
        return self.matching.errors(self.source_luma, matched)


class Resampled(NamedTuple):
    points: np.ndarray
    moves: BothWays
    placed: Placed | None = None  # if the points are filled
    comparison: Comparison | None = None  # None if each point stands for the source's in its row


class _NewPositions(NamedTuple):
    xyz: list[np.ndarray]
    places: Places
    order: np.ndarray  # where each position stands among the places


class Resampling(NamedTuple):
    resolution: Resolution
    units: Sequence[float]  # the length of each axis's unit
    beyond: Bin  # the points of other tiles that lie near this one. With them, the filling goes on across the border.

    def resample(self, points: np.ndarray, coding: Coding, runtime: Runtime) -> Resampled:
        resolution, units, beyond = self
        names = coding.roles.position
        rounding = Rounding(names, resolution.lattices, units)
        source = join_records([points, beyond.load().points], points.dtype) if len(beyond) else points
        xyz = [np.ascontiguousarray(source[name]) for name in names]
        grid = _grid_for(xyz, resolution, units)
        if grid is None:  # such as a tile of far outliers
            return Resampled(rounding.apply(points), rounding.moves)
        if resolution.cell_width:
            scales = [1 / lattice.spacing for lattice in resolution.lattices]
            places, rows = Places.sort(_in_steps(xyz, grid, scales), _keys_of(xyz, grid))
        else:  # the lattices may differ in their steps, but nearness must not
            scales = [unit / resolution.step for unit in units]
            places, rows = Places.sort(_in_steps(xyz, grid, scales))
        own = np.flatnonzero(rows < len(points)) if len(beyond) else slice(None)

        placed = self._fill(grid, places.keys, own, coding, runtime) if resolution.cell_width else None
        if placed is None:
            new = _thin(rounding.apply(points), names, grid, scales)
        else:
            new = _NewPositions(placed.xyz, Places.of_voxels(placed.order.keys), placed.order.rows)
        matching = Matching(places, own, new.places, runtime.spare_thread)
        new_points, comparison = _carry_over(take_records(source, rows), new, matching, coding, runtime.spare_thread)
        return Resampled(new_points, matching.moves(resolution.step), placed, comparison)

    def _fill(
        self, grid: Grid, keys: np.ndarray, own: np.ndarray | slice, coding: Coding, runtime: Runtime
    ) -> Placed | None:
        voxels = keys[run_starts(keys)]
        own_voxels = voxels if isinstance(own, slice) else keys[own][run_starts(keys[own])]
        placed = runtime.geometry_coder(coding).filled_mode().fill(grid, voxels, own_voxels, self.resolution.preference)
        return placed if placed and len(placed.order.keys) <= tile_limit(coding.dtype.itemsize) else None


def _carry_over(
    source: np.ndarray, new: _NewPositions, matching: Matching, coding: Coding, spare_thread: bool
) -> tuple[np.ndarray, Comparison | None]:
    """The new points' records, from the source's in the order of the matching."""
    roles, channels = coding.roles, [np.ascontiguousarray(source[name]) for name in coding.roles.colour]
    to_blend = channels if coding.colour_method == ColourMethod.LOSSY else []  # a blend of labels is no label

    def blend(some: list[np.ndarray]) -> list[np.ndarray]:
        return [matching.blend(channel, coding.scale)[new.order] for channel in some]

    later_channels = in_background(partial(blend, to_blend[1:]), spare_thread)
    points = take_records(source, matching.nearest_rows[new.order])
    comparison = Comparison(matching, luma_of(channels, coding.scale), new.order) if channels else None
    columns = [*new.xyz, *blend(to_blend[:1]), *later_channels()]
    for name, values in zip(roles.position + roles.colour, columns, strict=False):
        points[name] = values
    return points, comparison


def _grid_for(xyz: list[np.ndarray], resolution: Resolution, units: Sequence[float]) -> Grid | None:
    """The lattices with origins, or None if the tile is too wide for one grid, or too far out."""
    ends = [np.array([values.min(), values.max()]) for values in xyz]
    steps = np.array(ends, np.float64) * np.array(units)[:, None] / resolution.step
    if not (np.abs(steps).max() < MAX_FILLED_ORIGIN / 4 and np.ptp(steps, axis=1).max() < MOST_EXTENT):
        return None
    origins = aligned_origins([lattice.nearest(pair) for lattice, pair in zip(resolution.lattices, ends, strict=True)])
    return tuple(Axis(lattice, 0, origin) for lattice, origin in zip(resolution.lattices, origins, strict=True))


def _keys_of(xyz: list[np.ndarray], grid: Grid) -> np.ndarray:
    cells = np.empty((3, len(xyz[0])), np.int32)
    for row, axis, values in zip(cells, grid, xyz, strict=True):
        row[:] = axis.cells(axis.lattice.nearest(values))
    return to_keys(cells.T)


def _in_steps(xyz: list[np.ndarray], grid: Grid, scales: Sequence[float]) -> np.ndarray:
    """The (n, 3) positions from the grid's origin, with each axis times its scale."""
    places = np.empty((len(xyz[0]), 3))
    for column, values, axis, scale in zip(places.T, xyz, grid, scales, strict=True):
        np.multiply(values - axis.lattice.values(np.array([axis.origin]), np.dtype("f8")), scale, out=column)
    return places


def _thin(rounded: np.ndarray, names: Sequence[str], grid: Grid, scales: Sequence[float]) -> _NewPositions:
    """Each distinct position once. They stay in the input's order, in which a scanner's other properties cost least."""
    xyz = [np.ascontiguousarray(rounded[name]) for name in names]
    keys, rows = sort_keys(_keys_of(xyz, grid))
    firsts = np.sort(rows[run_starts(keys)])
    xyz = [values[firsts] for values in xyz]
    places, rows = Places.sort(_in_steps(xyz, grid, scales))
    order = np.empty_like(rows)
    order[rows] = np.arange(len(rows))
    return _NewPositions(xyz, places, order)
