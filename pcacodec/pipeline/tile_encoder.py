"""Encoding one tile. A task holds no open resource, so it runs on a thread or on another machine alike."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pcacodec.colour.channels import CodedColour, encode_colour, luma_errors
from pcacodec.columns.fitting import fit_lattice
from pcacodec.columns.lattice import Lattice, Numbered
from pcacodec.columns.recipes import sample_rows
from pcacodec.columns.table import TableWriter
from pcacodec.errors import PcacodecError
from pcacodec.geometry import positions
from pcacodec.geometry.grid import Grid, Tree, choose_grid, plant_tree, run_starts, write_grid
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.pipeline.spool import Batch, Bin
from pcacodec.pipeline.tile_decoder import LOOSE, OCTREE, SCAN, decode_tile, exact_checksum
from pcacodec.stream.container import Kind, Tile
from pcacodec.stream.header import Coding, Runtime
from pcacodec.stream.wire import Writer, checksum_of
from pcacodec.system.workers import in_background


class TileJob(NamedTuple):
    points: Bin
    loose: bool  # its positions are not finite
    lattices: Sequence[Lattice | None]  # that the positions were rounded to
    coding: Coding
    runtime: Runtime
    verify: bool


class Colour(NamedTuple):
    coded: CodedColour
    squared_error: float  # of luma, summed over distinct positions
    positions: int

    @property
    def size(self) -> int:
        return sum(map(len, self.coded.streams)) + len(self.coded.table)


NO_COLOUR = Colour(CodedColour([], b"", 0), 0.0, 0)


class _Layout(NamedTuple):
    """A tile's points, and their place on its grid."""

    batch: Batch
    columns: list[Numbered]
    grid: Grid | None
    tree: Tree
    in_tree_order: Batch


def encode_tile(job: TileJob, colour: Colour | None = None) -> tuple[Tile, Colour]:
    """The coded tile. Its colour is coded too, unless that was done before."""
    layout = _lay_out(job)
    exact = in_background(partial(_encode_exact, layout, job), job.runtime.spare_thread)
    colour = colour or (_encode_colour(layout, job) if job.coding.roles.colour else NO_COLOUR)
    streams, expected = exact()
    streams += [(Kind.COLOUR, data) for data in colour.coded.streams] + [(Kind.COLOUR_TABLE, colour.coded.table)]
    streams = [(kind, data) for kind, data in streams if data or kind == Kind.COLOUR]
    tile = Tile(exact_checksum(expected, job.coding), colour.coded.checksum, streams)
    if job.verify:
        _verify(tile, expected, job)
    return tile, colour


def encode_tile_colour(job: TileJob) -> Colour:
    return _encode_colour(_lay_out(job), job)


def _lay_out(job: TileJob) -> _Layout:
    roles = job.coding.roles
    batch = job.points.load()
    xyz = [np.ascontiguousarray(batch.points[name]) for name in roles.position]
    columns = list(map(fit_lattice, xyz, job.lattices))
    grid, tree = (None, plant_tree(None, xyz)) if job.loose else choose_grid(columns)
    return _Layout(batch, columns, grid, tree, batch.take(tree.rows))


def _encode_colour(layout: _Layout, job: TileJob) -> Colour:
    roles, points, keys = job.coding.roles, layout.in_tree_order.points, layout.tree.keys
    channels = [np.ascontiguousarray(points[name]) for name in roles.colour]
    coded, decoded = encode_colour(channels, keys, job.coding, job.runtime)
    starts = None if run_starts(keys).all() else np.flatnonzero(run_starts(*(points[name] for name in roles.position)))
    errors = luma_errors(channels, decoded, starts, job.coding.scale.peak)
    return Colour(coded, float(np.square(errors).sum(dtype=np.float64)), len(errors))


def _encode_exact(layout: _Layout, job: TileJob) -> tuple[list[tuple[Kind, bytes]], Batch]:
    """The streams of all but colour, and the points in the order that they decode to."""
    coding, head = job.coding, Writer()
    mode = LOOSE if job.loose else OCTREE if coding.attributes_only else _choose_mode(layout, coding)
    head.uint(mode)
    if layout.grid is not None:
        write_grid(head, layout.grid)
    batch = layout.in_tree_order if mode == OCTREE or coding.attributes_only else layout.batch
    properties = _write_properties(TableWriter(len(batch.points)), batch, coding)
    streams = [(Kind.PROPERTIES, properties.finish())]
    if coding.attributes_only:
        head.u32(checksum_of([batch.points[name] for name in coding.roles.position]))
        return [(Kind.REFERENCE, bytes(head)), *streams], batch
    table = TableWriter(len(batch.points))
    if mode == OCTREE:
        assert layout.grid is not None
        occupancy = Occupancy(coding.preset, job.runtime.weights, coding.geometry_weights)
        streams.append((Kind.OCCUPANCY, occupancy.encode(positions.write_repeats(table, layout.tree.keys))))
        table.follow(properties)
        positions.write_remainders(table, layout.grid, layout.columns, layout.tree.rows)
    else:
        table.follow(properties)
        positions.write_scan(table, layout.columns, coding.types(coding.roles.position))
    return [(Kind.GRID, bytes(head)), *streams, (Kind.POSITIONS, table.finish())], batch


def _write_properties(table: TableWriter, batch: Batch, coding: Coding) -> TableWriter:
    if batch.rows is not None:
        table.numbers(batch.rows)
    for name in coding.roles.others:
        table.values(np.ascontiguousarray(batch.points[name]))
    return table


def _choose_mode(layout: _Layout, coding: Coding) -> int:
    """Whichever a sample says is smaller. Plain voxels always suit the octree."""
    assert layout.grid is not None
    if not (coding.ordered or coding.roles.others or any(axis.has_remainders for axis in layout.grid)):
        return OCTREE
    count = len(layout.tree.keys)
    picks = sample_rows(count, min(max(count // 16, 512), 4096))
    scan = _write_properties(TableWriter(len(picks), dry=True), layout.batch.take(picks), coding)
    positions.write_scan(scan, [column.take(picks) for column in layout.columns], coding.types(coding.roles.position))
    octree = _write_properties(TableWriter(len(picks), dry=True), layout.in_tree_order.take(picks), coding)
    positions.write_repeats(octree, layout.tree.keys[picks])
    positions.write_remainders(octree, layout.grid, layout.columns, layout.tree.rows[picks])
    octree.cost += positions.estimate_occupancy(layout.tree.keys) * len(picks) / count
    return SCAN if scan.cost < octree.cost else OCTREE


def _verify(tile: Tile, expected: Batch, job: TileJob) -> None:
    """Decodes the tile's bytes.

    Lossy colours are held to the encoder's by a checksum (sparsepcac's, on its latents).
    """
    roles = job.coding.roles
    reference = job.points if job.coding.attributes_only else None
    try:
        decoded = decode_tile(Tile.unpack(tile.pack()), len(expected.points), job.coding, job.runtime, reference)
    except PcacodecError as error:
        raise PcacodecError(f"verification failed: {error}") from error
    names = roles.position + roles.others + roles.colour * job.coding.lossless
    same = all(decoded.points[name].tobytes() == expected.points[name].tobytes() for name in names)
    if not same or not np.array_equal(decoded.rows, expected.rows):  # type: ignore[arg-type]
        raise PcacodecError("verification failed: the stream does not decode to the input")
