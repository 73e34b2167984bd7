"""Forged streams, whose checksums are valid, decode to the right points or are refused, in bounded memory.

PCACODEC_FUZZ_RUNS sets the forgeries for each test, and PCACODEC_FUZZ_SEED gives others. `.ci/sanitizers` runs these
tests under ASan and UBSan.
"""

import io
import os
import tracemalloc
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest
from conftest import scan_cloud, voxel_cloud
from forgery import (
    GRID,
    MAGIC,
    PROPERTIES,
    TABLE_KINDS,
    blob,
    blocks_of,
    payloads_of,
    read_blob,
    read_uint,
    stream_of,
    uint,
    with_payloads,
)

import pcacodec
from pcacodec import PcacodecError, PointCloud, StreamError
from pcacodec.stream.container import StreamReader, StreamWriter

RUNS = int(os.environ.get("PCACODEC_FUZZ_RUNS", 80))
SEED = os.environ.get("PCACODEC_FUZZ_SEED", "")
CORPUS = Path(__file__).parent / "corpus" / "format_1"
MAX_TILE_POINTS = 2**22
EDGES = [0, 1, 2, 127, 128, 255, 256, 2**16, MAX_TILE_POINTS, 2**31 - 1, 2**31, 2**32, 2**62, 2**63, 2**64 - 1, 2**64]

# What decoding may take, in bytes. It follows the points that the header states, and no other count.
FIXED_MEMORY = 20e6
MEMORY_A_POINT = 300
MEMORY_A_VALUE = 20

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


# Changes to some bytes


def any_place(data, random):
    """Fields crowd at the start, and the entropy coder's counts are at the end."""
    near = int(len(data) * random.random() ** random.choice([1, 3]))
    return random.choice([near, near, max(len(data) - 1 - near, 0)])


def change_bytes(data, random):
    at = any_place(data, random)
    new = random.choice([random.randbytes(1), random.randbytes(4), b"\0", b"\1", b"\xff"])
    return data[:at] + new + data[at + random.choice([len(new), len(new), 0, 2]) :]


def change_number(data, random, at=None):
    """Whatever count, length or kind lies there becomes a near one or an extreme one."""
    at = any_place(data, random) if at is None else at
    value, end = read_uint(data, at)
    near = [max(value - 1, 0), value + 1, value // 2, 2 * value, 100 * value]
    return data[:at] + uint(random.choice(random.choice([near, EDGES]))) + data[end:]


def change_length(data, random):
    return random.choice([data[: any_place(data, random)], data[any_place(data, random) :], data + data])


def change(data, random):
    return random.choice([change_bytes, change_number, change_number, change_length])(data, random)


# Changes to a stream. Each mends the lengths and checksums around it, so that the decoder gets as far as the change.


def change_block(stream, number, how):
    blocks = blocks_of(stream)
    blocks[number] = how(blocks[number])
    return stream_of(blocks, version=stream[len(MAGIC)])


def attack_header(stream, random):
    return change_block(stream, 0, lambda header: change(header, random))


def attack_point_count(stream, random):
    """The header ends with the last tile's."""
    size = len(uint(StreamReader(io.BytesIO(stream)).header.tiles[-1].points))
    return change_block(stream, 0, lambda header: change_number(header, random, at=len(header) - size))


def attack_metadata(stream, random):
    """It is deflated in the header, so it has to be changed outside. The result is in the latest format."""
    reader, forged = StreamReader(io.BytesIO(stream)), io.BytesIO()
    source = replace(reader.header.source, metadata=change_bytes(reader.header.source.metadata, random))
    writer = StreamWriter(forged, reader.header._replace(source=source))
    for _, tile in reader.tiles():
        writer.add(tile)
    return forged.getvalue()


def attack_tile(stream, random):
    return change_block(stream, random.randrange(1, len(blocks_of(stream))), lambda tile: change(tile, random))


def attack_payload(stream, random):
    def change_one(tile):
        payloads = payloads_of(tile)
        index = random.randrange(len(payloads))
        kind, data = payloads[index]
        if kind in TABLE_KINDS and random.random() < 0.7:
            side, end = read_blob(data, 0)
            forms = [blob(change(side, random)) + data[end:], change_number(data, random, at=end)]
            payloads[index] = kind, random.choices(forms, [4, 1])[0]
        else:
            payloads[index] = kind, change(data, random)
        return with_payloads(tile, payloads)

    return change_block(stream, random.randrange(1, len(blocks_of(stream))), change_one)


ATTACKS = {attack_header: 4, attack_point_count: 1, attack_metadata: 1, attack_tile: 1, attack_payload: 8}


@contextmanager
def memory_below(limit):
    tracemalloc.start()
    try:
        yield
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < limit


def memory_allowed(stream):
    with suppress(PcacodecError):
        info = pcacodec.info(stream, check=False)
        return FIXED_MEMORY + info.points * (MEMORY_A_POINT + MEMORY_A_VALUE * len(info.properties))
    return FIXED_MEMORY


def fuzz(originals, name):
    """`originals` holds streams, each with the reference that it needs or None."""
    random, refused = Random(name + SEED), 0
    for _ in range(RUNS):
        stream, geometry = random.choice(originals)
        (attack,) = random.choices(list(ATTACKS), ATTACKS.values())
        forged = attack(stream, random)
        part = random.choice([{}, {}, {}, {"level": 2}, {"box": (0, 0, 0, 9, 9, 9)}])
        how = {"geometry": geometry, "threads": 1, **part}
        try:
            with memory_below(memory_allowed(forged)):
                cloud = pcacodec.decode(forged, **how)
                pcacodec.write(io.BytesIO(), cloud, format=cloud.source.format)
        except PcacodecError:
            refused += 1
        except BaseException as error:
            error.add_note(f"decoding with {part}, after {attack.__name__}: {forged.hex()}")
            raise
        else:
            if attack in (attack_tile, attack_payload) and "level" not in part:  # a preview's colour has no checksum
                assert cloud.points.tobytes() == pcacodec.decode(stream, **how).points.tobytes()
    assert refused > RUNS / 3


@pytest.mark.parametrize(
    "group", ["preset", "position", "scan", "regions", "attributes", "columns", "colour", "ply", "pcd", "las"]
)
def test_forgeries_of_released_streams(group):
    originals = []
    for path in sorted(CORPUS.glob(f"{group}*.pcac")):
        reference = path.with_suffix(".geometry.ply")
        originals.append((path.read_bytes(), pcacodec.read(reference) if reference.exists() else None))
    fuzz(originals, group)


def awkward_cloud():
    """It needs a palette, repeats, misses, colours outside the scale, and a tile without a grid."""
    cloud, rng = scan_cloud(300), np.random.default_rng(0)
    xyz, rgb = cloud.xyz.round(1), cloud.rgb / np.float32(255)
    xyz[:3, 0], rgb[3:6, 1] = np.nan, np.inf
    return PointCloud.from_arrays(xyz, rgb, label=rng.choice([3, 700, 9000], 300), time=np.arange(300) / 7)


def scanned_cloud():
    steps = np.arange(400)
    xyz = np.stack([steps % 40 * 31, steps * 3, steps % 7], 1)
    wide = np.random.default_rng(0).integers(-(2**63), 2**63, 400)
    return PointCloud.from_arrays(xyz, (xyz % 256).astype("u1"), time=steps * 0.25, wide=wide)


def recoloured(paint):
    cloud = voxel_cloud(6)
    return PointCloud.from_arrays(cloud.xyz, paint(cloud.rgb))


def sorted_cloud():
    cloud = voxel_cloud(6)
    return PointCloud(np.sort(cloud.points, order=["z", "y", "x"]))


def ball_with_specks():
    cloud = voxel_cloud(11)
    xyz = cloud.xyz
    xyz[:3] += 40
    return PointCloud.from_arrays(xyz, cloud.rgb // 4)


def sheet_with_normals():
    cloud, normals = scan_cloud(1200), np.random.default_rng(0).normal([0, 0, 1], 0.1, (1200, 3)).astype("f4")
    columns = dict(zip(("nx", "ny", "nz"), normals.T, strict=True))
    return PointCloud.from_arrays(cloud.xyz, cloud.rgb, intensity=cloud.points["intensity"], **columns)


FRESH = {
    "voxels": (lambda: voxel_cloud(6), {}),
    "lossless": (lambda: voxel_cloud(6), {"lossless": True, "preset": "best"}),
    "tiles": (lambda: scan_cloud(300), {"preset": "fast", "tile_points": 200, "precision": 0.001}),
    "attributes only": (lambda: scan_cloud(300), {"attributes_only": True, "preset": "best"}),
    "awkward": (awkward_cloud, {"keep_order": True}),
    "awkward and lossless": (awkward_cloud, {"lossless": True}),
    "scan order": (scanned_cloud, {"keep_order": True}),
    "sorted": (sorted_cloud, {"tile_points": 200}),
    "labels": (lambda: recoloured(lambda rgb: rgb // 128 * 200), {}),
    "grey on a lattice": (lambda: recoloured(lambda rgb: rgb[:, [0, 0, 0]] * np.uint16(257)), {}),
    "high dynamic range": (lambda: recoloured(lambda rgb: np.exp(rgb / np.float32(16))), {}),
    "filled, with strays": (ball_with_specks, {"visual": True, "rate": 1.5, "tile_points": 900}),
    "filled, with fine colour": (ball_with_specks, {"cell": 2}),
    "thinned, with normals": (sheet_with_normals, {"visual": True, "drop": "intensity"}),
}


@pytest.mark.parametrize("name", FRESH)
def test_forgeries_of_new_streams(name):
    make, options = FRESH[name]
    cloud = make()
    fuzz([(pcacodec.encode(cloud, **options), cloud if options.get("attributes_only") else None)], name)


def test_forgeries_of_colour_in_lanes(monkeypatch):
    monkeypatch.setattr("pcacodec.colour.multiscale.models.LEAST_POINTS", 1)
    fuzz([(pcacodec.encode(ball_with_specks(), cell=1), None)], "lanes")


def test_a_tiny_stream_that_claims_many_blocks_takes_no_memory_for_them():
    """Its counts claim 4 GB of flags, which a tile of so many points and properties could really have."""
    columns = {f"p{k}": np.zeros(1, np.uint8) for k in range(64)}
    one_point = pcacodec.encode(PointCloud.from_arrays(np.zeros((1, 3), np.uint8), **columns))
    header, tile = blocks_of(one_point)
    many_blocks = bytes.fromhex("bbab5f9e633fabcbcc7dc4d37b2f2d43fdffffdde6a0d5c6970b")  # 2**23 - 1 at eight levels
    lattice, plain_form, run = [0, 1, 0, 0], [1, 0], [1, 1, 0]
    table = blob(bytes(lattice + plain_form + run)) + uint(64 * MAX_TILE_POINTS) + many_blocks
    payloads = [(GRID, uint(2)), (PROPERTIES, table)]  # in this position mode the properties are read first
    forged = stream_of([header[:-1] + uint(MAX_TILE_POINTS), with_payloads(tile, payloads)])
    records = MAX_TILE_POINTS * (3 + len(columns))
    with memory_below(2 * records), pytest.raises(StreamError, match="damaged"):
        pcacodec.decode(forged)
