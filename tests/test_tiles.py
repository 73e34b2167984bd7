"""Tiles, threads, executors, and clouds that go through temporary files."""

import io
import multiprocessing
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from conftest import exact_rows, scan_cloud, voxel_cloud

import pcacodec
from pcacodec import OutputError, PointCloud, StreamError, formats
from pcacodec.options import Options
from pcacodec.pipeline import ordering, spool
from pcacodec.pipeline.tiling import region_count


@pytest.fixture
def streaming(monkeypatch):
    """Makes a few thousand points take the way of many millions."""
    read_chunks = formats.read_chunks
    monkeypatch.setattr(formats, "read_chunks", lambda origin, size=1500: read_chunks(origin, size))
    monkeypatch.setattr(spool, "IN_MEMORY", 1000)
    monkeypatch.setattr(ordering, "ROWS_PER_BIN", 1700)


@pytest.fixture
def cloud():
    cloud = scan_cloud(6000)
    cloud.points["y"][100:130] = np.nan
    cloud.points["z"][7] = 1e20
    return cloud


@pytest.fixture
def source(cloud, tmp_path):
    pcacodec.write(tmp_path / "in.ply", cloud)
    return tmp_path / "in.ply"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_tile_policy():
    counts = [region_count(points, 15, True, Options()) for points in (0, 400_000, 860_000, 2_000_000, 10_000_000)]
    assert counts == [1, 1, 2, 2, 20]
    assert [region_count(points, 15, False, Options()) for points in (50_000, 100_000)] == [1, 2]
    assert [region_count(points, 15, True, Options(preset="best")) for points in (2_000_000, 3_000_000)] == [1, 2]


@pytest.mark.parametrize(
    "options", [{}, {"keep_order": True}, {"precision": 0.002}, {"psnr": 35}, {"attributes_only": True}]
)
def test_memory_files_and_threads_give_the_same_bytes(options, cloud, source, tmp_path, request):
    data = pcacodec.encode(cloud, threads=1, tile_points=1000, **options)
    geometry = source if options.get("attributes_only") else None
    expected = pcacodec.decode(data, threads=1, geometry=geometry)
    assert pcacodec.encode(cloud, threads=20, tile_points=1000, **options) == data
    assert pcacodec.decode(data, threads=20, geometry=geometry).points.tobytes() == expected.points.tobytes()
    request.getfixturevalue("streaming")
    pcacodec.encode_file(source, tmp_path / "out.pcac", threads=2, tile_points=1000, **options)
    pcacodec.decode_file(tmp_path / "out.pcac", tmp_path / "back.ply", threads=2, geometry=geometry)
    assert (tmp_path / "out.pcac").read_bytes() == data
    assert pcacodec.read(tmp_path / "back.ply").points.tobytes() == expected.points.tobytes()
    assert names_in(tmp_path) == ["back.ply", "in.ply", "out.pcac"]


def test_tasks_run_in_other_processes(cloud, source, tmp_path):
    options = {"tile_points": 1000, "keep_order": True, "lossless": True, "attributes_only": True}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pcacodec.encode_file(source, tmp_path / "out.pcac", executor=pool, **options)
        pcacodec.decode_file(tmp_path / "out.pcac", tmp_path / "back.ply", executor=pool, geometry=source)
    assert (tmp_path / "out.pcac").read_bytes() == pcacodec.encode(cloud, **options)
    assert (tmp_path / "back.ply").read_bytes() == source.read_bytes()
    assert names_in(tmp_path) == ["back.ply", "in.ply", "out.pcac"]


@pytest.mark.parametrize("keep_order", [False, True])
def test_memory_follows_the_tile(keep_order, streaming, tmp_path):
    def peak(radius):
        pcacodec.write(tmp_path / "in.ply", voxel_cloud(radius))
        how = {"overwrite": True, "threads": 1}
        pcacodec.encode_file(tmp_path / "in.ply", tmp_path / "out.pcac", tile_points=4000, keep_order=keep_order, **how)
        tracemalloc.start()
        pcacodec.decode_file(tmp_path / "out.pcac", tmp_path / "back.ply", **how)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(70) < 1.5 * peak(25)


def test_a_heap_of_duplicates_is_split():
    cloud = PointCloud.from_arrays(np.ones((1000, 3)), label=np.arange(1000))
    data = pcacodec.encode(cloud, tile_points=100)
    assert pcacodec.info(data).tiles == 5
    assert exact_rows(pcacodec.decode(data)) == exact_rows(cloud)


@pytest.mark.parametrize("keep_order", [False, True])
@pytest.mark.parametrize("box", [(-0.3, 0, -1, 0.5, 0.6, 1), (5, 5, 5, 6, 6, 6), (-np.inf,) * 3 + (np.inf,) * 3])
def test_box(box, keep_order, cloud, tmp_path):
    data = pcacodec.encode(cloud, tile_points=500, keep_order=keep_order)
    whole = pcacodec.decode(data)
    expected = whole.points[((whole.xyz >= box[:3]) & (whole.xyz <= box[3:])).all(axis=1)]
    assert pcacodec.decode(data, box=box).points.tobytes() == expected.tobytes()
    assert pcacodec.decode_file(data, tmp_path / "part.ply", box=box).points == len(expected)
    assert pcacodec.read(tmp_path / "part.ply").points.tobytes() == expected.tobytes()


def test_a_box_reads_only_its_tiles():
    damaged = bytearray(pcacodec.encode(scan_cloud(4000), tile_points=500))
    damaged[-20] ^= 1
    assert len(pcacodec.decode(bytes(damaged), box=(-1, -1, -1, -0.7, -0.7, 1))) > 50
    with pytest.raises(StreamError):
        pcacodec.decode(bytes(damaged))


def test_progress_rises_to_the_total(source, tmp_path):
    for run in (
        lambda progress: pcacodec.encode_file(source, tmp_path / "a", tile_points=1000, progress=progress),
        lambda progress: pcacodec.encode_file(source, tmp_path / "b", tile_points=1000, progress=progress, bpp=2),
        lambda progress: pcacodec.decode_file(tmp_path / "a", tmp_path / "a.ply", progress=progress),
    ):
        calls = []
        run(lambda *call, calls=calls: calls.append(call))
        assert len(calls) > 6 and calls == sorted(calls) and calls[-1] == (6000, 6000)


def test_a_failure_leaves_the_old_output_and_no_temporary_file(source, tmp_path):
    def interrupt(done, _total):
        if done:
            assert any(name.startswith(".pcacodec-") for name in names_in(tmp_path))
            raise KeyboardInterrupt

    (tmp_path / "out").write_bytes(b"old")
    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        pcacodec.encode_file(
            source, tmp_path / "out", overwrite=True, tile_points=500, executor=pool, progress=interrupt
        )
    assert (tmp_path / "out").read_bytes() == b"old"
    assert names_in(tmp_path) == ["in.ply", "out"]


def test_outputs_are_not_replaced_unasked(source, tmp_path):
    pcacodec.encode_file(source, tmp_path / "out")
    with pytest.raises(OutputError, match="exists"):
        pcacodec.encode_file(source, tmp_path / "out")
    with pytest.raises(OutputError, match="exists"):
        pcacodec.decode_file(tmp_path / "out", source)
    with pytest.raises(OutputError, match="also an input"):
        pcacodec.encode_file(source, source, overwrite=True)


def test_verify_catches_an_encoder_that_goes_wrong(source, tmp_path, monkeypatch):
    from pcacodec.colour.multiscale import Multiscale

    encode = Multiscale.encode
    monkeypatch.setattr(Multiscale, "encode", lambda *given: (encode(*given)[0], given[2]))
    with pytest.raises(pcacodec.PcacodecError, match="verification failed"):
        pcacodec.encode_file(source, tmp_path / "out", verify=True)
    assert names_in(tmp_path) == ["in.ply"]


def test_open_files_and_streams_that_cannot_seek(cloud, source):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    stream, back = io.BytesIO(), io.BytesIO()
    pcacodec.encode_file(Pipe(source.read_bytes()), stream)
    pcacodec.decode_file(Pipe(stream.getvalue()), back)
    assert exact_rows(pcacodec.read(back.getvalue())) == exact_rows(cloud)


def test_a_stream_knows_its_origin(cloud, source, tmp_path):
    data = pcacodec.encode(cloud)
    assert pcacodec.came_from(data, source) and pcacodec.came_from(data, source, rate=6.0, verify=True)
    for other in {"rate": 5}, {"keep_order": True}, {"preset": "fast"}, {"precision": 0.1}, {"lossless": True}:
        assert not pcacodec.came_from(data, source, **other)
    cloud.points["red"][-1] ^= 1
    pcacodec.write(source, cloud)
    assert not pcacodec.came_from(data, source)
