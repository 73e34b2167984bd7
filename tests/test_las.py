import io
import os
import random
import struct
import subprocess
import sys

import laspy
import lazrs
import numpy as np
import pytest
from file_helpers import FAULTS, assert_same, las_file, records_by_laszip, written, written_with_notes

import pcacodec
from pcacodec.cloud import PointCloud
from pcacodec.errors import InputError, OutputError, PcacodecError
from pcacodec.formats import read, read_chunks, write

POINTS_AT, LEGACY_COUNT_AT, EXTENDED_RECORDS_AT, LONG_COUNT_AT = 96, 107, 235, 247


def points_offset(data):
    return struct.unpack_from("<I", data, POINTS_AT)[0]


def table_offset(data):
    return struct.unpack_from("<q", data, points_offset(data))[0]


def patched(data, at, layout, *values):
    data = bytearray(data)
    struct.pack_into(layout, data, at, *values)
    return bytes(data)


@pytest.mark.parametrize("point_format", range(11))
def test_a_las_file_comes_back_byte_for_byte_even_through_laz(point_format):
    data = las_file(point_format)
    cloud, reference = read(data), laspy.read(data)
    assert_same(cloud.points, reference.points.array)
    np.testing.assert_array_equal(cloud.xyz, reference.xyz)
    assert written(cloud) == data
    compressed = written(cloud, format="laz")
    assert records_by_laszip(compressed) == cloud.points.tobytes()
    assert written(read(compressed), format="las") == data


@pytest.mark.parametrize("point_format", [3, 7])
@pytest.mark.parametrize("count", [0, 1, 50_000, 50_001])
@pytest.mark.parametrize("backend", [laspy.LazBackend.Laszip, laspy.LazBackend.Lazrs])
def test_laz_in_chunks(point_format, count, backend):
    data = las_file(point_format, compress=True, count=count, backend=backend)
    with read_chunks(data, 20_000) as cloud:
        assert all(len(chunk) <= 20_000 for chunk in cloud.chunks)
        whole = cloud.join()
    assert_same(whole.points, laspy.read(data).points.array)
    back = written(whole)
    assert records_by_laszip(back) == whole.points.tobytes()
    assert_same(laspy.read(back, laz_backend=laspy.LazBackend.LazrsParallel).points.array, whole.points)


@pytest.mark.parametrize("point_format", [3, 7])
def test_counts_and_bounds_follow_fewer_points(point_format):
    cloud = read(las_file(point_format))
    part = laspy.read(written(PointCloud(cloud.points[:40], cloud.source)))
    assert part.header.point_count == 40
    np.testing.assert_array_equal([part.header.mins, part.header.maxs], [part.xyz.min(0), part.xyz.max(0)])
    assert part.header.number_of_points_by_return[1] == np.sum(np.asarray(part.return_number) == 2)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("count", [299, 301, 2**39])
def test_a_wrong_count_is_refused(compress, count):
    data = patched(las_file(compress=compress), LONG_COUNT_AT, "<Q", count)
    with pytest.raises(InputError, match="header counts"):
        read(data)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("point_format", [3, 7])
def test_truncated_and_fuzzed_files_never_crash(point_format, compress, capfd):
    data, rng = las_file(point_format, compress, count=20), random.Random(0)
    # A cut within the chunk table loses no point.
    needed = table_offset(data) if compress and point_format == 3 else len(data) - 8
    for size in range(0, needed, 13):
        with pytest.raises(InputError):
            read(data[:size])
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 100 if compress else 300))):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] = rng.choice([0, 255, rng.randrange(256)])
        try:
            cloud = read(bytes(damaged))
        except PcacodecError:
            continue
        assert_same(read(written(cloud, format="las")).points, cloud.points)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["autzen_trim.laz", "extra_bytes.laz", "lion.copc.laz"])
def test_published_files(shared, name):
    cloud, file = read(shared / "native" / name), io.BytesIO()
    notes = write(file, cloud)
    original, back = laspy.read(shared / "native" / name), laspy.read(file.getvalue())
    assert_same(back.points.array, original.points.array)
    records = [[vlr.record_data_bytes() for vlr in las.vlrs if vlr.user_id != "copc"] for las in (back, original)]
    assert records[0] == records[1]
    assert any("COPC" in note for note in notes) == ("copc" in name)
    assert b"copc" not in file.getvalue()[:1000]
    assert ("confidence" in read(file.getvalue()).points.dtype.names) == (name == "extra_bytes.laz")


@pytest.mark.parametrize("name", ["waveform_two_channels", "waveform_format_4", "las_1_5", "unchunked"])
def test_laz_comes_back_as_laszip_reads_it(name, tmp_path):
    source = FAULTS / f"{name}.laz"
    pcacodec.encode_file(source, tmp_path / "x.pcac", lossless=True)
    pcacodec.decode_file(tmp_path / "x.pcac", tmp_path / "x.laz")
    assert records_by_laszip((tmp_path / "x.laz").read_bytes()) == records_by_laszip(source.read_bytes())


@pytest.mark.parametrize("point_format", [4, 5])
def test_legacy_wave_packets_that_lazrs_wrote_are_read(point_format):
    data = las_file(point_format, compress=True, backend=laspy.LazBackend.Lazrs)
    assert_same(read(data).points, read(las_file(point_format)).points)


def test_the_empty_tables_that_liblas_appends_are_accounted_for():
    data = whole = las_file(3, compress=True)
    for _ in range(2):
        data += struct.pack("<qII", len(data) + 8, 0, 0)
    assert_same(read(data).points, read(whole).points)


@pytest.mark.parametrize("point_format", [3, 7])
@pytest.mark.parametrize("mark", [2**32 - 1, 0])
def test_chunks_of_varying_size(point_format, mark):
    las = laspy.create(point_format=point_format)
    las.X = np.arange(100)
    las.write(file := io.BytesIO(), do_compress=True, laz_backend=laspy.LazBackend.Lazrs)
    file.truncate(file.seek(points_offset(file.getvalue())))
    compressor = lazrs.LasZipCompressor(file, lazrs.LazVlr.new_for_compression(point_format, 0, True))
    compressor.compress_chunks([part.tobytes() for part in np.split(las.points.array, [1, 30])])
    compressor.done()
    chunk_points_at = file.getvalue().index(b"laszip encoded") + 64
    assert_same(read(patched(file.getvalue(), chunk_points_at, "<I", mark)).points, las.points.array)


def unfinished(data, how):
    """The file as a writer leaves it that stops after its last chunk, or that cannot seek."""
    at, table_at = points_offset(data), table_offset(data)
    return {
        "offset points at itself": patched(data[:table_at], at, "<q", at),
        "offset is -1": patched(data[:table_at], at, "<q", -1),
        "table is missing": data[:table_at],
        "table is cut off": data[:-3],
        "table is not pointed at": patched(data, at, "<q", at),
        "offset is at the end": patched(data, at, "<q", -1) + struct.pack("<q", table_at),
    }[how]


@pytest.mark.parametrize("point_format", [3, 7])
@pytest.mark.parametrize(
    "how",
    [
        "offset points at itself",
        "offset is -1",
        "table is missing",
        "table is cut off",
        "table is not pointed at",
        "offset is at the end",
    ],
)
def test_laz_without_a_usable_chunk_table_is_read(point_format, how):
    las = laspy.create(point_format=point_format)
    las.X = las.intensity = np.arange(50_300) % 999
    las.write(file := io.BytesIO(), do_compress=True)
    data = unfinished(file.getvalue(), how)
    assert_same(read(data).points, las.points.array)
    count_at, layout = (LEGACY_COUNT_AT, "<I") if point_format == 3 else (LONG_COUNT_AT, "<Q")
    for count in (0, 50_000, 50_100, 50_500):
        with pytest.raises(InputError, match="header counts"):
            read(patched(data, count_at, layout, count))


@pytest.mark.parametrize("name", ["waveform_format_4", "unchunked"])
@pytest.mark.parametrize("count", [0, 1, 3999, 4001])
def test_a_wrong_count_within_the_last_chunk_is_refused(name, count):
    with pytest.raises(InputError, match="header counts"):
        read(patched((FAULTS / f"{name}.laz").read_bytes(), LEGACY_COUNT_AT, "<I", count))


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("point_format", [3, 7])
def test_bytes_that_nothing_accounts_for_are_refused(point_format, compress):
    data = las_file(point_format, compress)
    assert_same(read(data + bytes(512)).points, read(data).points)
    for surplus in (data, b"!"):
        with pytest.raises(InputError, match=f"{len(surplus)} bytes that nothing accounts for"):
            read(data + surplus)


@pytest.mark.parametrize("compress", [False, True])
def test_bytes_before_the_extended_records_are_refused(compress):
    data = las_file(7, compress)
    (at,) = struct.unpack_from("<Q", data, EXTENDED_RECORDS_AT)
    with pytest.raises(InputError, match="3 bytes that nothing accounts for"):
        read(patched(data[:at] + b"abc" + data[at:], EXTENDED_RECORDS_AT, "<Q", at + 3))


def test_two_files_in_one_are_refused():
    with pytest.raises(InputError, match="nothing accounts for"):
        read(FAULTS / "two_in_one.laz")


def test_a_coordinate_system_at_offset_zero_is_kept():
    back = laspy.read(written(read(FAULTS / "crs_at_offset_zero.laz")))
    assert [record.string for record in back.evlrs] == ['LOCAL_CS["site grid",UNIT["metre",1]]']
    assert written(read(patched(las_file(), EXTENDED_RECORDS_AT, "<Q", 0))) == las_file()


def test_an_appended_index_is_named_when_it_is_left_out():
    source = (FAULTS / "appended_index.laz").read_bytes()
    data, notes = written_with_notes(pcacodec.decode(pcacodec.encode(read(source))))
    assert "spatial index" in notes
    assert b"LAStools" not in data
    assert records_by_laszip(data) == records_by_laszip(source)
    with pytest.raises(InputError, match="nothing accounts for"):
        read(source + b"!")


@pytest.mark.parametrize("name", ["x.copc.laz", "X.COPC.LAZ"])
def test_a_copc_name_is_refused(name, tmp_path):
    with pytest.raises(OutputError, match="not COPC"):
        pcacodec.decode_file(pcacodec.encode(read(las_file())), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_survey_is_ordered_unless_it_is_copc():
    las = laspy.read(las_file())
    las.vlrs.append(laspy.VLR("entwine", 1, "", b""))
    las.write(file := io.BytesIO())
    assert read(las_file()).ordered
    assert not read(file.getvalue()).ordered


def test_a_part_gets_its_own_time_range():
    cloud = read(FAULTS / "las_1_5.laz")
    part = pcacodec.decode(pcacodec.encode(cloud), box=[*cloud.xyz.min(0), *np.median(cloud.xyz, axis=0)])
    data, notes = written_with_notes(part)
    header, times = laspy.read(data).header, part.points["gps_time"]
    assert (header.min_gps_time, header.max_gps_time) == (times.min(), times.max())
    assert np.ptp(times) < np.ptp(cloud.points["gps_time"])
    assert f"these {len(part)} points" in notes


def test_a_part_claims_no_range_of_its_extra_bytes():
    cloud = read(las_file())
    (whole,), (part,) = (
        laspy.read(written(PointCloud(points, cloud.source))).vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
        for points in (cloud.points, cloud.points[:2])
    )
    assert whole.min is not None
    assert (part.min, part.max, part.scale) == (None, None, whole.scale)


@pytest.mark.parametrize("point_format", [3, 7])
def test_erased_storage_is_refused_without_a_crash(point_format):
    data = las_file(point_format, compress=True)
    start, end = points_offset(data) + 8, table_offset(data)
    layer_sizes = 0 if point_format == 3 else 4 + 12 * 4
    start += read(data).points.itemsize + layer_sizes
    with pytest.raises(InputError, match="damaged"):
        read(data[:start] + b"\xff" * (end - start) + data[end:])


def test_damage_that_crashes_laszip_is_refused():
    data = (FAULTS / "unchunked.laz").read_bytes()
    for start in range(450, 2000, 300):  # from some of these, LASzip's time decoder recurses until its stack is full
        with pytest.raises(InputError, match="damaged"):
            read(data[:start] + b"\xff" * 2000 + data[start + 2000 :])


def run_python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=60)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_laz_works_in_a_forked_child(tmp_path):
    code = """if True:
        import os, signal, sys, pcacodec
        pcacodec.write(sys.argv[2], pcacodec.read(sys.argv[1]))
        if os.fork():
            sys.exit(os.wait()[1])
        signal.alarm(30)
        pcacodec.write(sys.argv[2], pcacodec.read(sys.argv[1]))
        print(len(pcacodec.read(sys.argv[2])))
    """
    result = run_python(code, FAULTS / "colour_times_256.laz", tmp_path / "x.laz")
    assert (result.returncode, result.stdout) == (0, "20000\n")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and a limit on address space")
@pytest.mark.parametrize("name", ["colour_times_256", "las_1_5"])
def test_a_healthy_file_is_not_called_damaged_when_memory_runs_out(name):
    code = """if True:
        import contextlib, os, resource, sys
        import pcacodec.formats.las.laz
        for spare in range(0, 6 << 20, 256 << 10):
            if not os.fork():
                used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
                resource.setrlimit(resource.RLIMIT_AS, (used, used + spare))
                ballast = []
                with contextlib.suppress(MemoryError):  # or a small file might fit in what the heap has free
                    while True:
                        ballast.append(bytes(4096))
                resource.setrlimit(resource.RLIMIT_AS, (used + spare, used + spare))
                try:
                    pcacodec.read(sys.argv[1])
                except MemoryError:
                    os._exit(12)
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    """
    result = run_python(code, FAULTS / f"{name}.laz")
    assert (set(result.stdout.split()), result.stderr) == ({"0", "12"}, "")


def test_a_folder_of_copc_decodes_to_plain_names(tmp_path):
    (tmp_path / "streams").mkdir()
    pcacodec.encode_file(las_file(compress=True), tmp_path / "streams" / "scan.copc.laz.pcac")
    pcacodec.decode_folder(tmp_path / "streams", tmp_path / "back")
    assert len(read(tmp_path / "back" / "scan.laz")) == 300
