"""`visual` on files as users have them. Other programs' readers check what comes back."""

import io

import laspy
import numpy as np
import plyfile
import pypcd4
import pytest
from conftest import FAULTS, INPUTS, scan_cloud, voxel_cloud
from file_helpers import records_by_laszip, written, written_with_notes
from scipy.spatial import KDTree

import pcacodec
from pcacodec.cloud import PointCloud

FILLING_RATE, ROUNDING_RATE = 2, 6  # for a scan
BOTH_WAYS = pytest.mark.parametrize("rate", [FILLING_RATE, ROUNDING_RATE])
PLY_FILES = [
    "all_names_upper_case",
    "cloudcompare_scalar_fields",
    "colour_float_0_1",
    "colourless",
    "comment_utf8",
    "duplicates",
    "int32_coordinates",
    "nan_rows_binary",
    "one_point",
    "pcl_packed_rgba_uint",
    "pdal_las_fields",
    "utm_ascii_under_float",
    "voxel_grid_as_float",
]
NORMAL = ("normal_x", "normal_y", "normal_z")


def visual(source, **options):
    """The decoded cloud, and the encoder's summary."""
    stream = io.BytesIO()
    summary = pcacodec.encode_file(source, stream, visual=True, verify=True, **options)
    return pcacodec.decode(stream.getvalue()), summary


def statue(count=16_000):
    """Real-valued points on a bumpy ball, which are enough to be filled at low rates."""
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    xyz = directions * (1 + 0.05 * np.sin(5 * directions).sum(axis=1, keepdims=True))
    return PointCloud.from_arrays(xyz.astype("f4"), (128 + 100 * np.sin(4 * xyz)).astype("u1"))


def finite(cloud):
    return PointCloud(cloud.points[np.isfinite(cloud.xyz).all(axis=1)], cloud.source)


def farthest(first, second):
    a, b = finite(first).xyz.astype("f8"), finite(second).xyz.astype("f8")
    return max(KDTree(a).query(b)[0].max(), KDTree(b).query(a)[0].max())


def spacing(cloud):
    """The distance to the sixth neighbour, which is about the side of the area that a point has to itself."""
    distinct = np.unique(finite(cloud).xyz.astype("f8"), axis=0)
    return np.median(KDTree(distinct).query(distinct, [7])[0]) / 1.4


def others_of(cloud):
    """As text, in which NaN equals NaN."""
    return list(map(str, cloud.points.view(cloud.roles.dtype)[list(cloud.roles.others)].tolist()))


def assert_others_are_a_nearest_points(source, decoded):
    source, decoded = finite(source), finite(decoded)
    tree, others = KDTree(source.xyz), [others_of(source), others_of(decoded)]
    nearest = tree.query_ball_point(decoded.xyz, tree.query(decoded.xyz)[0] + spacing(source) / 100)
    assert all(own in [others[0][row] for row in rows] for own, rows in zip(others[1], nearest, strict=True))


def normals_of(cloud):
    return np.stack([cloud.points[name] for name in NORMAL], axis=1)


@BOTH_WAYS
@pytest.mark.parametrize("name", PLY_FILES)
def test_a_ply_keeps_its_header_and_its_shape(name, rate):
    source = pcacodec.read(INPUTS / f"{name}.ply")
    decoded, summary = visual(source, rate=rate)
    file, notes = written_with_notes(decoded)
    assert not notes
    assert pcacodec.read(file).source == source.source
    assert decoded.points.dtype == source.points.dtype
    assert len(decoded) == summary.info.points
    assert farthest(source, decoded) == pytest.approx(summary.position_error, rel=0.01)
    if source.roles.others:
        assert_others_are_a_nearest_points(source, decoded)


def test_an_empty_cloud_stays_empty():
    source = pcacodec.read(INPUTS / "zero_points.ply")
    assert written(visual(source)[0]) == written(source)


def test_pcl_is_told_how_many_points_there_are_now():
    decoded, summary = visual(INPUTS / "pcl_camera_ascii.ply", rate=4)
    theirs = plyfile.PlyData.read(io.BytesIO(written(decoded)))
    assert theirs["vertex"].count < summary.info.visual.source_points
    assert theirs["camera"].data[["viewportx", "viewporty"]].tolist() == [(theirs["vertex"].count, 1)]


@BOTH_WAYS
@pytest.mark.parametrize("name", ["colour_8_bit_in_16.las", "no_data_height.las", "colour_times_256.laz"])
def test_a_survey_is_thinned_on_its_own_scale_under_a_true_header(name, rate):
    source = pcacodec.read(FAULTS / name)
    decoded, summary = visual(source, rate=rate, tile_points=len(source) // 3)
    file, notes = written_with_notes(decoded, format="laz")
    old, new = laspy.read(FAULTS / name), laspy.read(io.BytesIO(file))
    assert not notes
    assert summary.info.visual.cell is None
    assert new.header.point_count == len(np.unique(new.xyz, axis=0)) < len(old)
    assert new.point_format == old.point_format
    assert np.array_equal([new.header.scales, new.header.offsets], [old.header.scales, old.header.offsets])
    assert np.array_equal([new.header.mins, new.header.maxs], [new.xyz.min(axis=0), new.xyz.max(axis=0)])
    assert records_by_laszip(file) == decoded.points.tobytes()
    assert_others_are_a_nearest_points(source, decoded)


def organised_pcd():
    cloud = scan_cloud(40 * 30)
    for axis in "xyz":
        cloud.points[axis][::7] = np.nan
    return written(cloud, format="pcd").replace(b"WIDTH 1200\nHEIGHT 1", b"WIDTH 40\nHEIGHT 30")


def ply_with_edges():
    edges = b"element edge 1\nproperty int vertex1\nproperty int vertex2\nend_header"
    return written(scan_cloud(1200)).replace(b"end_header", edges) + np.array([3, 1100], "<i4").tobytes()


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (organised_pcd, {}),
        (organised_pcd, {"any_order": True}),
        (ply_with_edges, {}),
        ((FAULTS / "waveform_format_4.laz").read_bytes, {}),
        (lambda: written(scan_cloud(1200)), {"keep_order": True}),
    ],
)
def test_points_on_which_something_depends_are_rounded_in_their_rows(make, options):
    source = pcacodec.read(make())
    decoded, summary = visual(source, rate=FILLING_RATE, tile_points=500, **options)
    assert others_of(decoded) == others_of(source)
    assert np.array_equal(np.isnan(decoded.xyz), np.isnan(source.xyz))
    assert 0 < np.nanmax(np.linalg.norm(decoded.xyz - source.xyz, axis=1)) <= summary.position_error * 1.001
    assert source.source.format == "las" or decoded.source == source.source


@pytest.mark.parametrize("rate", [1, 4, 7])
def test_colours_that_are_no_picture_stay_what_they_were(rate):
    labels = pcacodec.read(FAULTS / "labels.ply")
    assert np.array_equal(np.unique(visual(labels, rate=rate)[0].rgb, axis=0), np.unique(labels.rgb, axis=0))
    assert not np.ptp(visual(FAULTS / "grey.ply", rate=rate)[0].rgb, axis=1).any()
    assert not (visual(FAULTS / "colour_times_256.laz", rate=rate)[0].rgb % 256).any()


@pytest.mark.parametrize(("rate", "most_degrees"), [(2, 10), (5, 1.25), (7, 0.17)])
def test_normals_follow_the_rate(rate, most_degrees):
    source = pcacodec.read(FAULTS / "normals.pcd")
    decoded, summary = visual(source, rate=rate, tile_points=1500)
    theirs = pypcd4.PointCloud.from_fileobj(io.BytesIO(written(decoded))).numpy(NORMAL)
    nearest = normals_of(source)[KDTree(source.xyz).query(decoded.xyz)[1]]
    assert summary.info.visual.lossy_normals
    assert np.degrees(np.linalg.norm(theirs - nearest, axis=1)).mean() < most_degrees
    assert np.allclose(np.linalg.norm(theirs, axis=1), 1, atol=1e-6)


def test_missing_normals_stay_missing():
    source = pcacodec.read(FAULTS / "normals.pcd")
    for name in NORMAL:
        source.points[name][::5], source.points[name][1::5] = np.nan, 0
    source.points["x"][::50] = np.nan
    normals = normals_of(visual(source, keep_order=True)[0])
    assert np.isnan(normals[::5]).all()
    assert not normals[1::5].any()
    assert np.abs(normals - normals_of(source))[2::5].max() < 0.04


def test_normals_that_the_user_rounds_are_not_coded_again():
    decoded, summary = visual(FAULTS / "normals.pcd", round={"normals": 0.1})
    assert not summary.info.visual.lossy_normals
    assert np.array_equal(normals_of(decoded), (np.rint(normals_of(decoded) * 10).astype("f8") / 10).astype("f4"))


@BOTH_WAYS
def test_a_dropped_property_no_longer_costs(rate):
    (_, whole), (decoded, less) = (visual(scan_cloud(), rate=rate, drop=drop) for drop in ([], ["intensity"]))
    assert not decoded.roles.others
    assert less.info.bytes.other < 10 < whole.info.bytes.other


@BOTH_WAYS
@pytest.mark.parametrize(
    ("kind", "scale", "offset"), [("f4", 1e-9, 0), ("f4", 1e30, 0), ("f4", 1, 1e3), ("f8", 0.1, 5e6)]
)
def test_neither_the_unit_nor_the_place_matters(kind, scale, offset, rate):
    xyz = statue().xyz.astype("f8")
    decoded, moved = visual(PointCloud.from_arrays((xyz * scale + offset).astype(kind)), rate=rate)
    _, plain = visual(PointCloud.from_arrays(xyz), rate=rate)
    assert decoded.xyz.dtype == kind
    assert (moved.info.visual.cell is not None) == (rate == FILLING_RATE)
    assert moved.info.visual.moved_rms / scale == pytest.approx(plain.info.visual.moved_rms, rel=0.25)
    assert moved.info.bytes.geometry < 1.05 * plain.info.bytes.geometry + 60  # the grid takes longer numbers


@pytest.mark.parametrize("count", [2, 3, 10, 30])
def test_a_few_points_far_apart_stay_apart(count):
    assert len(visual(PointCloud.from_arrays(statue(count).xyz), rate=1)[0]) == count


def test_a_grid_that_is_coarser_than_the_rate_asks_for_is_kept():
    source = PointCloud.from_arrays(voxel_cloud(25).xyz * np.float32([1, 1, 3]))
    assert visual(source)[1].position_error == 0


def test_a_dense_part_is_not_wiped_out_by_the_sparse_rest():
    xyz = statue(8000).xyz
    decoded, _ = visual(PointCloud.from_arrays(np.concatenate([xyz[:2000] / 50, xyz[2000:]])))
    assert np.sum(np.linalg.norm(decoded.xyz, axis=1) < 0.1) > 1800


def test_very_bright_points_do_not_spread():
    source = pcacodec.read(FAULTS / "saturated_points.ply")
    decoded, _ = visual(source, rate=1)
    assert set(decoded.rgb[decoded.rgb > 2 * np.percentile(source.rgb, 90)]) <= {source.rgb.max()}


def test_measurements_are_thinned_and_follow_the_rate():
    xyz = statue().xyz
    source = PointCloud.from_arrays(xyz, intensity=np.random.default_rng(0).integers(4096, size=len(xyz), dtype="u2"))
    infos = [visual(source, rate=rate)[1].info for rate in (1, 2, 3, 4)]
    assert not any(info.visual.cell for info in infos)
    assert [info.size for info in infos] == sorted(info.size for info in infos)


def test_ground_seen_from_above_is_never_filled():
    ground = PointCloud.from_arrays(scan_cloud(12_000).xyz)
    wall = PointCloud.from_arrays(ground.xyz[:, ::-1])
    assert visual(ground, rate=FILLING_RATE)[1].info.visual.cell is None
    assert visual(wall, rate=FILLING_RATE)[1].info.visual.cell


@pytest.mark.parametrize("size", [1000, 3000, 10_000])
def test_a_survey_hits_a_size(size):
    assert 0.97 * size <= visual(FAULTS / "colour_times_256.laz", size=size)[1].info.size <= size


def test_degrees_are_not_flattened():
    source = pcacodec.read(FAULTS / "degrees.ply")
    decoded, _ = visual(source, keep_order=True)
    assert (np.abs(decoded.xyz - source.xyz).max(axis=0) < np.ptp(source.xyz, axis=0) / 40).all()


@pytest.mark.parametrize(("kind", "offset"), [("u1", 0), ("u1", 231), ("i1", -128), ("u8", 0), ("f4", 1e7)])
def test_filled_voxels_stay_within_their_type(kind, offset):
    source = PointCloud.from_arrays((voxel_cloud().xyz + offset).astype(kind))
    decoded, summary = visual(source, cell=4)
    assert summary.info.visual.cell == 4
    assert not (decoded.xyz % 1).any()
    assert farthest(source, decoded) < 4


@BOTH_WAYS
@pytest.mark.parametrize("make", [voxel_cloud, statue, lambda: pcacodec.read(FAULTS / "normals.pcd")])
def test_a_box_and_a_preview_are_parts_of_the_whole(make, rate):
    source = make()
    stream = pcacodec.encode(source, visual=True, rate=rate, tile_points=len(source) // 3)
    whole = pcacodec.decode(stream)
    low, high = np.percentile(whole.xyz, [10, 80], axis=0, method="nearest")
    inside = whole.points[((low <= whole.xyz) & (whole.xyz <= high)).all(axis=1)]
    assert sorted(pcacodec.decode(stream, box=[*low, *high]).points.tolist()) == sorted(inside.tolist())
    preview = pcacodec.decode(stream, level=2)
    assert 0 < len(preview) < len(whole) == len(np.unique(whole.xyz, axis=0))
    assert not KDTree(whole.xyz).query(preview.xyz)[0].any()


@pytest.mark.parametrize("seed", range(30))
def test_any_cloud_comes_back_as_near_as_the_summary_says(seed):
    rng = np.random.default_rng(seed)
    shape = [voxel_cloud(8, seed).xyz, scan_cloud(800, seed).xyz * 50, rng.random((500, 3)) * 50][seed % 3]
    xyz = (
        shape[rng.integers(len(shape), size=rng.choice([3, 40, 2000]))] * rng.choice([1, 1, 0.01, 7], 3)
        if seed % 2
        else shape
    )
    xyz = xyz.astype(rng.choice(["f4", "f8"]))
    xyz[rng.random(len(xyz)) < rng.choice([0, 0.01])] = rng.choice([np.nan, 0, 1e6])
    normals = dict(zip(NORMAL, rng.normal(size=(3, len(xyz))).astype("f4"), strict=True)) if seed % 5 == 0 else {}
    source = PointCloud.from_arrays(xyz, rng.integers(256, size=xyz.shape, dtype="u1"), **normals)
    decoded, summary = visual(source, rate=rng.uniform(1, 7), tile_points=int(rng.choice([300, 10_000])))
    assert farthest(source, decoded) <= summary.position_error * 1.01
