"""A damaged stream is refused. test_fuzzing.py has the forged ones."""

import io
import shutil

import pytest
import safetensors.numpy
from conftest import exact_rows, scan_cloud, voxel_cloud
from forgery import blocks_of, stream_of

import pcacodec
from pcacodec import StreamError
from pcacodec.core.weights import SHIPPED
from pcacodec.stream.container import StreamReader, StreamWriter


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
