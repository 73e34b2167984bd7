"""Small sequences for the tests."""

import re
import zlib
from pathlib import Path

import numpy as np
from forgery import GRID, blob, read_blob, read_uint, uint

import pcacodec
from pcacodec.cloud import PointCloud


def moving_frame(number, radius=12, seed=0):
    """A painted ball of voxels that has rolled on for `number` frames, with noise of its own."""
    cells = np.indices((2 * radius + 4,) * 3).reshape(3, -1).T
    travel = np.array([1.3, 0.4, 0.0]) * number
    offsets = cells - radius - 1 - travel % 1
    shell = np.abs(np.linalg.norm(offsets, axis=1) - radius) < 0.5
    waves = np.random.default_rng(seed).normal(0, 0.5, (3, 3))
    noise = np.random.default_rng([seed, number]).normal(0, 1, (np.count_nonzero(shell), 3))
    rgb = 128 + 100 * np.sin(offsets[shell] @ waves) + noise
    return PointCloud.from_arrays((cells[shell] + travel // 1).astype(np.float32), rgb.astype(np.uint8))


def write_frames(folder, clouds):
    """Files that are named 0.ply, 1.ply and so on."""
    folder = Path(folder)
    folder.mkdir()
    for number, cloud in enumerate(clouds):
        pcacodec.write(folder / f"{number}.ply", cloud)
    return folder


def sequence_of(clouds, path, **options):
    """The stream's bytes."""
    with pcacodec.SequenceWriter(path, **{"fps": 30, "overwrite": True} | options) as writer:
        for cloud in clouds:
            writer.write(cloud)
    return Path(path).read_bytes()


def blocks_of(data):
    """Where the body of each block lies: the header, the groups and the index. It follows docs/format/sequence.md."""
    blocks, at = [], 5
    while at < len(data) - 4:
        length, start = read_uint(data, at)
        blocks.append(slice(start, start + length))
        at = start + length + 4
    return blocks


def with_groups(data, groups):
    """The stream with other bodies for its groups, and checksums and an index that fit them."""
    header, *_, index = (data[block] for block in blocks_of(data))
    frames, _ = read_uint(index, len(header))
    blocks = [_block(group, zlib.crc32(header) ^ number) for number, group in enumerate(groups)]
    index = _block(header + uint(frames) + b"".join(uint(len(block)) for block in blocks))
    return data[:5] + _block(header) + b"".join(blocks) + index + len(index).to_bytes(4, "little")


def renamed(data, name):
    """A stream of one frame, with that frame under any name."""
    group = data[blocks_of(data)[1]]
    description, end = _read_description(group, 5, b"")
    description = blob(name) + description[read_blob(description, 0)[1] :]
    deflated = zlib.compress(description, wbits=-15)
    return with_groups(data, [group[:5] + uint(2 * len(deflated)) + deflated + group[end:]])


def frames_of(group):
    """Each frame's name, metadata, header and payloads by kind. Each must have one tile."""
    (count, at), description = read_uint(group, 0), b""
    at += 4  # the origin
    for _ in range(count):
        description, at = _read_description(group, at, description)
        at += 4  # the checksums
        name, within = read_blob(description, 0)
        metadata, within = read_blob(description, within)
        header, within = read_blob(description, within)
        (payload_count, within), payloads = read_uint(description, within), []
        for _ in range(payload_count):
            kind, within = read_uint(description, within)
            if kind == GRID:
                payload, within = read_blob(description, within)
            else:
                payload, at = read_blob(group, at)
            payloads.append((kind, payload))
        assert within == len(description)
        yield name, metadata, header, payloads
    assert at == len(group)


def flipped(data, *places):
    data = bytearray(data)
    for place in places:
        data[place] ^= 0x10
    return bytes(data)


def _read_description(group, at, before):
    number, start = read_uint(group, at)
    changes, end = group[start : start + number // 2], start + number // 2
    if number % 2 == 0:
        return zlib.decompressobj(-15, before).decompress(changes), end
    pieces, at, place = re.findall(rb"[\x80-\xff]*[\x00-\x7f]", before + b"\0"), 0, 0
    while at < len(changes):
        folded, at = read_uint(changes, at)
        change, gap = divmod(-(folded + 1) // 2 if folded % 2 else folded // 2, 8)
        more, at = read_uint(changes, at) if gap == 7 else (0, at)
        place += gap + more
        pieces[place] = _piece(sum(byte * 128**k for k, byte in enumerate(pieces[place])) + change)
        place += 1
    return b"".join(pieces)[:-1], end


def _piece(number):
    return bytes([number]) if number < 128 else bytes([128 + number % 128]) + _piece(number // 128 - 1)


def _block(body, seed=0):
    return blob(body) + zlib.crc32(body, seed).to_bytes(4, "little")
