"""A coded tile: two checksums, and streams of several kinds."""

from enum import IntEnum
from typing import NamedTuple

from pcacodec.stream.limits import MAX_TILE_STREAMS
from pcacodec.stream.wire import Reader, Writer, check


class Kind(IntEnum):
    GRID = 0  # the position mode and the grid
    OCCUPANCY = 1
    POSITIONS = 2  # a table: remainders beside the octree, or whole positions in scan order
    PROPERTIES = 3  # a table: row numbers and other properties
    COLOUR = 4  # the colour model's streams, in its own order
    COLOUR_TABLE = 5  # what the colour model cannot hold
    REFERENCE = 6  # in place of the first three: the grid, and a checksum of the positions that were left out
    CELLS = 7  # the occupancy of the cells that are filled
    NORMALS = 8


Streams = list[tuple[Kind, bytes]]

# What each kind counts as, when a stream's bytes are reported. All else is header.
PURPOSES = {
    "geometry": (Kind.GRID, Kind.OCCUPANCY, Kind.POSITIONS, Kind.CELLS),
    "colour": (Kind.COLOUR, Kind.COLOUR_TABLE),
    "other": (Kind.PROPERTIES, Kind.NORMALS),
}


class Tile(NamedTuple):
    exact_checksum: int  # of the decoded positions, other properties, row numbers and normals
    colour_checksum: int
    streams: Streams
    checksum_bits: int = 32  # the lowest, that were stored

    def has_exact(self, checksum: int) -> bool:
        return checksum % 2**self.checksum_bits == self.exact_checksum

    def has_colour(self, checksum: int) -> bool:
        return checksum % 2**self.checksum_bits == self.colour_checksum

    def all(self, kind: Kind) -> list[bytes]:
        return [data for each, data in self.streams if each == kind]

    def one(self, kind: Kind) -> bytes:
        """A stream that is left out is empty."""
        found = self.all(kind)
        check(len(found) < 2, "a tile repeats a stream")
        return b"".join(found)

    def size(self, purpose: str) -> int:
        return sum(len(data) for kind, data in self.streams if kind in PURPOSES[purpose])

    def pack(self) -> bytes:
        out = Writer()
        out.u32(self.exact_checksum, self.colour_checksum)
        out.uint(len(self.streams))
        for kind, data in self.streams:
            out.uint(kind)
            out.blob(data)
        return bytes(out)

    @classmethod
    def unpack(cls, data: bytes) -> "Tile":
        source = Reader(data)
        checksums = source.u32(), source.u32()
        streams = [(Kind(source.uint(max(Kind))), source.blob()) for _ in range(source.uint(MAX_TILE_STREAMS))]
        source.finish()
        return cls(*checksums, streams)
