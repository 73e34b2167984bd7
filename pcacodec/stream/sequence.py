"""The container of a sequence: a header, groups of frames, and an index. docs/format/sequence.md specifies it."""

import os
import zlib
from contextlib import suppress
from fractions import Fraction
from itertools import accumulate
from typing import BinaryIO, NamedTuple

from pcacodec.errors import StreamError
from pcacodec.stream.container import SEQUENCE_START, WORD
from pcacodec.stream.wire import Reader, Writer, check

MAX_KEYINT = 4096
MAX_FPS_TERM = 2**32  # of the numerator and the denominator
LONGEST_UINT = 10  # bytes


class SequenceHeader(NamedTuple):
    fps: Fraction
    keyint: int  # the frames of every group but the last

    def pack(self) -> bytes:
        out = Writer()
        out.uint(self.fps.numerator, self.fps.denominator, self.keyint)
        return bytes(out)

    @classmethod
    def read(cls, source: Reader) -> "SequenceHeader":
        numerator, denominator, keyint = source.uint(MAX_FPS_TERM), source.uint(MAX_FPS_TERM), source.uint(MAX_KEYINT)
        check(numerator and denominator and keyint, "its frame rate or its group length is zero")
        return cls(Fraction(numerator, denominator), keyint)

    def seed(self, group: int) -> int:
        """Where a group's checksum starts, so that no group passes in another place."""
        return zlib.crc32(self.pack()) ^ group


class SequenceOutput:
    """Writes groups as they come. What the file holds already, from a run that was stopped, is not written again."""

    def __init__(self, file: BinaryIO, header: SequenceHeader) -> None:
        self._file, self._header = file, header
        self._group_sizes: list[int] = []
        self._unwritten = SEQUENCE_START + _block(header.pack())  # a file without a group stays empty
        self.size = 0

    def add(self, group: bytes) -> None:
        block = _block(group, self._header.seed(len(self._group_sizes)))
        self._group_sizes.append(len(block))
        self._write(block)

    def finish(self, frames: int) -> None:
        index = Writer(self._header.pack())
        index.uint(frames, *self._group_sizes)
        block = _block(bytes(index))
        self._write(block + len(block).to_bytes(WORD, "little"))
        self._file.truncate(self.size)

    def _write(self, data: bytes) -> None:
        data, self._unwritten = self._unwritten + data, b""
        self._file.seek(self.size)
        if self._file.read(len(data)) != data:
            self._file.truncate(self.size)
            self._file.seek(self.size)
            self._file.write(data)
            self._file.flush()
        self.size += len(data)


class SequenceInput:
    """Finds the groups of a seekable file: by its index or, if that is damaged, by going through them.

    The header and the index stand in for each other, so damage to one of them loses no frame.
    """

    header: SequenceHeader
    frames: int  # without an index, those of the groups that were found

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.size = file, file.seek(0, os.SEEK_END)
        self._starts: list[int] = []  # of each group, and of what follows the last
        self.has_header = self.has_index = False
        with suppress(StreamError):
            self._read_header()
            self.has_header = True
        with suppress(StreamError):
            self._read_index()
            self.has_index = True
        check(self.has_header or self.has_index, "its header and its index are unreadable, so all frames are lost")
        if not self.has_index:
            self._find_groups()

    @property
    def groups(self) -> int:
        return len(self._starts) - 1

    def groups_of(self, frames: range) -> range:
        """Those that hold some frames which follow each other."""
        return range(frames.start // self.header.keyint, -(-frames.stop // self.header.keyint))

    def frames_of(self, group: int) -> range:
        keyint = self.header.keyint
        return range(group * keyint, min((group + 1) * keyint, self.frames))

    def read_group(self, group: int) -> bytes:
        body, end = self._read_block(self._starts[group], self.header.seed(group))
        check(end == self._starts[group + 1], "a group is not as long as the index says")
        check(frames_in(body) == len(self.frames_of(group)), "a group has the wrong number of frames")
        return body

    def _read_header(self) -> None:
        body, end = self._read_block(len(SEQUENCE_START))
        source = Reader(body)
        self.header, self._starts = SequenceHeader.read(source), [end]
        source.finish()

    def _read_index(self) -> None:
        end = self._file.seek(max(self.size - WORD, 0))
        start = end - int.from_bytes(self._file.read(WORD), "little")
        check(start > 0, "it has no index")
        body, block_end = self._read_block(start)
        source = Reader(body)
        header, frames = SequenceHeader.read(source), source.uint()
        sizes = [source.uint(self.size) for _ in range(-(-frames // header.keyint))]
        source.finish()
        starts = list(accumulate(sizes, initial=len(SEQUENCE_START + _block(header.pack()))))
        check(frames and block_end == end and starts[-1] == start, "its index does not fit its groups")
        check(not self.has_header or header == self.header, "its index is that of another stream")
        self.header, self.frames, self._starts = header, frames, starts

    def _find_groups(self) -> None:
        """Those before the first that is damaged."""
        self.frames = 0
        with suppress(StreamError):
            while self.frames == self.groups * self.header.keyint:
                body, end = self._read_block(self._starts[-1], self.header.seed(self.groups))
                check(0 < frames_in(body) <= self.header.keyint, "a group has the wrong number of frames")
                self.frames += frames_in(body)
                self._starts.append(end)

    def _read_block(self, start: int, seed: int = 0) -> tuple[bytes, int]:
        """The body, and where the block ends."""
        self._file.seek(start)
        head = Reader(self._file.read(LONGEST_UINT))
        length = head.uint()
        end = start + head.at + length + WORD
        check(length and end <= self.size, "it ends inside a block")
        self._file.seek(start + head.at)
        body = self._file.read(length)
        check(self._file.read(WORD) == _checksum(body, seed), "a block fails its checksum")
        return body, end


def frames_in(group: bytes) -> int:
    return Reader(group).uint(MAX_KEYINT)


def _block(body: bytes, seed: int = 0) -> bytes:
    out = Writer()
    out.blob(body)
    return bytes(out) + _checksum(body, seed)


def _checksum(body: bytes, seed: int) -> bytes:
    return zlib.crc32(body, seed).to_bytes(WORD, "little")
