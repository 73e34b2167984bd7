"""Positions as an octree that goes on below the tile's cells, and follows the surface there. It suits sparse scans."""

from collections.abc import Callable

import numpy as np

from pcacodec.columns.lattice import Floating
from pcacodec.columns.runs import sample_rows
from pcacodec.columns.table import TableReader, TableWriter
from pcacodec.core.morton import MAX_DEPTH
from pcacodec.core.sorting import BITS_A_LEVEL
from pcacodec.geometry.grid import Axis, Grid, TreeOrder, break_ties, sort_by_cell, tree_order
from pcacodec.geometry.interface import Opened
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.geometry.octree_mode import OctreeMode
from pcacodec.geometry.placing import Placed
from pcacodec.geometry.sparse import MAX_LEVELS, SparseOccupancy, sparse_levels
from pcacodec.stream.tile import Streams, Tile
from pcacodec.stream.wire import check

MAX_ORIGIN = 2 ** (63 - MAX_LEVELS)  # so that the finer grid's is an int64
TRIAL_POINTS, TRIAL_STRETCH = 3072, 1024
LEAST_SAVING = 0.25  # bits a point. Less may be chance, and would not repay the time.


class SparseMode:
    in_tree_order = True

    def __init__(self, types: list[np.dtype], load_occupancy: Callable[[], Occupancy]) -> None:
        self._plain = OctreeMode(types, load_occupancy, None)
        self._finer = OctreeMode(types, lambda: SparseOccupancy(load_occupancy()), None)

    def write(self, placed: Placed, properties: TableWriter) -> Streams:
        return self._finer.write(_on_finer_grid(placed), properties)

    def read(self, tile: Tile, count: int, grid: Grid | None, properties: Callable[[], TableReader]) -> Opened:
        assert grid is not None
        check(all(abs(axis.origin) < MAX_ORIGIN for axis in grid), "a grid's origin is out of range")
        xyz = self._finer.read(tile, count, _finer(grid), properties).finish()
        keys, rows = tree_order(grid, xyz)
        return Opened(keys, slice(None), lambda: [values[rows] for values in xyz])

    def saving(self, placed: Placed) -> float:
        """The bits a point by which this mode beats the plain octree on a sample, or 0 if it does not suit the tile."""
        assert placed.grid is not None
        keys, rows = placed.order
        if any(isinstance(axis.lattice, Floating) or abs(axis.origin) >= MAX_ORIGIN for axis in placed.grid):
            return 0
        if int(keys[-1]).bit_length() > BITS_A_LEVEL * (MAX_DEPTH - MAX_LEVELS):
            return 0
        picks = np.unique(sample_rows(len(keys), TRIAL_POINTS, TRIAL_STRETCH))
        columns = [column.take(rows[picks]) for column in placed.columns]
        sample = placed._replace(columns=columns, order=TreeOrder(keys[picks], np.arange(len(picks))))
        if not sparse_levels(np.unique(_on_finer_grid(sample).order.keys)):
            return 0
        plain, own = (
            sum(len(data) for _, data in mode.write(sample, TableWriter(len(picks)))) for mode in (self._plain, self)
        )
        saving = 8 * (plain - own) / len(picks)
        return saving if saving >= LEAST_SAVING else 0


def _finer(grid: Grid) -> Grid:
    """Each axis loses up to MAX_LEVELS of its shift."""
    levels = [min(max(axis.shift, 0), MAX_LEVELS) for axis in grid]
    return tuple(Axis(axis.lattice, axis.shift - k, axis.origin << k) for axis, k in zip(grid, levels, strict=True))


def _on_finer_grid(placed: Placed) -> Placed:
    assert placed.grid is not None
    grid = _finer(placed.grid)
    return placed._replace(grid=grid, order=break_ties(sort_by_cell(grid, placed.columns), placed.columns))
