"""Decoding one tile."""

from functools import cache

import numpy as np

from pcacodec.colour.coder import colour_checksum
from pcacodec.colour.interface import Channels, CodedColour
from pcacodec.columns.table import TableReader
from pcacodec.core.sorting import BITS_A_LEVEL, coarse_cell_middles, run_starts
from pcacodec.geometry.grid import fine_cells
from pcacodec.geometry.interface import Opened
from pcacodec.pipeline.coders import Runtime
from pcacodec.pipeline.spool import Bin, Records
from pcacodec.stream.colour_scale import to_type
from pcacodec.stream.header import Coding, ColourMethod
from pcacodec.stream.tile import Kind, Tile
from pcacodec.stream.wire import check, checksum_of
from pcacodec.system.workers import in_background


def decode_tile(
    tile: Tile, count: int, coding: Coding, runtime: Runtime, reference: Bin | None = None, level: int = 0
) -> Records:
    """The tile's points. At a `level` above 0, one point of each coarse cell, in that cell's colour."""
    roles = coding.roles
    records = Records(np.zeros(count, roles.dtype), np.zeros(count, np.int64) if coding.numbered else None)
    # The position mode says when it needs the properties. They are read once, then or afterwards.
    properties = cache(lambda: _read_properties(tile, records, coding))
    opened = runtime.geometry_coder(coding).decode(tile, count, properties, _positions_of(reference, coding))

    def finish_exact() -> list[np.ndarray]:
        for name, axis in zip(roles.position, opened.finish(), strict=True):
            records.points[name] = axis
        properties()
        normals = _decode_normals(tile, opened, records.points, coding)
        for name, column in zip(roles.normal, normals, strict=True):
            records.points[name][opened.rows] = column
        return normals

    exact = in_background(finish_exact, runtime.spare_thread)
    channels = _decode_colour(tile, opened, coding, runtime, level)
    normals = exact()
    check(tile.has_exact(exact_checksum(records, normals, coding)), "the decoded points fail their checksum")
    if level:
        shown, rows = records.take(np.arange(count)[opened.rows][coarse_cell_middles(opened.keys, level)]), slice(None)
    else:
        shown, rows = records, opened.rows  # type: ignore[assignment]
    for name, channel in zip(roles.colour, channels, strict=True):
        shown.points[name][rows] = channel
    return shown


def exact_checksum(records: Records, normals: list[np.ndarray], coding: Coding) -> int:
    """`normals` are the lossy ones, as they decode, in tree order."""
    columns = [records.points[name] for name in coding.roles.position + coding.roles.others]
    return checksum_of([*columns, *normals] if records.rows is None else [*columns, records.rows, *normals])


def _positions_of(reference: Bin | None, coding: Coding) -> list[np.ndarray] | None:
    if reference is None:
        return None
    points = reference.load().points
    return [np.ascontiguousarray(points[name]) for name in coding.roles.position]


def _read_properties(tile: Tile, records: Records, coding: Coding) -> TableReader:
    """Fills in the row numbers and the other properties, and returns their table, which guides the positions."""
    points, names = records.points, coding.roles.others
    table = TableReader(tile.one(Kind.PROPERTIES), len(points), columns=1 + 2 * len(names))  # each may have misses
    if records.rows is not None:
        records.rows[:] = table.numbers()
    for name in names:
        points[name] = table.values(points.dtype[name])
    table.finish()
    return table


def _decode_normals(tile: Tile, opened: Opened, points: np.ndarray, coding: Coding) -> list[np.ndarray]:
    if not coding.roles.normal:
        return []
    from pcacodec.normals import coder

    cells = fine_cells(opened.grid, opened.keys, [points[name][opened.rows] for name in coding.roles.position])
    return coder.decode(cells, tile.one(Kind.NORMALS), coding.types(coding.roles.normal))


def _decode_colour(tile: Tile, opened: Opened, coding: Coding, runtime: Runtime, level: int) -> Channels:
    if not coding.roles.colour:
        return []
    coder, coded = runtime.colour_coder(coding), CodedColour(tile.all(Kind.COLOUR), tile.one(Kind.COLOUR_TABLE))
    history = runtime.colour_history(opened.grid)
    if level and (history is None or coding.colour_method == ColourMethod.LABELS):
        return coder.preview(opened.keys, coded, level)
    channels = coder.decode(opened.keys, coded, history)  # even for a preview, since the next frame needs all of it
    check(tile.has_colour(colour_checksum(coder, channels)), "the decoded colours fail their checksum")
    return _cell_means(opened.keys, channels, level) if level else channels


def _cell_means(keys: np.ndarray, channels: Channels, level: int) -> Channels:
    starts = np.flatnonzero(run_starts(keys >> BITS_A_LEVEL * level))
    counts = np.diff(starts, append=len(keys))
    means = (np.add.reduceat(channel, starts, dtype=np.float64) / counts for channel in channels)
    return [to_type(mean, channel.dtype, -np.inf, np.inf) for mean, channel in zip(means, channels, strict=True)]
