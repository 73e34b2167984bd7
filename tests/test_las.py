import io
import os
import random
import struct

import laspy
import numpy as np
import pytest
from conftest import INPUTS, scan_cloud
from file_helpers import assert_same, written

from pcacodec.cloud import PointCloud
from pcacodec.errors import InputError, OutputError, PcacodecError
from pcacodec.formats import read, read_chunks, write


def las_file(point_format=7, compress=False, count=300):
    """Random records with a scaled extra field, a coordinate system and, in LAS 1.4, a record after the points."""
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = np.array([0.01, 0.01, 0.001]), np.array([5e5, 4e6, 0])
    header.add_extra_dim(laspy.ExtraBytesParams("pulse width", "u2", scales=[0.5], offsets=[1.0]))
    header.vlrs.append(laspy.VLR("LASF_Projection", 2112, "WKT", b'PROJCS["somewhere"]\0'))
    rng, dtype = np.random.default_rng(point_format), header.point_format.dtype()
    records = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).copy()
    for name in dtype.names:
        if name in ("X", "Y", "Z") or dtype[name].kind == "f":
            records[name] = rng.integers(-5000, 5000, count)
    if point_format >= 9:
        records["classification_flags"] &= 0xCF
    las = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))
    if header.version.minor >= 4:
        las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("someone", 7, "after the points", b"trailer")])
    las.write(file := io.BytesIO(), do_compress=compress)
    return file.getvalue()


@pytest.mark.parametrize("point_format", range(11))
def test_a_las_file_comes_back_byte_for_byte_even_through_laz(point_format):
    data = las_file(point_format)
    cloud, reference = read(data), laspy.read(data)
    assert_same(cloud.points, reference.points.array)
    np.testing.assert_array_equal(cloud.xyz, reference.xyz)
    assert written(cloud) == data
    compressed = written(cloud, format="laz")
    assert_same(laspy.read(compressed).points.array, cloud.points)
    assert written(read(compressed), format="las") == data


@pytest.mark.parametrize("point_format", [3, 7])
@pytest.mark.parametrize("count", [0, 1, 50_001])
def test_laz_in_chunks(point_format, count):
    data = las_file(point_format, compress=True, count=count)
    with read_chunks(data, 20_000) as cloud:
        assert all(len(chunk) <= 20_000 for chunk in cloud.chunks)
        whole = cloud.join()
    assert_same(whole.points, laspy.read(data).points.array)
    assert_same(read(written(whole)).points, whole.points)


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
    data = bytearray(las_file(compress=compress))
    struct.pack_into("<Q", data, 247, count)
    with pytest.raises(InputError, match="header counts"):
        read(bytes(data))


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("point_format", [3, 7])
def test_truncated_and_fuzzed_files_never_crash(point_format, compress, capfd):
    data, rng = las_file(point_format, compress, count=20), random.Random(0)
    for size in range(0, len(data) - 8, 13):
        with pytest.raises(InputError):
            read(data[:size])
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", "300"))):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] = rng.choice([0, 255, rng.randrange(256)])
        try:
            cloud = read(bytes(damaged))
        except PcacodecError:
            continue
        assert_same(read(written(cloud, format="las")).points, cloud.points)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("format", ["ply", "pcd"])
def test_conversion_from_las_and_back(format):
    data, file = las_file(), io.BytesIO()
    notes = write(file, read(data), format=format)
    assert "the coordinate system" in notes[0]
    plain, reference = read(file.getvalue()), laspy.read(data)
    np.testing.assert_array_equal(plain.xyz, reference.xyz)
    np.testing.assert_array_equal(plain.points["pulse_width"], reference["pulse width"])
    back = laspy.read(written(plain, format="laz"))
    np.testing.assert_allclose(back.xyz, reference.xyz, rtol=0, atol=1e-8)
    for name in list(reference.point_format.standard_dimension_names)[3:]:
        np.testing.assert_array_equal(plain.points[name], reference[name])
        np.testing.assert_array_equal(back[name], reference[name])


@pytest.mark.parametrize("name", ["intensity.ply", "normals_ascii.ply", "utm_ascii_under_float.ply", "zero_points.ply"])
def test_conversion_to_las_keeps_every_value(name):
    cloud = read(INPUTS / name)
    las = laspy.read(written(cloud, format="las"))
    np.testing.assert_allclose(las.xyz.astype(cloud.xyz.dtype), cloud.xyz, rtol=1e-15, atol=0)
    np.testing.assert_array_equal(las.red, cloud.rgb[:, 0] * np.uint16(256))
    extras = [las[extra].tolist() for extra in las.point_format.extra_dimension_names]
    assert extras == [cloud.points[other].tolist() for other in cloud.roles.others]


def test_what_las_cannot_hold_is_named():
    with pytest.raises(OutputError, match="NaN or infinite values of x"):
        written(read(INPUTS / "nan_rows_binary.ply"), format="las")
    with pytest.raises(OutputError, match=r"cannot hold . exactly.*`precision`"):
        written(scan_cloud(), format="laz")
    with pytest.raises(OutputError, match="no text form"):
        written(read(las_file()), ascii=True)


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
