"""Units, far points and rounding."""

import numpy as np
import pytest
from conftest import FAULTS, exact_rows, in_order, scan_cloud, voxel_cloud

import pcacodec
from pcacodec import OptionError, PointCloud

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SCAN = scan_cloud(8000)
METRES = SCAN.xyz.astype("f8") * 40


def colour_bytes(xyz, rgb=SCAN.rgb, **options):
    cloud = PointCloud.from_arrays(xyz, rgb)
    data = pcacodec.encode(cloud, **options)
    assert exact_rows(pcacodec.decode(data)) == exact_rows(cloud)
    return pcacodec.info(data).bytes.colour


def in_degrees(xyz, longitude, latitude):
    return xyz / [111_320 * np.cos(np.radians(latitude)), 111_320, 1] + [longitude, latitude, 300]


@pytest.mark.parametrize(
    "xyz",
    [
        in_degrees(METRES, -112, 33),
        in_degrees(METRES, 18, 69).round(8),
        in_degrees(METRES, 151, -34)[:, [1, 0, 2]],
        in_degrees(METRES, 8, 47) * [np.pi / 180, np.pi / 180, 1],
        METRES * [1, 1, 1000],
        METRES * [1e4, 1, 1],
    ],
    ids=["degrees", "far north", "latitude first", "radians", "millimetres high", "along x"],
)
def test_mixed_units_cost_what_metres_do(xyz):
    assert colour_bytes(xyz) < 1.1 * colour_bytes(METRES)


def test_the_degrees_sample_costs_what_metres_do():
    degrees, metres = pcacodec.read(FAULTS / "degrees.ply"), pcacodec.read(FAULTS / "grey.ply")
    assert colour_bytes(degrees.xyz, degrees.rgb) < 1.1 * colour_bytes(metres.xyz, degrees.rgb)


def test_a_real_needle_is_not_taken_for_mixed_units():
    along, around = np.random.default_rng(0).uniform(0, [[1500], [2 * np.pi]], (2, 8000))
    pole = np.stack([np.cos(around), np.sin(around), along], axis=1) / 10
    rgb = (128 + 100 * np.sin(along[:, None] / [3, 4, 5])).astype("u1")
    assert colour_bytes(pole + np.array([20, 30, 0]), rgb) < 1.1 * colour_bytes(pole[:, ::-1], rgb)


@pytest.mark.parametrize("share", [0.001, 0.08, 0.5, 0.9])
@pytest.mark.parametrize("place", ["zero", "noise at zero", "anywhere", "two heaps"])
def test_far_points_cost_the_rest_little(share, place):
    rng, count = np.random.default_rng(0), int(len(SCAN) * share / (1 - share))
    near = (METRES + np.array([5e5, 4e6, 100])).round(3)
    far = {
        "zero": np.zeros((count, 3)),
        "noise at zero": rng.normal(0, 0.01, (count, 3)).round(3),
        "anywhere": rng.uniform(-1e9, 1e9, (count, 3)).round(),
        "two heaps": rng.choice([-9999.0, 1e12], (count, 1)).repeat(3, axis=1),
    }[place]
    rows = rng.permutation(len(near) + count)
    xyz, rgb = np.r_[near, far][rows], np.r_[SCAN.rgb, np.zeros((count, 3), "u1")][rows]
    black = colour_bytes(far, rgb[:count] * 0, tile_points=len(near)) if count > 64 else 0
    assert colour_bytes(xyz, rgb) < 1.1 * colour_bytes(near) + black + 30


@pytest.mark.parametrize("apart", [(1e9, 1e9, 1e9), (1e9, 0, 0), (0, 4e6, 0), (1e4, 0, 0), (0, 0, 3e3)])
def test_two_distant_sites_cost_what_each_does(apart):
    both = colour_bytes(np.r_[METRES, METRES + apart], np.r_[SCAN.rgb, SCAN.rgb])
    assert both < 1.1 * 2 * colour_bytes(METRES)


def test_no_returns_at_zero_leave_sparsepcac_its_picture():
    pytest.importorskip("torch")
    cloud = pcacodec.read(FAULTS / "no_returns_at_zero.ply")
    returns = cloud.xyz.any(axis=1)
    back, _ = in_order(cloud, model="sparsepcac")
    assert np.abs(back.rgb[returns].astype(int) - cloud.rgb[returns]).mean() < 6


@pytest.mark.parametrize("precision", [0.01, 0.003, 1 / 64, 1 / 30])
def test_precision(precision):
    cloud = scan_cloud()
    (_, exact), (back, summary) = in_order(cloud), in_order(cloud, precision=precision)
    assert summary.position_error == np.abs(back.xyz.astype("f8") - cloud.xyz).max()
    assert 0.45 * precision < summary.position_error < 0.5001 * precision
    assert np.array_equal(back.points["intensity"], cloud.points["intensity"])
    assert (summary.info.positions, summary.info.position_step) == ("rounded", precision)
    assert (exact.info.positions, exact.info.position_step, exact.position_error) == ("exact", None, None)
    sizes = [pcacodec.info(pcacodec.encode(cloud, precision=each)).bytes.geometry for each in (precision, None)]
    assert sizes[0] < sizes[1] / 4
    assert "`precision`" in exact.notes[0] and not summary.notes


@pytest.mark.parametrize("kind", ["f4", "i4"])
def test_bits(kind):
    cloud = PointCloud.from_arrays((scan_cloud().xyz * 10_000).astype(kind))
    back, _ = in_order(cloud, bits=4)
    assert len(np.unique(back.xyz[:, 0])) == 16
    assert np.abs(back.xyz - cloud.xyz).max() <= np.ptp(cloud.xyz, axis=0).max() / 30 + 1


def test_precision_and_box_are_in_the_world_units_of_las(tmp_path):
    pcacodec.write(tmp_path / "in.las", PointCloud.from_arrays((scan_cloud().xyz.astype("f8") * 50 + 1000).round(2)))
    cloud = pcacodec.read(tmp_path / "in.las")
    back, summary = in_order(cloud, precision=0.5)
    assert np.abs(back.xyz - cloud.xyz).max() == pytest.approx(0.25)
    assert summary.info.position_step == pytest.approx(0.5)
    corner = cloud.xyz[7].round(2).tolist()
    assert exact_rows(pcacodec.decode(pcacodec.encode(cloud), box=corner * 2)) == [cloud.points[7].tobytes()]


@pytest.mark.parametrize(
    ("spacing", "rounding"),
    [(1, {"bits": 6}), (1, {"bits": 10}), (0.181731, {"bits": 8}), (0.01, {"bits": 7}), (1, {"precision": 0.3})],
)
def test_a_grid_that_is_already_as_coarse_is_kept(spacing, rounding):
    cloud = voxel_cloud(20)
    cloud = PointCloud.from_arrays((cloud.xyz.astype("f8") * spacing).astype("f4"), cloud.rgb)
    (back, summary), (_, exact) = in_order(cloud, **rounding), in_order(cloud)
    assert np.array_equal(back.xyz, cloud.xyz)
    assert (summary.position_error, summary.info) == (0, exact.info)


@pytest.mark.parametrize(
    ("xyz", "rounding", "axis"),
    [
        (pcacodec.read(FAULTS / "degrees.ply").xyz, {"precision": 0.001}, "x"),
        (in_degrees(METRES * [20, 20, 1], 8, 47), {"precision": 0.001}, "x"),
        (METRES, {"precision": 100}, "x"),
        (METRES * [1, 1, 1e-3], {"bits": 6}, "z"),
        (pcacodec.read(FAULTS / "no_returns_at_zero.ply").xyz, {"bits": 12}, "x"),
    ],
)
def test_a_rounding_that_flattens_an_axis_is_refused(xyz, rounding, axis):
    with pytest.raises(OptionError, match=f"would flatten {axis}"):
        pcacodec.encode(xyz, **rounding)


def test_a_cloud_that_is_flat_already_can_be_rounded():
    assert in_order(METRES * [1, 1, 0], precision=0.1)[1].position_error < 0.051


def test_a_pole_without_colour_can_be_rounded():
    pole = np.random.default_rng(0).uniform([20, 30, 0], [20.3, 30.3, 15], (2000, 3))
    assert in_order(pole, precision=0.01)[1].position_error < 0.0051


def test_bits_round_degrees_and_metres_alike():
    back, _ = in_order(in_degrees(METRES, 8, 47), bits=8)
    assert [len(np.unique(axis)) for axis in back.xyz.T] == pytest.approx([256, 256, 50], rel=0.15)


def test_a_rounded_stream_is_not_called_lossless():
    info = pcacodec.info(pcacodec.encode(scan_cloud(), lossless=True, bits=8))
    assert (info.lossless, info.colour, info.positions) == (False, "exact", "rounded")
    assert info.position_step == pytest.approx(2 / 255, rel=0.01)
