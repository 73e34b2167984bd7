"""A damaged stream is refused, and a crafted one does no harm."""

import io
import os
import shutil
import zlib

import numpy as np
import pytest
import safetensors.numpy
from conftest import exact_rows, scan_cloud, voxel_cloud

import pcacodec
from pcacodec import PcacodecError, PointCloud, StreamError
from pcacodec.core.weights import SHIPPED
from pcacodec.stream.container import StreamReader, StreamWriter

FUZZ_RUNS = int(os.environ.get("PCACODEC_FUZZ_RUNS", 150))


def blocks_of(data):
    """Follows docs/format.md, not the package."""
    blocks, at = [], 5
    while at < len(data):
        length = int.from_bytes(data[at : at + 4], "little")
        blocks.append(bytearray(data[at + 4 : at + 4 + length]))
        at += length + 8
    return blocks


def stream_of(blocks):
    data, seed = b"PCAC\x02", 0
    for number, body in enumerate(blocks):
        framed = len(body).to_bytes(4, "little") + body
        checksum = zlib.crc32(framed, seed ^ number)
        data, seed = data + framed + checksum.to_bytes(4, "little"), seed if number else checksum
    return data


def awkward_cloud():
    """It needs a palette, repeats, misses, colours outside the scale, and a tile without a grid."""
    cloud, rng = scan_cloud(300), np.random.default_rng(0)
    xyz, rgb = cloud.xyz.round(1), cloud.rgb / np.float32(255)
    xyz[:3, 0], rgb[3:6, 1] = np.nan, np.inf
    return PointCloud.from_arrays(xyz, rgb, label=rng.choice([3, 700, 9000], 300), time=np.arange(300) / 7)


def scanned_cloud():
    steps = np.arange(400)
    xyz = np.stack([steps % 40 * 31, steps * 3, steps % 7], 1)
    return PointCloud.from_arrays(xyz, (xyz % 256).astype("u1"), time=steps * 0.25)


@pytest.fixture(scope="module")
def small():
    return pcacodec.encode(voxel_cloud(3), rate=2, tile_points=64)


def test_the_framing_is_as_specified(small):
    assert len(blocks_of(small)) == 1 + pcacodec.info(small).tiles > 2
    assert stream_of(blocks_of(small)) == small


def test_sizes_add_up():
    data = pcacodec.encode(scan_cloud(), tile_points=500)
    info = pcacodec.info(data)
    assert info.size == len(data) == pcacodec.info(data, check=False).size
    assert (info.points, info.tiles, info.rate, info.properties["intensity"]) == (2000, 4, 6, "uint16")
    assert info.bytes.other == pytest.approx(2000 * 12 / 8, rel=0.15)


def test_every_bit_flip_is_refused(small):
    for bit in range(8 * len(small)):
        damaged = bytearray(small)
        damaged[bit // 8] ^= 1 << bit % 8
        for read in pcacodec.info, pcacodec.decode:
            with pytest.raises(StreamError):
                read(bytes(damaged))


def test_every_truncation_and_any_surplus_is_refused(small):
    for data in [small[:length] for length in range(len(small))] + [small + b"\0", small + small]:
        with pytest.raises(StreamError):
            pcacodec.decode(data)


def test_tiles_cannot_change_places(small):
    header, *tiles = (len(block) + 8 for block in blocks_of(small))
    first, second = 5 + header, 5 + header + tiles[0]
    with pytest.raises(StreamError, match="checksum"):
        pcacodec.info(small[:first] + small[second:] + small[first:second])


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "empty"), (b"ply\nformat", "not a pcacodec stream"), (b"PCAC\x03rest", "version 3.*newer")],
)
def test_foreign_and_newer_streams_are_named(data, cause):
    with pytest.raises(StreamError, match=cause):
        pcacodec.decode(data)


@pytest.mark.parametrize(("at", "cause"), [(0, "points fail"), (4, "colours fail")])
def test_a_decoder_that_drifts_is_caught(small, at, cause):
    blocks = blocks_of(small)
    blocks[1][at] ^= 1
    with pytest.raises(StreamError, match=cause):
        pcacodec.decode(stream_of(blocks))


def test_a_count_past_the_limit_is_refused(small):
    reader, forged = StreamReader(io.BytesIO(small)), io.BytesIO()
    writer = StreamWriter(forged, reader.header._replace(tiles=[(0, 2**40)]))
    writer.add(next(reader.tiles())[1])
    with pytest.raises(StreamError, match="out of range"):
        pcacodec.decode(forged.getvalue())


def test_weights_are_found_by_their_digest(tmp_path):
    cloud, name = voxel_cloud(5), "multiscale-default.safetensors"
    safetensors.numpy.save_file(safetensors.numpy.load_file(SHIPPED / name), tmp_path / name, {"retrained": "yes"})
    data = pcacodec.encode(cloud, weights=tmp_path)
    with pytest.raises(pcacodec.WeightsError, match=pcacodec.info(data).weights["colour"]):
        pcacodec.decode(data)
    (tmp_path / name).rename(tmp_path / "multiscale-default.old.safetensors")
    shutil.copy(SHIPPED / name, tmp_path)
    assert exact_rows(pcacodec.decode(data, weights=tmp_path)) == exact_rows(cloud)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: voxel_cloud(6), {}),
        (lambda: voxel_cloud(6), {"lossless": True, "preset": "best"}),
        (lambda: scan_cloud(300), {"preset": "fast", "tile_points": 200}),
        (lambda: scan_cloud(300), {"attributes_only": True, "preset": "best"}),
        (awkward_cloud, {"keep_order": True}),
        (awkward_cloud, {"lossless": True}),
        (scanned_cloud, {"keep_order": True}),
    ],
)
def test_fuzzing_with_repaired_checksums(make, options):
    """Whatever decodes has the right points; all else is one of our errors. Set PCACODEC_FUZZ_RUNS for a longer run."""
    cloud, rng = make(), np.random.default_rng(0)
    data = pcacodec.encode(cloud, **options)
    geometry, refused = cloud if options.get("attributes_only") else None, 0
    for _ in range(FUZZ_RUNS):
        blocks = blocks_of(data)
        number, level = rng.integers(len(blocks)), rng.choice([0, 0, 0, 2])
        block = blocks[number]
        for _ in range(rng.integers(1, 3)):
            at = int(len(block) * rng.random() ** rng.choice([1, 3]))
            block[at : at + rng.choice([1, 1, 1, 1, 1, 0, 2])] = [rng.choice([rng.integers(256), 0, 1, 2, 127, 255])]
        try:
            back = pcacodec.decode(stream_of(blocks), geometry=geometry, level=level, threads=1)
        except PcacodecError:
            refused += 1
        else:
            assert level or number == 0 or exact_rows(back) == exact_rows(cloud)
    assert refused > FUZZ_RUNS / 3
