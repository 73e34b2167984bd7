"""The grid of a tile: which cell each position falls in, and what remains of it inside the cell."""

import math
from typing import NamedTuple

import numpy as np

from pcacodec.columns.lattice import Floating, Lattice, Numbered, read_lattice, to_ordinals, write_lattice
from pcacodec.core.morton import MAX_DEPTH, to_keys
from pcacodec.stream.wire import Reader, Writer

FINEST_DEPTH = MAX_DEPTH - 2  # leaves room for rounding a cell's size, and for aligning the origin
SEPARATED = 0.95  # the share of distinct positions that a coarser grid must still keep apart


class Axis(NamedTuple):
    """A cell is 2**shift steps of the lattice or, on a `Floating` lattice, 2**shift wide. Cell `origin` becomes 0."""

    lattice: Lattice
    shift: int
    origin: int = 0

    @property
    def has_remainders(self) -> bool:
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


class Tree(NamedTuple):
    """A tile's points in tree order: their rising Morton keys, and their rows."""

    keys: np.ndarray
    rows: np.ndarray


def choose_grid(columns: list[Numbered]) -> tuple[Grid, Tree]:
    """The coarsest grid that still separates most points: finer levels cost time, and predict nothing."""
    ends = [np.array([column.numbers.min(), column.numbers.max()]) for column in columns]
    lattices = [column.lattice for column in columns]
    sizes = [_log_sizes(lattice, pair) for lattice, pair in zip(lattices, ends, strict=True) if pair[0] != pair[1]]
    steps, extents = zip(*sizes, strict=True) if sizes else ([0.0], [0.0])
    finest = max(min(steps), max(extents) - FINEST_DEPTH)
    probe = _grid_of(lattices, ends, finest, stretched=True)
    tree = _sort(probe, columns)
    grid = _grid_of(lattices, ends, finest + _spare_levels(tree.keys), stretched=False)
    return grid, _settle_ties(tree if grid == probe else _sort(grid, columns), columns)


def plant_tree(grid: Grid | None, xyz: list[np.ndarray]) -> Tree:
    """The tree of positions on a known grid. Those that are not finite have no grid, and are laid along a line."""
    if grid is None:
        places = np.arange(len(xyz[0]))
        line = to_keys(np.stack([places % 2**MAX_DEPTH, places >> MAX_DEPTH, 0 * places], axis=1))
        return Tree(np.sort(line), np.lexsort([to_ordinals(axis) for axis in xyz[::-1]]))
    columns = [Numbered.on(axis.lattice, values) for axis, values in zip(grid, xyz, strict=True)]
    return _settle_ties(_sort(grid, columns), columns)


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """A mask of the rows that differ from the row before in any of the columns."""
    starts = np.ones(len(columns[0]), bool)
    np.not_equal(columns[0][1:], columns[0][:-1], out=starts[1:])
    for column in columns[1:]:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def sort_keys(keys: np.ndarray) -> Tree:
    """A stable sort of keys from 0 up. Sorting values that carry their row is several times faster than argsort."""
    places = np.arange(len(keys))
    row_bits, key_bits = len(keys).bit_length(), int(keys.max(initial=0)).bit_length()
    digit_bits, rows = 63 - row_bits, places
    for low in range(0, max(key_bits, 1), digit_bits):
        packed = keys << row_bits if key_bits <= digit_bits else (keys >> low & (1 << digit_bits) - 1) << row_bits
        packed |= places
        packed.sort()
        moves = packed & (1 << row_bits) - 1
        if key_bits <= digit_bits:
            return Tree(np.right_shift(packed, row_bits, out=packed), moves)
        keys, rows = keys[moves], rows[moves]
    return Tree(keys, rows)


def write_grid(out: Writer, grid: Grid) -> None:
    for axis in grid:
        write_lattice(out, axis.lattice)
        out.sint(axis.shift, axis.origin)


def read_grid(source: Reader, dtypes: list[np.dtype]) -> Grid:
    grid = []
    for dtype in dtypes:
        lattice = read_lattice(source, dtype)
        shift = source.sint(-1100, 1100) if isinstance(lattice, Floating) else source.sint(0, 63)
        grid.append(Axis(lattice, shift, source.sint()))
    return tuple(grid)


def _log_sizes(lattice: Lattice, ends: np.ndarray) -> tuple[float, float]:
    """The base 2 logarithms of an axis's step and of its extent."""
    if isinstance(lattice, Floating):
        low, high = lattice.values(ends, np.dtype("f8")).tolist()
        return -math.inf, math.log2(max(high / 2 - low / 2, 1e-300)) + 1
    return math.log2(lattice.spacing), math.log2(lattice.spacing) + math.log2(int(ends[1]) - int(ends[0]))


def _grid_of(lattices: list[Lattice], ends: list[np.ndarray], log_size: float, stretched: bool) -> Grid:
    """Cells about 2**log_size wide. An axis with a wider step is `stretched` to keep its shape, or else closed up."""
    axes = []
    for lattice, pair in zip(lattices, ends, strict=True):
        if isinstance(lattice, Floating):
            largest = float(np.abs(lattice.values(pair, np.dtype("f8"))).max())
            shift = max(round(log_size), math.frexp(largest)[1] - 53)
        else:
            shift = round(log_size - math.log2(lattice.spacing)) if pair[0] != pair[1] else 0
            shift = min(shift if stretched else max(shift, 0), 63)
        axes.append(Axis(lattice, shift))
    spans = [axis.cells(pair) for axis, pair in zip(axes, ends, strict=True)]
    depth = max(int(span[1] - span[0]).bit_length() for span in spans)
    # An aligned origin keeps the coarse cells of neighbouring tiles in step.
    return tuple(axis._replace(origin=int(span[0]) >> depth << depth) for axis, span in zip(axes, spans, strict=True))


def _sort(grid: Grid, columns: list[Numbered]) -> Tree:
    cells = np.empty((3, len(columns[0].numbers)), np.int32)
    for row, axis, column in zip(cells, grid, columns, strict=True):
        row[:] = axis.cells(column.numbers)
    return sort_keys(to_keys(cells.T))


def _spare_levels(keys: np.ndarray) -> int:
    changes = keys[1:] ^ keys[:-1]
    needed = SEPARATED * (1 + np.count_nonzero(changes))
    spare = 0
    while spare < MAX_DEPTH - 1 and 1 + np.count_nonzero(changes >= 8 << 3 * spare) >= needed > 1:
        spare += 1
    return spare


def _settle_ties(tree: Tree, columns: list[Numbered]) -> Tree:
    """Orders the points of a cell by position, so that the tree does not depend on the order they came in."""
    follows = ~run_starts(tree.keys)
    if follows.any():
        tied = np.flatnonzero(follows | np.roll(follows, -1))
        rows = tree.rows[tied]
        ranks = [part for column in columns for part in column.take(rows)[1:] if part is not None]
        tree.rows[tied] = rows[np.lexsort([*ranks[::-1], tree.keys[tied]])]
    return tree
