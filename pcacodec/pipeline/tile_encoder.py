"""Encoding one tile. A job holds no open resource, so it runs on a thread or on another machine alike."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pcacodec.colour.coder import colour_checksum
from pcacodec.colour.interface import Channels, CodedColour
from pcacodec.colour.labels import are_labels
from pcacodec.columns.table import TableWriter
from pcacodec.errors import PcacodecError
from pcacodec.geometry.grid import fine_cells
from pcacodec.geometry.placing import Placed, place
from pcacodec.geometry.track import Track
from pcacodec.pipeline.coders import Runtime, Tracks
from pcacodec.pipeline.distortion import NO_ERRORS, BothWays, Errors, luma_of
from pcacodec.pipeline.rounding import Lattices
from pcacodec.pipeline.self_check import check_build
from pcacodec.pipeline.spool import Bin, Records
from pcacodec.pipeline.tile_decoder import decode_tile, exact_checksum
from pcacodec.stream.colour_scale import ColourScale
from pcacodec.stream.header import Coding, ColourMethod
from pcacodec.stream.tile import Kind, Streams, Tile
from pcacodec.system.workers import in_background

if TYPE_CHECKING:
    from pcacodec.pipeline.visual.resampling import Comparison, Resampling


class TileJob(NamedTuple):
    points: Bin
    finite: bool  # its positions are
    lattices: Lattices  # that the positions were rounded to, or will be
    units: Sequence[float]  # the length of each axis's unit
    coding: Coding
    runtime: Runtime
    verify: bool
    resampling: "Resampling | None" = None  # if new points are to stand for these


class TileColour(NamedTuple):
    coded: CodedColour
    checksum: int
    errors: BothWays  # of luma, in levels
    track: Track | None = None


class CodedTile(NamedTuple):
    tile: Tile
    points: int  # that it decodes to
    luma_errors: BothWays
    moves: BothWays  # by resampling
    tracks: Tracks | None  # for the next frame of a sequence


class _Exact(NamedTuple):
    """All of a tile but its colour."""

    streams: Streams
    records: Records  # in the order that they decode to
    normals: list[np.ndarray]  # as they decode, in tree order


NO_COLOUR = TileColour(CodedColour([], b""), 0, NO_ERRORS)


def encode_tile(job: TileJob, colour: TileColour | None = None) -> CodedTile:
    """The tile's colour is coded too, unless a search for the rate has done that."""
    encoder = _TileEncoder(job)
    finish_exact = in_background(encoder.encode_exact, job.runtime.spare_thread)
    colour = colour or encoder.encode_colour()
    exact = finish_exact()
    streams = [(kind, data) for kind, data in [*exact.streams, (Kind.COLOUR_TABLE, colour.coded.table)] if data]
    streams += [(Kind.COLOUR, data) for data in colour.coded.streams]
    tile = Tile(exact_checksum(exact.records, exact.normals, job.coding), colour.checksum, streams)
    tracks = encoder.runtime.tracks
    if job.verify:  # the next frame then starts from what a decoder really has
        tracks = _verify(tile, exact.records, job)
    elif tracks and colour.track:
        tracks = tracks._replace(colour=colour.track)
    return CodedTile(tile, len(exact.records.points), colour.errors, encoder.moves, tracks)


def encode_tile_colour(job: TileJob) -> TileColour:
    return _TileEncoder(job).encode_colour()


def holds_labels(job: TileJob, scale: ColourScale) -> bool:
    encoder = _TileEncoder(job._replace(resampling=None))
    return are_labels(encoder.in_tree_order_of(job.coding.roles.colour), scale)


class _TileEncoder:
    """A tile's points on their grid, which the coding of positions and that of colour both start from."""

    def __init__(self, job: TileJob) -> None:
        check_build()  # here, because a cluster's workers have builds of their own
        self.coding, self.runtime, self.roles = job.coding, job.runtime.for_next_frame(job.coding), job.coding.roles
        points, rows = job.points.load()
        self.moves, placed = NO_ERRORS, None
        self._comparison: Comparison | None = None
        if job.resampling and job.finite:
            points, self.moves, placed, self._comparison = job.resampling.resample(points, job.coding, self.runtime)
            if placed is None:  # a filling that was given up must leave no trace
                self.runtime = job.runtime.for_next_frame(job.coding)
        self.records = Records(points, rows if job.coding.numbered else None)
        self.placed: Placed = placed or place(
            _columns(points, self.roles.position), job.lattices, job.units, job.finite
        )
        self.in_tree_order = self.records if placed else self.records.take(self.placed.order.rows)

    def in_tree_order_of(self, names: Sequence[str]) -> list[np.ndarray]:
        return _columns(self.in_tree_order.points, names)

    def encode_colour(self) -> TileColour:
        if not self.roles.colour:
            return NO_COLOUR
        coder, channels = self.runtime.colour_coder(self.coding), self.in_tree_order_of(self.roles.colour)
        coded, decoded = coder.encode(self.placed.order.keys, channels, self.runtime.colour_history(self.placed.grid))
        track = self.runtime.tracks.colour if self.runtime.tracks else None
        return TileColour(coded, colour_checksum(coder, decoded), self._luma_errors(channels, decoded), track)

    def encode_exact(self) -> _Exact:
        coded = self.runtime.geometry_coder(self.coding).encode(self.placed, self._write_properties)
        payload, normals = self._encode_normals()
        streams = [*coded.streams, (Kind.PROPERTIES, coded.properties.finish()), (Kind.NORMALS, payload)]
        return _Exact(streams, self.in_tree_order if coded.in_tree_order else self.records, normals)

    def _write_properties(self, rows: np.ndarray | None, dry: bool = False) -> TableWriter:
        if rows is self.placed.order.rows:
            records = self.in_tree_order
        else:
            records = self.records if rows is None else self.records.take(rows)
        table = TableWriter(len(records.points), dry)
        if records.rows is not None:
            table.numbers(records.rows)
        for name in self.roles.others:
            table.values(np.ascontiguousarray(records.points[name]))
        return table

    def _encode_normals(self) -> tuple[bytes, list[np.ndarray]]:
        if not self.coding.visual or not self.roles.normal:
            return b"", []
        from pcacodec.normals import coder

        cells = fine_cells(self.placed.grid, self.placed.order.keys, self.in_tree_order_of(self.roles.position))
        return coder.encode(cells, self.in_tree_order_of(self.roles.normal), self.coding.visual.rate)

    def _luma_errors(self, channels: Channels, decoded: Channels) -> BothWays:
        scale = self.coding.scale
        if self._comparison:
            return self._comparison.luma_errors(luma_of(decoded, scale), self.placed.order.rows)
        if decoded is channels:
            return NO_ERRORS
        errors = Errors.of(np.square(luma_of(channels, scale) - luma_of(decoded, scale)))
        return errors, errors


def _columns(points: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
    return [np.ascontiguousarray(points[name]) for name in names]


def _verify(tile: Tile, expected: Records, job: TileJob) -> Tracks | None:
    """Decodes the tile's bytes. The decoder itself holds all that is lossy to the encoder's checksums."""
    coding, roles, runtime = job.coding, job.coding.roles, job.runtime.for_next_frame(job.coding)
    reference = job.points if coding.attributes_only else None
    try:
        decoded = decode_tile(Tile.unpack(tile.pack()), len(expected.points), coding, runtime, reference)
    except PcacodecError as error:
        raise PcacodecError(f"verification failed: {error}") from error
    names = roles.position + roles.others + (() if coding.colour_method == ColourMethod.LOSSY else roles.colour)
    same = all(decoded.points[name].tobytes() == expected.points[name].tobytes() for name in names)
    if not same or not np.array_equal(decoded.rows, expected.rows):  # type: ignore[arg-type]
        raise PcacodecError("verification failed: the stream does not decode to the input")
    return runtime.tracks
