"""Positions as an octree of the occupied cells, and a table of what the cells leave open. It suits surfaces."""

from collections.abc import Callable

import numpy as np

from pcacodec.columns.lattice import Floating
from pcacodec.columns.table import TableReader, TableWriter
from pcacodec.core.morton import to_cells
from pcacodec.core.sorting import BITS_A_LEVEL, run_starts
from pcacodec.geometry.grid import Axis, Grid
from pcacodec.geometry.interface import POSITION_COLUMNS, Opened
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.geometry.placing import Placed
from pcacodec.geometry.track import Track
from pcacodec.stream.tile import Kind, Streams, Tile
from pcacodec.stream.wire import check

CHILDREN = 8
# The share of a level's plain entropy that the network spends, by how full the nodes are. Surfaces are more
# predictable than dust.
FULLNESS, SHARE_SPENT = (0.25, 0.5), (0.75, 0.35)


class OctreeMode:
    in_tree_order = True

    def __init__(self, types: list[np.dtype], load_occupancy: Callable[[], Occupancy], track: Track | None) -> None:
        self._types, self._load_occupancy, self._track = types, load_occupancy, track

    def write(self, placed: Placed, properties: TableWriter) -> Streams:
        table, history = TableWriter(properties.count), self._track.on(placed.grid) if self._track else None
        occupancy = self._load_occupancy().encode(_write_repeats(table, placed.order.keys), history)
        table.follow(properties)
        _write_remainders(table, placed, placed.order.rows)
        return [(Kind.OCCUPANCY, occupancy), (Kind.POSITIONS, table.finish())]

    def read(self, tile: Tile, count: int, grid: Grid | None, properties: Callable[[], TableReader]) -> Opened:
        assert grid is not None
        table = TableReader(tile.one(Kind.POSITIONS), count, POSITION_COLUMNS)
        cell_count, cell_of_point = _read_repeats(table)
        history = self._track.on(grid) if self._track else None
        keys = self._load_occupancy().decode(tile.one(Kind.OCCUPANCY), cell_count, history)[cell_of_point]

        def finish() -> list[np.ndarray]:
            table.follow(properties())
            return _read_remainders(table, grid, keys, self._types)

        return Opened(keys, slice(None), finish)

    def estimate(self, placed: Placed, picks: np.ndarray, table: TableWriter) -> float:
        """About the bits for some places in tree order. `table` is a dry one that holds their other properties."""
        keys, rows = placed.order
        _write_repeats(table, keys[picks])
        _write_remainders(table, placed, rows[picks])
        return table.cost + _estimate_occupancy(keys) * len(picks) / len(keys)


def _write_repeats(table: TableWriter, keys: np.ndarray) -> np.ndarray:
    """Says which points share a cell with the one before, if any do. Returns the distinct keys."""
    starts = run_starts(keys)
    cells = keys if starts.all() else keys[starts]
    table.side.uint(len(keys) - len(cells))
    if len(cells) < len(keys):
        table.numbers((~starts).astype(np.int64))
    return cells


def _read_repeats(table: TableReader) -> tuple[int, np.ndarray | slice]:
    """The number of cells, and the cell of each point."""
    cell_count = table.count - table.side.uint(table.count - 1)
    if cell_count == table.count:
        return cell_count, slice(None)
    starts = table.numbers() == 0
    check(starts[0] and np.count_nonzero(starts) == cell_count, "points and cells do not match")
    return cell_count, np.cumsum(starts) - 1


def _write_remainders(table: TableWriter, placed: Placed, rows: np.ndarray) -> None:
    """What the cells leave open of the positions in `rows`."""
    assert placed.grid is not None
    for axis, whole in zip(placed.grid, placed.columns, strict=True):
        column = whole.take(rows) if axis.has_remainders or whole.misses is not None else whole
        if axis.has_remainders:
            table.numbers(column.numbers - _edges(table, axis, axis.cells(column.numbers)))
        table.misses(column)


def _read_remainders(table: TableReader, grid: Grid, keys: np.ndarray, types: list[np.dtype]) -> list[np.ndarray]:
    xyz = []
    for axis, cells, dtype in zip(grid, to_cells(keys).T, types, strict=True):
        numbers = _edges(table, axis, cells)
        if axis.has_remainders:
            numbers += table.numbers()
        xyz.append(table.with_misses(axis.lattice, numbers).values(dtype))
    table.finish()
    return xyz


def _edges(table: TableWriter | TableReader, axis: Axis, cells: np.ndarray) -> np.ndarray:
    """Where the cells begin. A cell holds more floats the nearer it is to zero, so that count guides the remainders."""
    edges = axis.edges(cells)
    if isinstance(axis.lattice, Floating):
        _, bit_lengths = np.frexp((axis.edges(cells + 1) - edges).astype(np.float64))
        table.guide_by(bit_lengths)
    return edges


def _estimate_occupancy(keys: np.ndarray) -> float:
    """Roughly the bits of the octree, from how full its levels are."""
    changes = keys[1:] ^ keys[:-1]
    shifts = range(0, int(keys[-1]).bit_length() + BITS_A_LEVEL, BITS_A_LEVEL)
    nodes = np.array([1 + np.count_nonzero(changes >> shift) for shift in shifts])  # from the leaves up
    full = np.minimum(nodes[:-1] / nodes[1:] / CHILDREN, 0.99)
    entropy = -(full * np.log2(full) + (1 - full) * np.log2(1 - full))
    return float(np.sum(CHILDREN * nodes[1:] * entropy * np.interp(full, FULLNESS, SHARE_SPENT)))
