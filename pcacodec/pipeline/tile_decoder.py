"""Decoding one tile."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pcacodec.colour.channels import CodedColour, decode_colour
from pcacodec.columns.table import TableReader
from pcacodec.errors import InputError
from pcacodec.geometry import positions
from pcacodec.geometry.grid import Grid, plant_tree, read_grid, run_starts
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.pipeline.spool import Batch, Bin
from pcacodec.stream.container import Kind, Tile
from pcacodec.stream.header import Coding, Runtime
from pcacodec.stream.wire import Reader, check, checksum_of
from pcacodec.system.workers import in_background

OCTREE, SCAN, LOOSE = range(3)  # how positions are coded; LOOSE is SCAN without a grid
WRONG_REFERENCE = "the reference does not have the positions that this stream was encoded with"


def decode_tile(
    tile: Tile, count: int, coding: Coding, runtime: Runtime, reference: Bin | None = None, level: int = 0
) -> Batch:
    """The tile's points. At a `level` above 0, one point of each coarse cell, in that cell's colour."""
    names = coding.roles.colour
    batch = Batch(np.zeros(count, coding.roles.dtype), np.zeros(count, np.int64) if coding.ordered else None)
    keys, tree_rows, fill = _open_geometry(tile, batch, coding, runtime, reference)
    filled = in_background(fill, runtime.spare_thread)
    coded = CodedColour(tile.all(Kind.COLOUR), tile.one(Kind.COLOUR_TABLE), tile.colour_checksum)
    channels = decode_colour(coded, keys, coding, runtime, level) if names else []
    filled()
    check(exact_checksum(batch, coding) == tile.exact_checksum, "the decoded points fail their checksum")
    if level:
        starts = np.flatnonzero(run_starts(keys >> 3 * level))
        middles = (starts + np.r_[starts[1:], count]) // 2
        batch, tree_rows = batch.take(np.arange(count)[tree_rows][middles]), slice(None)
    for name, channel in zip(names, channels, strict=True):
        batch.points[name][tree_rows] = channel
    return batch


def _open_geometry(
    tile: Tile, batch: Batch, coding: Coding, runtime: Runtime, reference: Bin | None
) -> tuple[np.ndarray, np.ndarray | slice, Callable[[], object]]:
    """Decodes as much as colour needs: the keys, and their rows in the batch. A last task fills in the rest."""
    count, dtypes = len(batch.points), coding.types(coding.roles.position)
    head = Reader(tile.one(Kind.GRID if reference is None else Kind.REFERENCE))
    mode = head.uint(LOOSE)
    grid = None if mode == LOOSE else read_grid(head, dtypes)
    if reference is not None:
        keys = _adopt(reference, batch.points, grid, head.u32(), coding)
        return keys, slice(None), partial(_read_properties, tile, batch, coding)
    table = TableReader(tile.one(Kind.POSITIONS), count, columns=7)
    if grid is None or mode == SCAN:
        table.follow(_read_properties(tile, batch, coding))
        xyz = positions.read_scan(table, dtypes)
        keys, rows = plant_tree(grid, xyz)
        return keys, rows, partial(_set_positions, batch.points, xyz, table, coding)
    cell_count, cell_of_point = positions.read_repeats(table)
    occupancy = Occupancy(coding.preset, runtime.weights, coding.geometry_weights)
    keys = occupancy.decode(tile.one(Kind.OCCUPANCY), cell_count)[cell_of_point]

    def fill() -> None:
        table.follow(_read_properties(tile, batch, coding))
        _set_positions(batch.points, positions.read_remainders(table, grid, keys, dtypes), table, coding)

    return keys, slice(None), fill


def exact_checksum(batch: Batch, coding: Coding) -> int:
    columns = [batch.points[name] for name in coding.roles.position + coding.roles.others]
    return checksum_of(columns if batch.rows is None else [*columns, batch.rows])


def _read_properties(tile: Tile, batch: Batch, coding: Coding) -> TableReader:
    points, names = batch.points, coding.roles.others
    table = TableReader(tile.one(Kind.PROPERTIES), len(points), columns=2 * len(names) + 1)
    if batch.rows is not None:
        batch.rows[:] = table.numbers()
    for name in names:
        points[name] = table.values(points.dtype[name])
    table.finish()
    return table


def _set_positions(points: np.ndarray, xyz: list[np.ndarray], table: TableReader, coding: Coding) -> None:
    table.finish()
    for name, axis in zip(coding.roles.position, xyz, strict=True):
        points[name] = axis


def _adopt(reference: Bin, points: np.ndarray, grid: Grid | None, checksum: int, coding: Coding) -> np.ndarray:
    """Gives the points the reference's positions, in tree order, and returns their keys."""
    given, names = reference.load().points, coding.roles.position
    xyz = [np.ascontiguousarray(given[name]) for name in names]
    keys, rows = plant_tree(grid, xyz)
    for name, axis in zip(names, xyz, strict=True):
        points[name] = axis[rows]
    if checksum_of([points[name] for name in names]) != checksum:
        raise InputError(WRONG_REFERENCE)
    return keys
