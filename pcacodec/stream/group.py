"""A group of frames. Each frame is the header and the tiles of a still cloud, less what the frame before has said.

All that tends to repeat is in a frame's *description*, of which only the changes are stored.
"""

import os
import zlib
from collections.abc import Container, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcacodec.stream import format_2
from pcacodec.stream.container import VERSION, Stream
from pcacodec.stream.header import Header
from pcacodec.stream.limits import MAX_METADATA, MAX_TILE_STREAMS
from pcacodec.stream.patches import read_changes, write_changes
from pcacodec.stream.sequence import MAX_KEYINT
from pcacodec.stream.tile import Kind, Tile
from pcacodec.stream.wire import Reader, Writer, check

MAX_NAME_BYTES = 255
NAME_ENDINGS = (".ply", ".pcd", ".las", ".laz")
CHECKSUM_BITS = 16  # kept of each of a tile's two. They only guard the decoder: the group's own finds damage.
DROPPED_BITS = 18  # of the float32 that says how far points moved, which leaves it within 3%
LARGEST_DISTANCE = 0x7F7FFFFF >> DROPPED_BITS  # that is finite
DESCRIBED = (Kind.GRID, Kind.REFERENCE)  # the streams that are part of the description, and so count as header


class Frame(Stream):
    """A coded frame, which the pipeline reads as it does a stream of one cloud. `size` is what it takes in a group."""

    def __init__(self, name: str, header: Header, tiles: list[Tile], size: int = 0) -> None:
        super().__init__()
        self.name, self.header, self.version, self.size = name, header, VERSION, size
        self._tiles = tiles
        for tile in tiles:
            self._count(tile._replace(streams=[(kind, data) for kind, data in tile.streams if kind not in DESCRIBED]))

    def tiles(self, wanted: Container[int] | None = None) -> Iterator[tuple[int, Tile]]:
        return ((index, tile) for index, tile in enumerate(self._tiles) if wanted is None or index in wanted)


class PackedFrame(NamedTuple):
    data: bytes
    description: bytes  # its end, as far back as the next frame can refer to it


def pack_frame(frame: Frame, before: PackedFrame | None) -> PackedFrame:
    """`before` is the frame before it in its group."""
    description, rest = _split(frame)
    out = Writer()
    write_changes(out, description, before.description if before else b"")
    return PackedFrame(bytes(out) + rest, description[-(2**zlib.MAX_WBITS) :])


def pack_group(frames: list[PackedFrame], origin: int) -> bytes:
    """`origin` is a checksum of all that the group was made from."""
    out = Writer()
    out.uint(len(frames))
    out.u32(origin)
    return b"".join([out, *(frame.data for frame in frames)])


def origin_of(group: bytes) -> int:
    source = Reader(group)
    source.uint()
    return source.u32()


def unpack_group(group: bytes) -> Iterator[Frame]:
    source, description = Reader(group), b""
    count = source.uint(MAX_KEYINT)
    source.u32()  # the origin
    for _ in range(count):
        start = source.at
        description = read_changes(source, description)
        frame = _join(Reader(description), source)
        frame.size = source.at - start
        yield frame
    source.finish()


def is_frame_name(name: str) -> bool:
    """Whether it names a point cloud file within a folder, and nothing outside it."""
    try:
        size = len(os.fsencode(name))
    except UnicodeEncodeError:
        return False
    is_plain = os.path.basename(name) == name and "\0" not in name
    return is_plain and size <= MAX_NAME_BYTES and os.path.splitext(name)[1].lower() in NAME_ENDINGS


def _split(frame: Frame) -> tuple[bytes, bytes]:
    """The frame's description, and the rest of it."""
    description, rest, source = Writer(), Writer(), frame.header.source
    # The group's origin stands for the checksums, and metadata deflates better beside that of the frame before.
    bare = frame.header._replace(input_checksum=0, options_checksum=0, source=replace(source, metadata=b""))
    if moves := bare.moves:
        bare = bare._replace(moves=moves._replace(rms=0, farthest=0))
    description.text(frame.name)
    description.blob(source.metadata)
    description.blob(format_2.pack_header(bare)[0])
    if moves:
        description.uint(_shortened(moves.rms), _shortened(moves.farthest))
    for _, tile in frame.tiles():
        rest.u32(tile.exact_checksum % 2**CHECKSUM_BITS * 2**CHECKSUM_BITS + tile.colour_checksum % 2**CHECKSUM_BITS)
        description.uint(len(tile.streams))
        for kind, data in tile.streams:
            description.uint(kind)
            (description if kind in DESCRIBED else rest).blob(data)
    return bytes(description), bytes(rest)


def _shortened(distance: float) -> int:
    """The top bits of its float32, rounded up."""
    return min(-(-int(np.float32(distance).view(np.uint32)) // 2**DROPPED_BITS), LARGEST_DISTANCE)


def _read_distance(description: Reader) -> float:
    return float(np.uint32(description.uint(LARGEST_DISTANCE) << DROPPED_BITS).view(np.float32))


def _join(description: Reader, rest: Reader) -> Frame:
    name, metadata = description.text(), description.blob()
    check(is_frame_name(name), "a frame's name is not that of a point cloud file")
    header, _ = format_2.unpack_header(description.blob())
    check(not header.source.metadata and len(metadata) <= MAX_METADATA, "a frame has too much metadata")
    if header.moves:
        rms, farthest = _read_distance(description), _read_distance(description)
        header = header._replace(moves=header.moves._replace(rms=rms, farthest=farthest))
    tiles = []
    for _ in header.tiles:
        (exact_checksum, colour_checksum), streams = divmod(rest.u32(), 2**CHECKSUM_BITS), []
        for _ in range(description.uint(MAX_TILE_STREAMS)):
            kind = Kind(description.uint(max(Kind)))
            streams.append((kind, (description if kind in DESCRIBED else rest).blob()))
        tiles.append(Tile(exact_checksum, colour_checksum, streams, CHECKSUM_BITS))
    description.finish()
    return Frame(name, header._replace(source=replace(header.source, metadata=metadata)), tiles)
