"""Taking streams apart and putting them together with valid checksums. It follows docs/format.md, not the package."""

import zlib

MAGIC = b"PCAC"
TILE_CHECKSUMS = 8  # bytes
GRID, POSITIONS, PROPERTIES, COLOUR_TABLE = 0, 2, 3, 5  # kinds of payload
TABLE_KINDS = POSITIONS, PROPERTIES, COLOUR_TABLE


def blocks_of(data):
    blocks, at = [], len(MAGIC) + 1
    while at < len(data):
        length = int.from_bytes(data[at : at + 4], "little")
        blocks.append(bytearray(data[at + 4 : at + 4 + length]))
        at += length + 8
    return blocks


def stream_of(blocks, version=2):
    data, seed = MAGIC + bytes([version]), 0
    for number, body in enumerate(blocks):
        framed = len(body).to_bytes(4, "little") + body
        checksum = zlib.crc32(framed, seed ^ number)
        data, seed = data + framed + checksum.to_bytes(4, "little"), seed if number else checksum
    return data


def uint(value):
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + uint(value // 128)


def blob(data):
    return uint(len(data)) + data


def read_uint(data, at):
    """The value, and where it ends."""
    value = shift = 0
    while at < len(data):
        value, shift, at = value | data[at] % 128 << shift, shift + 7, at + 1
        if data[at - 1] < 128:
            break
    return value, at


def read_blob(data, at):
    length, start = read_uint(data, at)
    return data[start : start + length], start + length


def payloads_of(tile):
    """Each one's kind and bytes."""
    count, at = read_uint(tile, TILE_CHECKSUMS)
    payloads = []
    for _ in range(count):
        kind, at = read_uint(tile, at)
        payload, at = read_blob(tile, at)
        payloads.append((kind, payload))
    return payloads


def with_payloads(tile, payloads):
    return tile[:TILE_CHECKSUMS] + uint(len(payloads)) + b"".join(uint(kind) + blob(data) for kind, data in payloads)
