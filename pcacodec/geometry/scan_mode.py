"""Positions as three columns in input order. It suits a sensor's own order, and positions that are not finite."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pcacodec.columns.fitting import fit_rays
from pcacodec.columns.lattice import Affine, Floating, Numbered
from pcacodec.columns.table import TableReader, TableWriter
from pcacodec.geometry.grid import Grid, tree_order
from pcacodec.geometry.interface import POSITION_COLUMNS, Opened
from pcacodec.geometry.placing import Placed
from pcacodec.stream.tile import Kind, Streams, Tile

X, Y, Z = range(3)


class ScanMode:
    in_tree_order = False

    def __init__(self, types: list[np.dtype]) -> None:
        self._types = types

    def write(self, placed: Placed, properties: TableWriter) -> Streams:
        table = TableWriter(properties.count)
        table.follow(properties)
        self._write_columns(table, placed.columns)
        return [(Kind.POSITIONS, table.finish())]

    def read(self, tile: Tile, count: int, grid: Grid | None, properties: Callable[[], TableReader]) -> Opened:
        table = TableReader(tile.one(Kind.POSITIONS), count, POSITION_COLUMNS)
        table.follow(properties())
        xyz = self._read_columns(table)
        table.finish()
        return Opened(*tree_order(grid, xyz), lambda: xyz)

    def estimate(self, placed: Placed, picks: np.ndarray, table: TableWriter) -> float:
        """About the bits for some rows. `table` is a dry one that holds their other properties."""
        self._write_columns(table, [column.take(picks) for column in placed.columns])
        return table.cost

    def _write_columns(self, table: TableWriter, columns: list[Numbered]) -> None:
        """Height or depth goes first: it says the most about the other two, which may be its multiples along rays."""
        table.numbered(columns[Z])
        for axis in X, Y:
            rays = None
            if isinstance(columns[axis].lattice, Floating):
                rays = fit_rays(columns[axis].values(self._types[axis]), columns[Z].values(self._types[Z]))
            table.side.uint(rays is not None)
            table.numbered(columns[axis] if rays is None else rays)

    def _read_columns(self, table: TableReader) -> list[np.ndarray]:
        depths, across = table.values(self._types[Z]), []
        for axis in X, Y:
            on_rays, column = table.side.uint(1), table.numbered(self._types[axis])
            if on_rays and isinstance(column.lattice, Affine):
                column = column._replace(lattice=replace(column.lattice, depths=depths))
            across.append(column.values(self._types[axis]))
        return [*across, depths]
