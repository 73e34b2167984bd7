"""Encoding one tile. A job holds no open resource, so it runs on a thread or on another machine alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcacodec.colour.coder import colour_checksum
from pcacodec.colour.interface import Channels, CodedColour
from pcacodec.colour.labels import are_labels
from pcacodec.colour.yuv import BT709
from pcacodec.columns.lattice import Lattice
from pcacodec.columns.table import TableWriter
from pcacodec.errors import PcacodecError
from pcacodec.geometry.placing import place
from pcacodec.pipeline.coders import Runtime
from pcacodec.pipeline.self_check import check_build
from pcacodec.pipeline.spool import Bin, Records
from pcacodec.pipeline.tile_decoder import decode_tile, exact_checksum
from pcacodec.stream.colour_scale import ColourScale
from pcacodec.stream.header import Coding, ColourMethod
from pcacodec.stream.tile import Kind, Streams, Tile
from pcacodec.system.workers import in_background


class TileJob(NamedTuple):
    points: Bin
    finite: bool  # its positions are
    lattices: Sequence[Lattice | None]  # that the positions were rounded to
    units: Sequence[float]  # the length of each axis's unit
    coding: Coding
    runtime: Runtime
    verify: bool


class LumaError(NamedTuple):
    """Each point's decoded luma against its own, in levels. Colours that are not finite do not count."""

    squared: float = 0.0
    points: int = 0


class TileColour(NamedTuple):
    coded: CodedColour
    checksum: int
    error: LumaError


NO_COLOUR = TileColour(CodedColour([], b""), 0, LumaError())


def encode_tile(job: TileJob, colour: TileColour | None = None) -> tuple[Tile, LumaError]:
    """The coded tile. Its colour is coded too, unless a search for the rate has done that."""
    encoder = _TileEncoder(job)
    exact = in_background(encoder.encode_exact, job.runtime.spare_thread)
    colour = colour or encoder.encode_colour()
    streams, expected = exact()
    streams = [(kind, data) for kind, data in [*streams, (Kind.COLOUR_TABLE, colour.coded.table)] if data]
    streams += [(Kind.COLOUR, data) for data in colour.coded.streams]
    tile = Tile(exact_checksum(expected, job.coding), colour.checksum, streams)
    if job.verify:
        _verify(tile, expected, job)
    return tile, colour.error


def encode_tile_colour(job: TileJob) -> TileColour:
    return _TileEncoder(job).encode_colour()


def holds_labels(job: TileJob, scale: ColourScale) -> bool:
    return are_labels(_TileEncoder(job).channels, scale)


class _TileEncoder:
    """A tile's points on their grid, which the coding of positions and that of colour both start from."""

    def __init__(self, job: TileJob) -> None:
        check_build()  # here, because a cluster's workers have builds of their own
        self.coding, self.runtime, self.roles = job.coding, job.runtime, job.coding.roles
        points, rows = job.points.load()
        self.records = Records(points, rows if job.coding.numbered else None)
        xyz = [np.ascontiguousarray(points[name]) for name in self.roles.position]
        self.placed = place(xyz, job.lattices, job.units, job.finite)
        self.in_tree_order = self.records.take(self.placed.order.rows)

    @property
    def channels(self) -> Channels:
        return [np.ascontiguousarray(self.in_tree_order.points[name]) for name in self.roles.colour]

    def encode_colour(self) -> TileColour:
        if not self.roles.colour:
            return NO_COLOUR
        coder, channels = self.runtime.colour_coder(self.coding), self.channels
        coded, decoded = coder.encode(self.placed.order.keys, channels)
        error = LumaError() if decoded is channels else _luma_error(channels, decoded, self.coding.scale)
        return TileColour(coded, colour_checksum(coder, decoded), error)

    def encode_exact(self) -> tuple[Streams, Records]:
        """The streams of all but colour, and the points in the order that they decode to."""
        coded = self.runtime.geometry_coder(self.coding).encode(self.placed, self._write_properties)
        streams = [*coded.streams, (Kind.PROPERTIES, coded.properties.finish())]
        return streams, self.in_tree_order if coded.in_tree_order else self.records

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


def _luma_error(channels: Channels, decoded: Channels, scale: ColourScale) -> LumaError:
    errors = np.zeros(len(channels[0]), np.float32)
    for weight, channel, near in zip(BT709[0].tolist(), channels, decoded, strict=True):
        errors += (scale.to_levels(channel) - scale.to_levels(near)) * weight
    finite = np.isfinite(errors)
    errors = errors if finite.all() else errors[finite]
    return LumaError(float(np.square(errors).sum(dtype=np.float64)), len(errors))


def _verify(tile: Tile, expected: Records, job: TileJob) -> None:
    """Decodes the tile's bytes. The decoder itself holds lossy colours to the encoder's, by their checksum."""
    coding, roles = job.coding, job.coding.roles
    reference = job.points if coding.attributes_only else None
    try:
        decoded = decode_tile(Tile.unpack(tile.pack()), len(expected.points), coding, job.runtime, reference)
    except PcacodecError as error:
        raise PcacodecError(f"verification failed: {error}") from error
    names = roles.position + roles.others + (() if coding.colour_method == ColourMethod.LOSSY else roles.colour)
    same = all(decoded.points[name].tobytes() == expected.points[name].tobytes() for name in names)
    if not same or not np.array_equal(decoded.rows, expected.rows):  # type: ignore[arg-type]
        raise PcacodecError("verification failed: the stream does not decode to the input")
