"""What the format fixes of a tile's grid: which cell each position falls in, and the order of the points."""

from typing import NamedTuple

import numpy as np

from pcacodec.columns.lattice import Decimal, Floating, Lattice, Numbered, read_lattice, to_ordinals, write_lattice
from pcacodec.core.morton import MAX_DEPTH, to_cells, to_keys
from pcacodec.core.sorting import run_starts, sort_keys
from pcacodec.stream.wire import Reader, Writer

MAX_SHIFT = 63
FINER_LEVELS = 3  # the most by which `fine_cells` go below the tree's
MAX_FLOATING_SHIFT = 1100  # beyond the exponent of every double, either way


class Axis(NamedTuple):
    """A cell is 2**shift steps of the lattice or, on a `Floating` lattice, 2**shift wide. Cell `origin` becomes 0."""

    lattice: Lattice
    shift: int
    origin: int = 0

    @property
    def has_remainders(self) -> bool:
        """Whether a cell holds more than one value."""
        return self.shift > 0 or isinstance(self.lattice, Floating)

    def cells(self, numbers: np.ndarray) -> np.ndarray:
        if isinstance(self.lattice, Floating):
            numbers = np.floor(np.ldexp(self.lattice.values(numbers, np.dtype("f8")), -self.shift)).astype(np.int64)
        elif self.shift:
            numbers = numbers >> self.shift if self.shift > 0 else numbers << -self.shift
        return numbers - self.origin if self.origin else numbers

    def edges(self, cells: np.ndarray) -> np.ndarray:
        """The lattice numbers at which cells begin."""
        cells = np.add(cells, self.origin, dtype=np.int64)
        if isinstance(self.lattice, Floating):
            return self.lattice.nearest(np.ldexp(cells.astype(np.float64), self.shift))
        return cells << self.shift if self.shift else cells


Grid = tuple[Axis, ...]
PLAIN_GRID: Grid = (Axis(Decimal(), 0),) * 3  # a cell for each whole number


class TreeOrder(NamedTuple):
    """A tile's points in the order of the octree: their rising Morton keys, and the rows that they came from."""

    keys: np.ndarray
    rows: np.ndarray


def tree_order(grid: Grid | None, xyz: list[np.ndarray]) -> TreeOrder:
    """Positions that are not finite have no grid. They are sorted by their bits and laid along a line of cells."""
    if grid is None:
        places = np.arange(len(xyz[0]))
        line = to_keys(np.stack([places % 2**MAX_DEPTH, places >> MAX_DEPTH, np.zeros_like(places)], axis=1))
        return TreeOrder(np.sort(line), np.lexsort([to_ordinals(axis) for axis in reversed(xyz)]))
    columns = [Numbered.on(axis.lattice, values) for axis, values in zip(grid, xyz, strict=True)]
    return break_ties(sort_by_cell(grid, columns), columns)


def sort_by_cell(grid: Grid, columns: list[Numbered]) -> TreeOrder:
    cells = np.empty((3, len(columns[0].numbers)), np.int32)
    for row, axis, column in zip(cells, grid, columns, strict=True):
        row[:] = axis.cells(column.numbers)
    return TreeOrder(*sort_keys(to_keys(cells.T)))


def break_ties(order: TreeOrder, columns: list[Numbered]) -> TreeOrder:
    """Sorts the points within each cell by position, so that the order does not depend on the one they came in."""
    follows = ~run_starts(order.keys)
    if follows.any():
        tied = np.flatnonzero(follows | np.roll(follows, -1))
        rows = order.rows[tied]
        parts = [part[rows] for column in columns for part in (column.numbers, column.misses) if part is not None]
        order.rows[tied] = rows[np.lexsort([*reversed(parts), order.keys[tied]])]
    return order


def fine_cells(grid: Grid | None, keys: np.ndarray, xyz: list[np.ndarray]) -> np.ndarray:
    """The (n, 3) cells of positions in tree order, on a grid that is fine enough to show their remainders."""
    if grid is None or not any(axis.has_remainders for axis in grid):
        return to_cells(keys)
    levels = min(max(FINER_LEVELS if isinstance(axis.lattice, Floating) else axis.shift for axis in grid), FINER_LEVELS)
    finer = [Axis(axis.lattice, axis.shift - levels) for axis in grid]
    cells = np.stack(
        [axis.cells(axis.lattice.nearest(values)) for axis, values in zip(finer, xyz, strict=True)], axis=1
    )
    return cells - (np.array([axis.origin for axis in grid]) << levels)


def write_grid(out: Writer, grid: Grid) -> None:
    for axis in grid:
        write_lattice(out, axis.lattice)
        out.sint(axis.shift, axis.origin)


def read_grid(source: Reader, dtypes: list[np.dtype]) -> Grid:
    grid = []
    for dtype in dtypes:
        lattice = read_lattice(source, dtype)
        shifts = (-MAX_FLOATING_SHIFT, MAX_FLOATING_SHIFT) if isinstance(lattice, Floating) else (0, MAX_SHIFT)
        grid.append(Axis(lattice, source.sint(*shifts), source.sint()))
    return tuple(grid)
