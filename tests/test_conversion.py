"""From one format to another, and to portable files, as readers other than ours find them."""

import datetime
import io
import re
import shutil
import subprocess

import laspy
import numpy as np
import plyfile
import pypcd4
import pytest
from conftest import INPUTS, scan_cloud
from file_helpers import FAULTS, assert_same, las_file, written, written_with_notes

from pcacodec.cloud import ChunkedCloud, PointCloud
from pcacodec.errors import OutputError
from pcacodec.formats import read, write, write_chunks

SCAN = scan_cloud(500)
LEVELS = SCAN.rgb
GRID = np.round(SCAN.xyz * 1000) + 0  # without negative zeros
UTM = SCAN.xyz.astype(np.float64) * 50 + [512_345.678, 4_123_456.789, 250]


def vertices(data):
    return plyfile.PlyData.read(io.BytesIO(data))["vertex"].data


def fields(data):
    return pypcd4.PointCloud.from_fileobj(io.BytesIO(data)).pc_data


def stacked(points, names):
    return np.stack([points[name] for name in names.split()], axis=1)


def as_pcd(xyz, rgb=None, **others):
    """A cloud from a PCD file with these very types."""
    points = PointCloud.from_arrays(xyz, rgb, **others).points
    names = points.dtype.names
    cloud = pypcd4.PointCloud.from_points([points[name] for name in names], names, [points.dtype[n] for n in names])
    cloud.pc_data[:] = points  # from_points goes through doubles
    cloud.save(file := io.BytesIO(), pypcd4.Encoding.BINARY)
    return read(file.getvalue())


def recorded_shift(data):
    comment = re.search(rb"shifted: add (\S+) (\S+) (\S+) to x y z", data)
    return np.array(comment.groups(), float) if comment else np.zeros(3)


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


@pytest.mark.parametrize(
    "rgb",
    [
        LEVELS.astype("u2"),
        LEVELS.astype("i4"),
        LEVELS * np.uint16(256),
        LEVELS * np.uint16(257),
        LEVELS.astype("f4"),
        LEVELS / np.float32(255),
    ],
)
def test_colour_becomes_8_bit_where_that_is_exact(rgb):
    ply = vertices(written(as_pcd(GRID, rgb), format="ply"))
    assert_same(stacked(ply, "red green blue"), LEVELS)
    pcd = fields(written(PointCloud.from_arrays(GRID, rgb), format="pcd"))
    np.testing.assert_array_equal(pypcd4.PointCloud.decode_rgb(pcd["rgb"]), LEVELS)


def test_one_deep_colour_in_a_late_chunk_keeps_all_deep():
    cloud = as_pcd(GRID, LEVELS * np.uint16(256))
    cloud.points["blue"][-1] += 1
    chunks = ChunkedCloud(cloud.points.dtype, None, iter(np.split(cloud.points, 5)), cloud.source)
    notes = write_chunks(file := io.BytesIO(), chunks, format="ply")
    assert_same(stacked(vertices(file.getvalue()), "red green blue"), cloud.rgb)
    assert "`portable`" in notes[0]


@pytest.mark.parametrize(
    ("rgb", "factor"),
    [
        (LEVELS.astype("i4"), 256),
        (LEVELS.astype("u2"), 256),
        (LEVELS * np.uint16(4), 64),
        (LEVELS * np.uint16(16), 16),
        (LEVELS * np.uint16(100), 1),
        (LEVELS / 255, 65535),
        (LEVELS / 2550, 65535),
    ],
)
def test_colour_for_las_is_scaled_by_its_values(rgb, factor):
    las = laspy.read(written(PointCloud.from_arrays(GRID, rgb), format="las"))
    np.testing.assert_allclose(stacked(las, "red green blue"), rgb.astype(float) * factor, rtol=0, atol=0.51)


@pytest.mark.parametrize("kind", ["f8", "i4"])
def test_pcd_positions_become_floats_where_that_is_exact(kind):
    data, notes = written_with_notes(PointCloud.from_arrays(GRID.astype(kind)), format="pcd")
    assert_same(stacked(fields(data), "x y z"), GRID)
    assert not notes


def test_pcd_positions_stay_doubles_otherwise_with_a_note():
    data, notes = written_with_notes(PointCloud.from_arrays(UTM), format="pcd")
    assert_same(stacked(fields(data), "x y z"), UTM)
    assert "`portable`" in notes


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        (-5, "i8", "i4"),
        (2**32 - 1, "u8", "u4"),
        (-(2**40), "i8", "f8"),
        (2**53 + 1, "i8", "i8"),
        (2**64 - 1, "u8", "u8"),
    ],
)
def test_64_bit_integers_take_a_standard_ply_type_where_that_is_exact(value, kind, expected):
    cloud = as_pcd(GRID[:2], label=np.array([0, value], kind))
    data, notes = written_with_notes(cloud, format="ply")
    assert_same(read(data).points["label"], np.array([0, value], expected))
    assert ("64-bit" in notes) == (expected == kind)
    assert vertices(written(cloud, format="ply", portable=True))["label"].tolist() == [0, float(value)]


def test_within_a_format_names_and_types_stay():
    normals = dict.fromkeys(["normal_x", "normal_y", "normal_z", "label"], np.arange(len(GRID)))
    for cloud in (PointCloud.from_arrays, as_pcd):
        source = cloud(GRID.astype("f8"), LEVELS.astype("u2"), **normals)
        assert_same(read(written(source)).points, source.points)


def test_normals_take_each_format_s_names():
    cloud = read(FAULTS / "normals.pcd")
    ply = written(cloud, format="ply")
    assert_same(stacked(vertices(ply), "nx ny nz"), stacked(cloud.points, "normal_x normal_y normal_z"))
    assert_same(fields(written(read(ply), format="pcd")), cloud.points)


def test_no_data_becomes_nan():
    stored = laspy.read(FAULTS / "no_data_height.las").points.array["height"]
    heights = vertices(written(read(FAULTS / "no_data_height.las"), format="ply"))["height"]
    assert (stored == -9999).any()
    np.testing.assert_array_equal(heights, np.where(stored == -9999, np.nan, stored * 0.01))


@pytest.mark.parametrize(("kind", "no_data"), [("u1", 255), ("i4", -(2**31)), ("f4", -9999.9)])
def test_no_data_without_a_scale_becomes_nan(kind, no_data):
    las = laspy.create(point_format=6)
    las.add_extra_dim(laspy.ExtraBytesParams("depth", kind, no_data=[no_data]))
    las.X, las.depth = [1, 2], np.array([no_data, 7], kind)
    las.write(file := io.BytesIO())
    np.testing.assert_array_equal(vertices(written(read(file.getvalue()), format="ply"))["depth"], [np.nan, 7])


def test_extra_bytes_that_an_extended_record_describes_get_their_name():
    cloud = read(FAULTS / "extra_bytes_in_evlr.las")
    stored = stacked(cloud.points, " ".join(f"extra_bytes[{index}]" for index in range(4)))
    assert_same(vertices(written(cloud, format="ply"))["height"], stored.view("<f4")[:, 0])


@pytest.mark.parametrize("format", ["ply", "pcd"])
@pytest.mark.parametrize("time_type", laspy.header.GpsTimeType)
def test_a_legacy_survey_keeps_its_meaning_through_another_format(time_type, format):
    las = laspy.create(point_format=3)
    las.header.global_encoding.gps_time_type = time_type
    las.X, las.scan_angle_rank, las.gps_time = [1, 2, 3], [-90, 1, 20], [10.5, 11, 12]
    las.write(file := io.BytesIO())
    back = laspy.read(written(read(written(read(file.getvalue()), format=format)), format="las"))
    assert back.scan_angle.tolist() == [-15000, 167, 3333]
    assert "scan_angle_rank" not in back.point_format.extra_dimension_names
    assert back.header.global_encoding.gps_time_type == time_type
    assert abs(back.header.creation_date - datetime.date.today()).days <= 1


def test_a_time_offset_of_las_1_5_survives_ply():
    las = laspy.create(point_format=6, file_version="1.5")
    las.header.global_encoding.gps_time_type = laspy.header.GpsTimeType.STANDARD
    las.header.global_encoding.gps_time_offset, las.header.gps_time_offset = True, 1400
    las.X, las.gps_time = [1, 2], [5, 6]
    las.write(file := io.BytesIO())
    header = laspy.read(written(read(written(read(file.getvalue()), format="ply")), format="las")).header
    assert (header.global_encoding.gps_time_offset, header.gps_time_offset, header.max_gps_time) == (True, 1400, 6)


@pytest.mark.parametrize(("time", "is_standard"), [(300_000.0, False), (3e8, True), (-2e7, True)])
def test_the_kind_of_gps_time_follows_its_values_if_nothing_says(time, is_standard):
    las = laspy.read(written(PointCloud.from_arrays(GRID[:1], GpsTime=np.array([time])), format="las"))
    assert (las.header.global_encoding.gps_time_type, las.gps_time[0]) == (is_standard, time)


@pytest.mark.parametrize("format", ["ply", "pcd"])
@pytest.mark.parametrize(
    ("xyz", "tolerance", "is_shifted"),
    [
        (UTM, 1e-5, True),
        (np.vstack([UTM, np.zeros((3, 3))]), 1e-5, True),
        (UTM * [1e-5, 1e-5, 1], [1e-10, 1e-10, 1e-5], True),
        (SCAN.xyz / np.float64(3) + [0, 0, 2], 2e-7, False),
        (GRID.astype("i8"), 0, False),
    ],
    ids=["map", "no returns at zero", "degrees", "near the origin", "integers"],
)
def test_portable_positions_are_floats_with_their_shift_recorded(xyz, tolerance, is_shifted, format):
    data, notes = written_with_notes(PointCloud.from_arrays(xyz), format=format, portable=True)
    floats = stacked(vertices(data) if format == "ply" else fields(data), "x y z")
    assert floats.dtype == np.float32
    assert (np.abs(floats + recorded_shift(data) - xyz)[: len(UTM)] <= tolerance).all()
    assert recorded_shift(data).any() == ("shifted" in notes) == is_shifted


@pytest.mark.parametrize("rgb", [LEVELS * np.uint16(257) + np.uint16(3), LEVELS / 255.01, LEVELS / 2550.1])
def test_portable_colour_is_8_bit_and_as_bright_as_it_was(rgb):
    white = 1 if rgb.dtype.kind == "f" else 65535
    points = vertices(written(PointCloud.from_arrays(GRID, rgb), portable=True))
    assert points.dtype["red"] == np.uint8
    np.testing.assert_allclose(stacked(points, "red green blue"), rgb / white * 255, rtol=0, atol=0.51)


def test_a_few_bright_points_do_not_darken_portable_colour():
    rgb = LEVELS.astype("u2")
    rgb[:5] = 65535
    points = vertices(written(PointCloud.from_arrays(GRID, rgb), portable=True))
    np.testing.assert_array_equal(stacked(points, "red green blue"), rgb.clip(0, 255))


def test_a_portable_pcd_keeps_its_grid_and_moves_its_viewpoint():
    data = written(as_pcd(UTM)).replace(b"WIDTH 500\nHEIGHT 1", b"WIDTH 50\nHEIGHT 10")
    data = written(read(re.sub(rb"VIEWPOINT.*", b"VIEWPOINT 512345 4123456 300 1 0 0 0", data, count=1)), portable=True)
    header = pypcd4.PointCloud.from_fileobj(io.BytesIO(data)).metadata
    assert (header.width, header.height) == (50, 10)
    assert (header.viewpoint[:3] + recorded_shift(data)).tolist() == [512345, 4123456, 300]


def test_portable_las_takes_any_positions_and_has_visible_colour():
    las = laspy.read(written(PointCloud.from_arrays(UTM, LEVELS), format="laz", portable=True))
    np.testing.assert_allclose(las.xyz, UTM, rtol=0, atol=1e-6)
    data, notes = written_with_notes(
        PointCloud.from_arrays(np.vstack([GRID, [0, np.nan, 0]])), format="las", portable=True
    )
    np.testing.assert_array_equal(laspy.read(data).xyz, GRID)
    assert "left out" in notes
    dark = read(FAULTS / "colour_8_bit_in_16.las")
    las = laspy.read(written(dark, portable=True))
    np.testing.assert_array_equal(stacked(las, "red green blue"), dark.rgb * 256)
    np.testing.assert_array_equal(las.xyz, dark.xyz)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["ply", "pcd", "laz"])
def test_portable_files_of_no_points_and_of_odd_values(format):
    assert len(read(written(PointCloud.from_arrays(UTM[:0], LEVELS[:0] / 9), format=format, portable=True))) == 0
    rgb = np.array([[np.nan, -1, np.inf], [0.5, 0.25, 1]])
    back = read(written(PointCloud.from_arrays(UTM[:2], rgb, h=np.float16([1, 2])), format=format, portable=True))
    assert (back.rgb[0] / np.iinfo(back.rgb.dtype).max).tolist() == [0, 0, 1]
    with pytest.raises(OutputError, match="cannot hold"):
        written(PointCloud.from_arrays(np.array([[1e308, 0, 0], [-1e308, 0, 0]])), format=format, portable=True)


def open3d_reads(path):
    cloud = pytest.importorskip("open3d", exc_type=ImportError).io.read_point_cloud(str(path))
    return np.asarray(cloud.points), np.asarray(cloud.colors) * 255, np.asarray(cloud.normals)


def meshlab_reads(path):
    meshes = pytest.importorskip("pymeshlab", exc_type=ImportError).MeshSet()
    meshes.load_new_mesh(str(path))
    mesh = meshes.current_mesh()
    return mesh.vertex_matrix(), mesh.vertex_color_matrix()[:, :3] * 255, mesh.vertex_normal_matrix()


def pcl_reads(path):
    if not shutil.which("pcl_ply2pcd"):
        pytest.skip("PCL's tools are not installed")
    copy = path.with_name("by_pcl.pcd")
    if path.suffix == ".ply":
        subprocess.run(["pcl_ply2pcd", path, copy], check=True, capture_output=True)
    else:
        subprocess.run(["pcl_convert_pcd_ascii_binary", path, copy, "1"], check=True, capture_output=True)
    points = read(copy)
    return points.xyz, points.rgb, stacked(points.points, "normal_x normal_y normal_z")


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize(
    ("reader", "format"),
    [(open3d_reads, "ply"), (open3d_reads, "pcd"), (meshlab_reads, "ply"), (pcl_reads, "ply"), (pcl_reads, "pcd")],
)
def test_viewers_find_positions_colours_and_normals(reader, format, portable, tmp_path):
    normals = np.eye(3)[np.arange(len(GRID)) % 3].astype("f8" if portable or format == "pcd" else "f4")
    xyz, rgb = (
        (UTM, LEVELS * np.uint16(257) + np.uint16(3)) if portable else (GRID.astype("f8"), LEVELS * np.uint16(256))
    )
    names, cloud = (["normal_x", "normal_y", "normal_z"], as_pcd)
    if format == "pcd":
        names, cloud = (["nx", "ny", "nz"], PointCloud.from_arrays)
    path = tmp_path / f"cloud.{format}"
    write(
        path, cloud(xyz, rgb, label=np.arange(len(xyz)), **dict(zip(names, normals.T, strict=True))), portable=portable
    )
    seen_xyz, seen_rgb, seen_normals = reader(path)
    np.testing.assert_allclose(seen_xyz + recorded_shift(path.read_bytes()), xyz, rtol=0, atol=1e-5)
    np.testing.assert_allclose(seen_rgb, LEVELS, atol=1e-3)
    np.testing.assert_array_equal(seen_normals, normals)
