"""The encoder's choice of a grid for a tile's positions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcacodec.columns.fitting import fit_lattice
from pcacodec.columns.lattice import Floating, Lattice, Numbered
from pcacodec.core.morton import MAX_DEPTH
from pcacodec.core.sorting import BITS_A_LEVEL
from pcacodec.geometry.grid import MAX_SHIFT, Axis, Grid, TreeOrder, break_ties, sort_by_cell, tree_order
from pcacodec.stream.tile import Streams

FINEST_DEPTH = MAX_DEPTH - 2  # leaves room for rounding a cell's size, and for aligning the origin
SEPARATED = 0.95  # the share of distinct positions that a coarser grid must still keep apart
DOUBLE_DIGITS = 53  # bits; a cell's number must be exact as a double
LEAST_EXTENT = 1e-300


class Filling(NamedTuple):
    """Positions that are coded already, since coding them is what made them."""

    head: bytes  # what follows the grid
    streams: Streams


class Placed(NamedTuple):
    """A tile's positions, in input order, and their place on a grid."""

    xyz: list[np.ndarray]
    columns: list[Numbered]  # the same, as numbers on lattices
    grid: Grid | None  # None for positions that are not finite
    order: TreeOrder
    filling: Filling | None = None  # if the positions are those that some cells were filled with


class _Span(NamedTuple):
    """What the choice of a cell's size depends on, for one axis."""

    lattice: Lattice
    ends: np.ndarray  # the least and the greatest number
    log_unit: float  # of the axis's unit, in a unit common to all three. Logarithms here are to base 2.

    @property
    def is_flat(self) -> bool:
        return self.ends[0] == self.ends[1]

    @property
    def log_step(self) -> float:
        return -math.inf if isinstance(self.lattice, Floating) else math.log2(self.lattice.spacing) + self.log_unit

    @property
    def log_extent(self) -> float:
        if not isinstance(self.lattice, Floating):
            return self.log_step + math.log2(int(self.ends[1]) - int(self.ends[0]))
        low, high = self.lattice.values(self.ends, np.dtype("f8")).tolist()
        return math.log2(max(high / 2 - low / 2, LEAST_EXTENT)) + 1 + self.log_unit  # halved, lest it overflow

    def axis(self, log_size: float, stretched: bool) -> Axis:
        """Cells about 2**log_size wide. A wider step is `stretched` over several cells, or else closed up to one."""
        if isinstance(self.lattice, Floating):
            largest = float(np.abs(self.lattice.values(self.ends, np.dtype("f8"))).max())
            return Axis(self.lattice, max(round(log_size - self.log_unit), math.frexp(largest)[1] - DOUBLE_DIGITS))
        shift = 0 if self.is_flat else round(log_size - self.log_step)
        return Axis(self.lattice, min(shift if stretched else max(shift, 0), MAX_SHIFT))


def place(xyz: list[np.ndarray], lattices: Sequence[Lattice | None], units: Sequence[float], finite: bool) -> Placed:
    """`lattices` are those that the positions were rounded to, and `units` the length of each axis's unit."""
    columns = list(map(fit_lattice, xyz, lattices))
    if not finite:
        return Placed(xyz, columns, None, tree_order(None, xyz))
    return Placed(xyz, columns, *_choose_grid(columns, units))


def _choose_grid(columns: list[Numbered], units: Sequence[float]) -> tuple[Grid, TreeOrder]:
    """The coarsest grid that still separates most points: finer levels cost time, and predict nothing."""
    spans = [
        _Span(column.lattice, np.array([column.numbers.min(), column.numbers.max()]), math.log2(unit))
        for column, unit in zip(columns, units, strict=True)
    ]
    finest_step = min((span.log_step for span in spans if not span.is_flat), default=0)
    extent = max((span.log_extent for span in spans if not span.is_flat), default=0)
    log_size = max(finest_step, extent - FINEST_DEPTH)
    finest = _grid_of(spans, log_size, stretched=True)
    order = sort_by_cell(finest, columns)
    grid = _grid_of(spans, log_size + _spare_levels(order.keys), stretched=False)
    return grid, break_ties(order if grid == finest else sort_by_cell(grid, columns), columns)


def _grid_of(spans: list[_Span], log_size: float, stretched: bool) -> Grid:
    axes = [span.axis(log_size, stretched) for span in spans]
    origins = aligned_origins([axis.cells(span.ends) for axis, span in zip(axes, spans, strict=True)])
    return tuple(axis._replace(origin=origin) for axis, origin in zip(axes, origins, strict=True))


def aligned_origins(end_cells: Sequence[np.ndarray]) -> list[int]:
    """From each axis's first and last cell. Aligned origins keep the coarse cells of neighbouring tiles in step."""
    depth = max(int(last - first).bit_length() for first, last in end_cells)
    return [int(first) >> depth << depth for first, _ in end_cells]


def _spare_levels(keys: np.ndarray) -> int:
    """How many of the finest octree levels can go, while enough of the rising keys stay distinct."""
    changes = keys[1:] ^ keys[:-1]
    needed = SEPARATED * (1 + np.count_nonzero(changes))
    spare = 0
    while spare < MAX_DEPTH - 1 and 1 + np.count_nonzero(changes >= 1 << BITS_A_LEVEL * (spare + 1)) >= needed > 1:
        spare += 1
    return spare
