"""The two ways to code a tile's positions: as an octree with remainders, or row by row as a sensor took them."""

from dataclasses import replace

import numpy as np

from pcacodec.columns.fitting import fit_rays
from pcacodec.columns.lattice import Affine, Floating, Numbered
from pcacodec.columns.table import TableReader, TableWriter
from pcacodec.core.morton import to_cells
from pcacodec.geometry.grid import Axis, Grid, run_starts
from pcacodec.stream.wire import check


def write_scan(table: TableWriter, columns: list[Numbered], dtypes: list[np.dtype]) -> None:
    """Height or depth goes first: it says the most about the other two."""
    table.numbered(columns[2])
    for column, dtype in zip(columns[:2], dtypes, strict=False):
        rays = None
        if isinstance(column.lattice, Floating):
            rays = fit_rays(column.values(dtype), columns[2].values(dtypes[2]))
        table.side.uint(rays is not None)
        table.numbered(column if rays is None else rays)


def read_scan(table: TableReader, dtypes: list[np.dtype]) -> list[np.ndarray]:
    xyz = [table.values(dtypes[2])]
    for dtype in dtypes[:2]:
        on_rays, column = table.side.uint(1), table.numbered(dtype)
        if on_rays and isinstance(column.lattice, Affine):
            column = column._replace(lattice=replace(column.lattice, depths=xyz[-1]))
        xyz.insert(-1, column.values(dtype))
    return xyz


def write_repeats(table: TableWriter, keys: np.ndarray) -> np.ndarray:
    """Says which points share a cell with the one before, if any do. Returns the distinct keys."""
    starts = run_starts(keys)
    cells = keys if starts.all() else keys[starts]
    table.side.uint(len(keys) - len(cells))
    if len(cells) < len(keys):
        table.numbers((~starts).astype(np.int64))
    return cells


def read_repeats(table: TableReader) -> tuple[int, np.ndarray | slice]:
    """The number of cells, and the cell of each point."""
    cell_count = table.count - table.side.uint(table.count - 1)
    if cell_count == table.count:
        return cell_count, slice(None)
    starts = table.numbers() == 0
    check(starts[0] and np.count_nonzero(starts) == cell_count, "points and cells do not match")
    return cell_count, np.cumsum(starts) - 1


def write_remainders(table: TableWriter, grid: Grid, columns: list[Numbered], rows: np.ndarray) -> None:
    """What the cells leave open of the positions in `rows`."""
    for axis, whole in zip(grid, columns, strict=True):
        column = whole.take(rows) if axis.has_remainders or whole.misses is not None else whole
        if axis.has_remainders:
            cells = axis.cells(column.numbers)
            table.numbers(column.numbers - _edges(table, axis, cells))
        table.misses(column)


def read_remainders(table: TableReader, grid: Grid, keys: np.ndarray, dtypes: list[np.dtype]) -> list[np.ndarray]:
    xyz = []
    for axis, cells, dtype in zip(grid, to_cells(keys).T, dtypes, strict=True):
        numbers = _edges(table, axis, cells)
        if axis.has_remainders:
            numbers += table.numbers()
        xyz.append(table.with_misses(axis.lattice, numbers).values(dtype))
    return xyz


def estimate_occupancy(keys: np.ndarray) -> float:
    """Roughly the bits of the octree, from how full its levels are. Surfaces are far more predictable than dust."""
    changes = keys[1:] ^ keys[:-1]
    levels = range(0, int(keys[-1]).bit_length() + 3, 3)
    counts = np.array([1 + np.count_nonzero(changes >> level) for level in levels])
    full = np.minimum(counts[:-1] / counts[1:] / 8, 0.99)
    entropy = -(full * np.log2(full) + (1 - full) * np.log2(1 - full))
    return float(np.sum(8 * counts[1:] * entropy * np.interp(full, [0.25, 0.5], [0.75, 0.35])))


def _edges(table: TableWriter | TableReader, axis: Axis, cells: np.ndarray) -> np.ndarray:
    """Where the cells begin. A cell holds more floats the nearer it is to zero, so that count guides the remainders."""
    edges = axis.edges(cells)
    if isinstance(axis.lattice, Floating):
        table.guide_by(np.frexp((axis.edges(cells + 1) - edges).astype(np.float64))[1])
    return edges
