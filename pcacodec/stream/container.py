"""The container: a magic number, a version, and checksummed blocks, one for the header and one for each tile."""

import os
import zlib
from collections.abc import Container, Iterator
from typing import BinaryIO

from pcacodec.errors import StreamError
from pcacodec.stream import format_1, format_2
from pcacodec.stream.header import Header
from pcacodec.stream.tile import PURPOSES, Tile
from pcacodec.stream.wire import check

MAGIC = b"PCAC"
VERSION = 2  # the format that is written
HEADER_READERS = {1: format_1.unpack_header, 2: format_2.unpack_header}
SEQUENCE_START = MAGIC + bytes([128 + VERSION])  # of a sequence whose frames have that format
START_SIZE = len(MAGIC) + 1
WORD = 4  # the bytes of a block's length, and of its checksum
HEADER_BLOCK = 0  # tile k is block k + 1


class Stream:
    """What a reader and a writer share. It counts the bytes by purpose as tiles go by."""

    header: Header
    version: int

    def __init__(self) -> None:
        self.size = START_SIZE
        self.payloads = dict.fromkeys(PURPOSES, 0)
        self._header_checksum = 0

    def tiles(self, wanted: Container[int] | None = None) -> Iterator[tuple[int, Tile]]:
        """The tiles with these indices, or all, each after its index."""
        raise NotImplementedError("a stream that is being written cannot be read")

    def _count(self, tile: Tile) -> Tile:
        for purpose in PURPOSES:
            self.payloads[purpose] += tile.size(purpose)
        return tile

    def _checksum(self, number: int, body: bytes) -> int:
        """It depends on the block's number and on the header, so that no block passes in another place or stream."""
        checksum = zlib.crc32(body, zlib.crc32(len(body).to_bytes(WORD, "little"), self._header_checksum ^ number))
        if number == HEADER_BLOCK:
            self._header_checksum = checksum
        return checksum


class StreamWriter(Stream):
    def __init__(self, file: BinaryIO, header: Header) -> None:
        super().__init__()
        self.header, self.version = header, VERSION
        self._file, self._blocks = file, 0
        body, self.payloads["other"] = format_2.pack_header(header)
        file.write(MAGIC + bytes([VERSION]))
        self._write_block(body)

    def add(self, tile: Tile) -> None:
        self._write_block(self._count(tile).pack())

    def _write_block(self, body: bytes) -> None:
        self._file.write(len(body).to_bytes(WORD, "little"))
        self._file.write(body)
        self._file.write(self._checksum(self._blocks, body).to_bytes(WORD, "little"))
        self._blocks += 1
        self.size += len(body) + 2 * WORD


class StreamReader(Stream):
    """Reads the header of a seekable file at once, and its tiles on request."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        self._file, self.size = file, file.seek(0, os.SEEK_END)
        file.seek(0)
        self.version = _version_of(file.read(START_SIZE))
        self.header, self.payloads["other"] = HEADER_READERS[self.version](self._read_block(HEADER_BLOCK))
        self._starts = [self._skip_block() for _ in self.header.tiles]
        check(file.tell() == self.size, "bytes follow its last tile")

    def tiles(self, wanted: Container[int] | None = None) -> Iterator[tuple[int, Tile]]:
        for index, start in enumerate(self._starts):
            if wanted is None or index in wanted:
                self._file.seek(start)
                yield index, self._count(Tile.unpack(self._read_block(index + 1)))

    def _read_length(self) -> int:
        length = int.from_bytes(self._file.read(WORD), "little")
        if self._file.tell() + length + WORD > self.size:
            raise StreamError("the stream is truncated or damaged: it ends inside a block")
        return length

    def _skip_block(self) -> int:
        start = self._file.tell()
        self._file.seek(self._read_length() + WORD, os.SEEK_CUR)
        return start

    def _read_block(self, number: int) -> bytes:
        body = self._file.read(self._read_length())
        stored = int.from_bytes(self._file.read(WORD), "little")
        name = "its header" if number == HEADER_BLOCK else f"tile {number}"
        check(stored == self._checksum(number, body), f"{name} fails its checksum")
        return body


def is_sequence(file: BinaryIO) -> bool:
    """Whether a seekable file starts as a sequence does. It is left at its start."""
    file.seek(0)
    start = file.read(START_SIZE)
    file.seek(0)
    return start == SEQUENCE_START


def _version_of(start: bytes) -> int:
    if not start:
        raise StreamError("not a pcacodec stream: it is empty")
    if MAGIC.startswith(start):
        raise StreamError("the stream is truncated: it ends before its header")
    if not start.startswith(MAGIC):
        raise StreamError("not a pcacodec stream")
    if start == SEQUENCE_START:
        raise StreamError("the stream is a sequence of frames: decode it by itself, to a folder or with SequenceReader")
    version = start[-1]
    if version not in HEADER_READERS:
        advice = "a newer pcacodec is needed" if version > VERSION else "it is damaged"
        raise StreamError(f"the stream has format version {version} and this pcacodec reads 1 to {VERSION}: {advice}")
    return version
