"""`visual` and `size`: what they keep of clouds of each kind."""

import io
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from conftest import exact_rows, scan_cloud, voxel_cloud
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree

import pcacodec
from pcacodec import OptionError, PointCloud
from pcacodec.stream.container import StreamReader
from pcacodec.stream.tile import Kind


def round_trip(cloud, **options):
    stream = io.BytesIO()
    summary = pcacodec.encode_file(cloud, stream, **({"visual": True} | options))
    return pcacodec.decode(stream.getvalue()), summary


def distances(points, others):
    return cKDTree(others).query(points)[0]


def scanned_ball(count=20_000):
    """Real-valued positions on a lumpy ball, with its colours and its normals."""
    normals = np.random.default_rng(0).normal(size=(count, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    xyz = normals * (1 + 0.03 * np.sin(5 * normals[:, :1])) + [400, -20, 7]
    columns = dict(zip(("nx", "ny", "nz"), normals.T.astype(np.float32), strict=True))
    return PointCloud.from_arrays(xyz, (128 + 100 * np.sin(4 * normals)).astype(np.uint8), **columns)


@pytest.fixture(scope="module")
def ball():
    return voxel_cloud(40)


def test_size_and_quality_follow_the_rate(ball):
    summaries = [round_trip(ball, rate=rate)[1] for rate in (1, 2, 4, 7)]
    for measure in (lambda each: each.info.size, lambda each: each.psnr_y, lambda each: -each.info.visual.moved_rms):
        values = list(map(measure, summaries))
        assert values == sorted(set(values))
    assert summaries[0].info.size < len(pcacodec.encode(ball, rate=1)) / 3


@pytest.mark.parametrize("cell", range(2, 9))
@pytest.mark.parametrize("preset", ["fast", "default", "best"])
def test_each_cell_fills_a_closed_surface_of_voxels(ball, cell, preset):
    decoded, summary = round_trip(ball.xyz, cell=cell, preset=preset, verify=True)
    assert (summary.info.visual.cell, summary.info.positions) == (cell, "resampled")
    assert len(np.unique(decoded.xyz, axis=0)) == len(decoded) == pytest.approx(len(ball), rel=0.15)
    assert not (decoded.xyz % 1).any()
    assert summary.info.visual.moved_rms < 0.3 + cell / 8
    assert_closed(decoded.xyz, ball.xyz)


def assert_closed(xyz, ball):
    """Seen along each axis, nearly every line well within the outline meets the near half and the far half."""
    centre = ball.mean(axis=0).round()
    for axis in range(3):
        outline = np.delete(ball, axis, 1)
        lines = set(map(tuple, outline[np.linalg.norm(outline - np.delete(centre, axis), axis=1) < 0.8 * centre[0]]))
        for half in xyz[xyz[:, axis] < centre[axis]], xyz[xyz[:, axis] > centre[axis]]:
            assert len(lines - set(map(tuple, np.delete(half, axis, 1)))) <= len(lines) / 500


def test_cell_one_keeps_voxels_exactly(ball):
    decoded, summary = round_trip(ball, cell=1)
    assert exact_rows(decoded) == exact_rows(ball)
    assert summary.info.positions == "exact"


@pytest.mark.parametrize("cloud", [voxel_cloud(30), scanned_ball(), scan_cloud(9000)], ids=["voxels", "scan", "thin"])
@pytest.mark.parametrize("tile_points", [None, 4000])
def test_the_summary_says_what_eval_finds(cloud, tile_points):
    decoded, summary = round_trip(cloud, rate=2, tile_points=tile_points)
    quality, moved = pcacodec.evaluate(cloud, decoded), summary.info.visual
    assert (summary.points, moved.source_points, summary.info.points) == (len(cloud), len(cloud), len(decoded))
    slack = 0.1 if tile_points else 0.01  # a tile does not see its neighbours' points
    assert moved.moved_rms == pytest.approx(quality.rms_distance, rel=slack)
    assert quality.hausdorff <= moved.moved_most * 1.01 <= 1.5 * quality.hausdorff
    assert summary.psnr_y == pytest.approx(quality.psnr_y, abs=3 * slack + 0.05)


@pytest.mark.parametrize("cell", [2, 5, 8])
def test_tile_borders_leave_no_crack(ball, cell):
    decoded, summary = round_trip(ball.xyz, cell=cell, tile_points=3000)
    assert summary.info.tiles > 5
    assert len(np.unique(decoded.xyz, axis=0)) == len(decoded)
    assert summary.info.visual.moved_rms < 1.25 * round_trip(ball.xyz, cell=cell)[1].info.visual.moved_rms
    assert distances(ball.xyz, decoded.xyz).max() <= 1 + cell / 2


def test_a_box_and_a_level_are_parts_of_the_whole(ball):
    stream = pcacodec.encode(ball, visual=True, rate=2, tile_points=3000)
    whole, box = pcacodec.decode(stream), (10, 0, 30, 41, 55, 80)
    inside = ((whole.xyz >= box[:3]) & (whole.xyz <= box[3:])).all(axis=1)
    assert exact_rows(pcacodec.decode(stream, box=box), True) == exact_rows(PointCloud(whole.points[inside]), True)
    for level in 1, 2:
        preview = pcacodec.decode(stream, level=level)
        gaps, rows = cKDTree(whole.xyz).query(preview.xyz)
        assert not gaps.any()
        assert len(preview) < len(whole) / 2**level
        assert np.abs(preview.rgb.astype(int) - whole.rgb[rows]).mean() < 8 * level


def test_threads_and_other_processes_give_the_same_bytes(ball, tmp_path):
    options = {"visual": True, "rate": 3, "tile_points": 6000}
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pcacodec.encode_file(ball, tmp_path / "far.bin", executor=pool, **options)
    streams = {pcacodec.encode(ball, threads=threads, **options) for threads in (1, 8)}
    assert streams == {(tmp_path / "far.bin").read_bytes()}


def test_the_faces_of_a_box_are_kept():
    xyz = np.indices((50, 50, 50)).reshape(3, -1).T.astype(np.uint8)
    xyz = xyz[((xyz == 0) | (xyz == 49)).any(axis=1)]
    for cell in 3, 8:
        decoded, _ = round_trip(xyz, cell=cell)
        assert decoded.xyz.dtype == np.uint8
        assert decoded.xyz.max() <= 49
        assert len(decoded) > 0.75 * len(xyz)


@pytest.mark.parametrize("rate", [1, 2, 2.5, 5.5, 6.5, 7])
def test_a_floor_has_no_holes_in_wide_cells_or_between_whole_ones(rate):
    decoded, _ = round_trip(np.indices((120, 120, 1)).reshape(3, -1).T.astype(np.float32) + 5, rate=rate)
    inner = decoded.xyz[((decoded.xyz[:, :2] >= 20) & (decoded.xyz[:, :2] < 110)).all(axis=1)]
    assert len(np.unique(inner[:, :2], axis=0)) >= 0.995 * 90**2


@pytest.mark.parametrize("cell", range(2, 9))
@pytest.mark.parametrize("heights", [(3,), (0, 21, 42, 63)], ids=["one", "shelves"])
def test_floors_have_no_holes(cell, heights):
    floor = np.indices((90, 90, 1)).reshape(3, -1).T
    decoded, summary = round_trip(np.vstack([np.add(floor, [0, 0, z]) for z in heights]).astype(np.float32), cell=cell)
    assert summary.info.visual.cell == cell
    inner = decoded.xyz[((decoded.xyz[:, :2] >= 10) & (decoded.xyz[:, :2] < 80)).all(axis=1)]
    for z in heights:
        assert len(np.unique(inner[np.abs(inner[:, 2] - z) < 8, :2], axis=0)) >= 0.995 * 70**2


def test_wires_and_specks_are_thinned_and_not_lost(ball):
    wire = np.arange(100, 300)[:, None] * [1, 0, 0] + [0, 40, 40]
    xyz = np.vstack([ball.xyz, wire, [[500, 3, 900]]]).astype(np.float32)
    decoded, summary = round_trip(xyz, cell=8)
    assert summary.info.visual.cell == 8
    assert distances(xyz, decoded.xyz).max() < 14
    assert distances(decoded.xyz, xyz).max() < 8


def test_a_scan_comes_back_in_its_own_units_and_types():
    cloud, errors = scanned_ball(), []
    for rate in 1, 4, 7:
        decoded, summary = round_trip(cloud, rate=rate)
        assert decoded.points.dtype == cloud.points.dtype
        assert bool(summary.info.visual.cell) == (rate == 1)
        quality = pcacodec.evaluate(cloud, decoded)
        errors.append((quality.rms_distance, quality.normal_error_mean))
    assert (np.diff(errors, axis=0) < 0).all()
    assert np.less(errors[0], (0.03, 15)).all()
    assert np.less(errors[-1], (0.002, 0.3)).all()


def lidar_rings():
    azimuth, ring = np.meshgrid(np.linspace(0, 2 * np.pi, 1500), np.arange(12))
    reach = 1.7 / np.tan(np.radians(25 - 1.8 * ring))
    return np.stack([reach * np.cos(azimuth), reach * np.sin(azimuth), 0.01 * np.sin(9 * azimuth)], -1).reshape(-1, 3)


@pytest.mark.parametrize(
    "xyz", [lidar_rings(), scan_cloud(20_000).xyz * [500, 500, 50], (scanned_ball().xyz * 150).round()], ids=range(3)
)
def test_lidar_and_sparse_voxels_are_thinned_and_never_filled(xyz):
    decoded, summary = round_trip(xyz, rate=1)
    assert summary.info.visual.cell is None
    assert len(decoded) < len(xyz) / 3
    assert np.abs(decoded.xyz - xyz[cKDTree(xyz).query(decoded.xyz)[1]]).max() <= summary.info.position_step


@pytest.mark.parametrize("cloud", [voxel_cloud(30), scanned_ball()], ids=["voxels", "scan"])
def test_properties_are_those_of_a_nearest_source_point(cloud):
    cloud = PointCloud.from_arrays(cloud.xyz, cloud.rgb, row=np.arange(len(cloud), dtype=np.uint32))
    decoded, _ = round_trip(cloud, rate=1)
    taken = np.linalg.norm(decoded.xyz - cloud.xyz[decoded.points["row"]], axis=1)
    assert taken == pytest.approx(distances(decoded.xyz, cloud.xyz), abs=1e-6)


def test_label_colours_are_never_blended(ball):
    palette = np.uint8([[255, 0, 0], [0, 200, 0], [9, 9, 99]])
    decoded, _ = round_trip(PointCloud.from_arrays(ball.xyz, palette[ball.xyz[:, 0].astype(int) // 30]), rate=1)
    assert set(map(tuple, decoded.rgb)) == set(map(tuple, palette))


@pytest.mark.parametrize("cloud", [voxel_cloud(20), scan_cloud(5000)], ids=["voxels", "scan"])
def test_with_their_order_kept_points_are_rounded_and_never_merged(cloud):
    decoded, summary = round_trip(cloud, rate=1, keep_order=True)
    moves = np.linalg.norm(decoded.xyz - cloud.xyz, axis=1)
    assert (summary.info.positions, summary.info.ordered) == ("rounded", True)
    assert 0 < moves.max() == pytest.approx(summary.info.visual.moved_most, rel=1e-3)
    assert all(np.array_equal(decoded.points[name], cloud.points[name]) for name in cloud.roles.others)


def test_a_few_points_far_apart_stay_apart():
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * 0.37
    decoded, _ = round_trip(corners, rate=1)
    assert len(decoded) == 8
    assert distances(corners, decoded.xyz).max() < 0.04


def test_a_dense_part_keeps_its_detail():
    wide = scan_cloud(6000).xyz
    xyz = np.vstack([wide[:2000] * 0.02 + 1.1, wide])
    assert np.count_nonzero(round_trip(xyz)[0].xyz[:, 2] > 1) > 1500


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**16),
    count=st.sampled_from([0, 1, 2, 50, 3000]),
    dtype=st.sampled_from(["f4", "f8", "i2", "u1", "i8"]),
    scale=st.sampled_from([1e-9, 1, 30, 1e7]),
    oddity=st.sampled_from([None, np.nan, 1e30, "heap", "flat"]),
    rate=st.floats(1, 7),
)
def test_any_cloud_decodes_near_to_itself(seed, count, dtype, scale, oddity, rate):
    cloud = scan_cloud(count, seed)
    xyz = (cloud.xyz + 1.0) * (scale if dtype[0] == "f" else min(scale, 100))
    if oddity == "heap":
        xyz[: count // 2] = 0
    elif oddity == "flat":
        xyz[:, 1] = xyz[:1, 1]
    elif oddity is not None and dtype[0] == "f":
        xyz[: count // 25, 0] = oddity
    cloud = PointCloud.from_arrays(xyz.astype(dtype), cloud.rgb)
    decoded, summary = round_trip(cloud, rate=rate, verify=True)
    assert decoded.points.dtype == cloud.points.dtype
    before, after = (each.xyz.astype(float)[np.isfinite(each.xyz).all(axis=1)] for each in (cloud, decoded))
    assert bool(len(after)) == bool(len(before))
    if len(before):
        farthest = max(distances(before, after).max(), distances(after, before).max())
        assert farthest <= summary.info.visual.moved_most * 1.01
        assert farthest <= 0.25 * scale


@pytest.mark.parametrize("size", [700, 1500, "6k"])
def test_a_visual_stream_hits_its_size(ball, size):
    wanted = 6000 if size == "6k" else size
    assert 0.97 * wanted <= len(pcacodec.encode(ball, visual=True, size=size)) <= wanted


@pytest.mark.parametrize(
    ("cloud", "options", "size"),
    [
        (voxel_cloud(70).xyz, {"visual": True}, 800),
        (scanned_ball(), {"visual": True}, 20_000),
        (voxel_cloud(40), {"cell": 4}, 3000),
        (scan_cloud(5000), {"tile_points": 2000}, 55_000),
    ],
    ids=["no colour", "scan", "cell", "exact"],
)
def test_other_streams_hit_their_size(cloud, options, size):
    assert 0.97 * size <= len(pcacodec.encode(cloud, size=size, **options)) <= size


def test_without_visual_a_size_keeps_the_positions(ball):
    stream = pcacodec.encode(ball, size=9000)
    assert 0.97 * 9000 <= len(stream) <= 9000
    assert exact_rows(pcacodec.decode(stream)) == exact_rows(ball)


@pytest.mark.parametrize("visual", [False, True])
def test_a_size_out_of_reach_names_one_in_reach(ball, visual):
    with pytest.raises(OptionError, match="out of reach") as refusal:
        pcacodec.encode(ball, size=50, visual=visual)
    (least,) = (int(word.replace(",", "")) for word in str(refusal.value).split() if word[0].isdigit())
    assert len(pcacodec.encode(ball, size=least, visual=visual)) <= least


def test_a_size_that_cannot_be_filled_is_told(ball):
    _, summary = round_trip(ball.xyz, visual=False, size="1M")
    assert "takes only" in summary.notes[0]


def test_a_visual_psnr_is_that_of_eval(ball):
    decoded, _ = round_trip(ball, psnr=30)
    assert 29.99 <= pcacodec.evaluate(ball, decoded).psnr_y <= 30.25


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"visual": True, "lossless": True}, "exclude"),
        ({"cell": 2, "precision": 0.1}, "exclude"),
        ({"visual": True, "attributes_only": True}, "exclude"),
        ({"size": 1000, "rate": 3}, "exclude"),
        ({"cell": 9}, "from 1 to 8"),
        ({"cell": 0}, "from 1 to 8"),
        ({"cell": 2.5}, "whole"),
        ({"size": "12 bytes"}, "number"),
        ({"size": -5}, "above 0"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, words):
    with pytest.raises(OptionError, match=words):
        pcacodec.encode(voxel_cloud(3), **options)


@pytest.mark.parametrize("whole", [5, 6])
def test_the_shape_improves_between_whole_rates_too(whole):
    """A sphere's error is ragged in the width of its cells, so the rates between count as their mean."""
    xyz = voxel_cloud(40).xyz
    coarse, *between, fine = (
        pcacodec.evaluate(xyz, round_trip(xyz, rate=whole + fifths / 5)[0]).rms_distance for fifths in range(6)
    )
    assert fine < np.mean(between) < coarse


def test_a_large_tiles_colour_has_lanes_and_no_seam(monkeypatch):
    monkeypatch.setattr("pcacodec.colour.multiscale.models.LEAST_POINTS", 50_000)
    cloud = voxel_cloud(70)
    stream = pcacodec.encode(cloud, cell=1, rate=6, threads=2)
    assert stream == pcacodec.encode(cloud, cell=1, rate=6, threads=1)
    ((_, tile),) = StreamReader(io.BytesIO(stream)).tiles()
    assert len(tile.all(Kind.COLOUR)) == 2
    decoded = pcacodec.decode(stream)
    errors = np.square(decoded.rgb.astype(float) - cloud.rgb[cKDTree(cloud.xyz).query(decoded.xyz)[1]]).mean(axis=1)
    first, second = np.array_split(decoded.xyz, 2)
    at_the_cut = np.flatnonzero(cKDTree(second).query(first, distance_upper_bound=4)[0] < np.inf)
    assert errors[at_the_cut].mean() < 1.25 * errors.mean()
    for level in 1, 2, 3:
        preview = pcacodec.decode(stream, level=level)
        assert len(preview) == len(np.unique(decoded.xyz.astype(int) >> level, axis=0))
        assert (
            np.abs(preview.rgb.astype(int) - decoded.rgb[cKDTree(decoded.xyz).query(preview.xyz)[1]]).mean() < 8 * level
        )


@pytest.mark.parametrize("rate", [1, 1.5, 2, 2.5, 3])
def test_filling_keeps_about_the_number_of_points(rate):
    xyz = voxel_cloud(60).xyz
    assert 0.9 * len(xyz) < len(round_trip(xyz, rate=rate)[0]) < 1.5 * len(xyz)
