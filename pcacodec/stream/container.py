"""The container: a magic number, a version, and checksummed blocks, one for the header and one for each tile."""

import os
import zlib
from collections.abc import Container, Iterator
from enum import IntEnum
from typing import BinaryIO, NamedTuple

from pcacodec.cloud import properties_of
from pcacodec.errors import StreamError
from pcacodec.formats import source_extension
from pcacodec.stream.header import NO_WEIGHTS, Header, pack_header, unpack_header
from pcacodec.stream.wire import Reader, Writer, check
from pcacodec.summary import Info, Sizes

MAGIC = b"PCAC"
VERSION = 1


class Kind(IntEnum):
    """The types of a tile's streams."""

    GRID = 0  # the position mode and the grid
    OCCUPANCY = 1
    POSITIONS = 2  # a table: remainders beside the octree, or whole positions in scan order
    PROPERTIES = 3  # a table: point order and other properties
    COLOUR = 4  # the colour model's streams, in its own order
    COLOUR_TABLE = 5
    REFERENCE = 6  # in place of the first three: the grid, and a checksum of the positions that were left out


PURPOSES = {
    "geometry": (Kind.GRID, Kind.OCCUPANCY, Kind.POSITIONS),
    "colour": (Kind.COLOUR, Kind.COLOUR_TABLE),
    "other": (Kind.PROPERTIES,),
}


class Tile(NamedTuple):
    exact_checksum: int  # of the decoded positions, other properties and point order
    colour_checksum: int
    streams: list[tuple[Kind, bytes]]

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
        tile = cls(*checksums, [(Kind(source.uint(max(Kind))), source.blob()) for _ in range(source.uint(64))])
        source.finish()
        return tile


class _Container:
    """Keeps count of the bytes by purpose, as tiles go by."""

    header: Header

    def __init__(self) -> None:
        self.size, self.header_checksum = len(MAGIC) + 1, 0
        self.payloads = dict.fromkeys(PURPOSES, 0)

    def info(self) -> Info:
        """Streams of tiles that have not gone by count as header."""
        coding, source = self.header.coding, self.header.source
        digests = {"geometry": coding.geometry_weights, "colour": coding.colour_weights}
        return Info(
            version=VERSION,
            model=coding.model,
            points=self.header.points,
            bytes=Sizes(header=self.size - sum(self.payloads.values()), **self.payloads),
            preset=coding.preset,
            rate=coding.rate if coding.roles.colour and not coding.lossless else None,
            lossless=coding.lossless,
            weights={use: digest.hex() for use, digest in digests.items() if digest != NO_WEIGHTS},
            tiles=len(self.header.tiles),
            properties={name: kind.name for name, kind in properties_of(coding.dtype)},
            source_format=source_extension(source)[1:],
            ordered=coding.ordered,
            attributes_only=coding.attributes_only,
        )

    def _count(self, tile: Tile) -> Tile:
        for purpose in PURPOSES:
            self.payloads[purpose] += tile.size(purpose)
        return tile

    def _checksum(self, number: int, body: bytes) -> int:
        """It depends on the block's number and on the header, so that no block passes in another place or stream."""
        checksum = zlib.crc32(body, zlib.crc32(len(body).to_bytes(4, "little"), self.header_checksum ^ number))
        if number == 0:
            self.header_checksum = checksum
        return checksum


class StreamWriter(_Container):
    def __init__(self, file: BinaryIO, header: Header) -> None:
        super().__init__()
        self.file, self.header, self.blocks = file, header, 0
        body, self.payloads["other"] = pack_header(header)
        file.write(MAGIC + bytes([VERSION]))
        self._write_block(body)

    def add(self, tile: Tile) -> None:
        self._write_block(self._count(tile).pack())

    def _write_block(self, body: bytes) -> None:
        self.file.write(len(body).to_bytes(4, "little"))
        self.file.write(body)
        self.file.write(self._checksum(self.blocks, body).to_bytes(4, "little"))
        self.blocks, self.size = self.blocks + 1, self.size + len(body) + 8


class StreamReader(_Container):
    """Reads the header of a seekable file at once, and its tiles on request."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        self.file, self.size = file, file.seek(0, os.SEEK_END)
        file.seek(0)
        _check_start(file.read(len(MAGIC) + 1))
        self.header, self.payloads["other"] = unpack_header(self._read_block(0))
        self.starts = [self._skip_block() for _ in self.header.tiles]
        check(file.tell() == self.size, "bytes follow its last tile")

    def tiles(self, wanted: Container[int] | None = None) -> Iterator[tuple[int, Tile]]:
        """The tiles with these indices, or all."""
        for index, start in enumerate(self.starts):
            if wanted is None or index in wanted:
                self.file.seek(start)
                yield index, self._count(Tile.unpack(self._read_block(index + 1)))

    def _read_length(self) -> int:
        length = int.from_bytes(self.file.read(4), "little")
        if self.file.tell() + length + 4 > self.size:
            raise StreamError("the stream is truncated or damaged: it ends inside a block")
        return length

    def _skip_block(self) -> int:
        start = self.file.tell()
        self.file.seek(self._read_length() + 4, os.SEEK_CUR)
        return start

    def _read_block(self, number: int) -> bytes:
        body = self.file.read(self._read_length())
        stored = int.from_bytes(self.file.read(4), "little")
        check(
            stored == self._checksum(number, body), f"{f'tile {number}' if number else 'its header'} fails its checksum"
        )
        return body


def _check_start(start: bytes) -> None:
    if not start:
        raise StreamError("not a pcacodec stream: it is empty")
    if MAGIC.startswith(start):
        raise StreamError("the stream is truncated: it ends before its header")
    if not start.startswith(MAGIC):
        raise StreamError("not a pcacodec stream")
    if start[-1] != VERSION:
        advice = "a newer pcacodec is needed" if start[-1] > VERSION else "it is damaged"
        raise StreamError(
            f"the stream has format version {start[-1]} and this pcacodec reads version {VERSION}: {advice}"
        )
