import math
import tracemalloc

import numpy as np
import pytest
from conftest import scan_cloud, voxel_cloud
from scipy.spatial.distance import cdist

from pcacodec import OptionError, PointCloud, evaluate, write

# The peak, and what pc_error 0.14.2 prints with it and -d 1: D1 and D2 in dB, and the Hausdorff distance squared.
PC_ERROR = {
    "coarser": (31, 32.7757284, 37.9356584, 3),
    "shifted": (31, 35.8478338, 40.6404126, 0.75),
    "thinned": (31, 34.7843215, 44.1817481, 6),
    "duplicates": (15, 26.4639694, 32.7864225, 3),
    "scaled voxels": (0.239999995, 30.5527221, 35.7126499, 0.000300000024),
    "jittered": (1.9994539, 41.9002478, 46.661376, 0.00648129233),
    "far away": (31, 0.105658988, 1.01368728, 4109),
}


def with_normals(xyz, normals, rgb=None, names=("nx", "ny", "nz")):
    return PointCloud.from_arrays(np.float32(xyz), rgb, **dict(zip(names, np.float32(normals).T, strict=True)))


def pair(kind):
    """A reference with noisy unit normals, and a decoded cloud without."""
    rng = np.random.default_rng(2)
    xyz = (scan_cloud() if kind == "jittered" else voxel_cloud()).xyz
    normals = xyz - xyz.mean(axis=0) + rng.normal(0, 3, xyz.shape)
    old, new = {
        "coarser": (xyz, xyz // 2 * 2),
        "shifted": (xyz, xyz + 0.5),
        "thinned": (xyz, xyz[::3]),
        "duplicates": (xyz // 2, xyz // 4 * 2),
        "scaled voxels": (xyz * 0.01, xyz // 2 * 0.02),
        "jittered": (xyz, xyz + rng.normal(0, 0.02, xyz.shape)),
        "far away": (xyz, xyz + np.array([40, 3, -50])),
    }[kind]
    unit_normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    return with_normals(old, unit_normals), PointCloud.from_arrays(np.float32(rng.permutation(new)))


def tilted_sheet(lift=0.0):
    """A grid on the plane z = x, moved by (0, 0.3, 0) within the plane and by `lift` along its normal."""
    x, y = np.indices((30, 30)).reshape(2, -1)
    return np.stack([x, y + 0.3 * bool(lift), x], axis=1) + lift * np.array([1, 0, -1]) / math.sqrt(2)


@pytest.fixture(params=["one slab", "many slabs"])
def slabs(request, monkeypatch):
    if request.param == "many slabs":
        monkeypatch.setattr("pcacodec.evaluation.slabs.SLAB_POINTS", 150)
        monkeypatch.setattr("pcacodec.evaluation.distances.SLAB_POINTS", 150)
        monkeypatch.setattr("pcacodec.pipeline.spool.IN_MEMORY", 100)


@pytest.mark.parametrize("kind", PC_ERROR)
def test_distances_are_those_of_pc_error(kind, slabs):
    quality, (peak, d1, d2, squared_hausdorff) = evaluate(*pair(kind)), PC_ERROR[kind]
    assert (quality.psnr_d1, quality.psnr_d2) == pytest.approx((d1, d2), abs=1e-4)
    assert (quality.peak, quality.hausdorff**2) == pytest.approx((peak, squared_hausdorff), rel=1e-5)
    assert quality.rms_distance == pytest.approx(peak * math.sqrt(3) / 10 ** (d1 / 20), rel=1e-5)


@pytest.mark.parametrize("own", [None, (0, 0, 0), (np.nan,) * 3, (-5, 0, 5)])
def test_normals_are_estimated_where_there_are_none_and_have_unit_length(own, slabs):
    xyz = tilted_sheet()
    reference = xyz if own is None else with_normals(xyz, np.tile(own, (len(xyz), 1)))
    quality = evaluate(reference, tilted_sheet(lift=0.1), peak=10)
    assert quality.psnr_d1 == pytest.approx(10 * math.log10(300 / (0.1**2 + 0.3**2)))
    assert quality.psnr_d2 == pytest.approx(10 * math.log10(300 / 0.1**2))


def test_estimated_normals_of_a_ball_are_as_good_as_its_own(slabs):
    directions = np.random.default_rng(0).normal(size=(3000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    decoded = 1.05 * directions[::10]  # each takes the mean of about ten normals, which must not cancel out
    expected = evaluate(with_normals(directions, directions), decoded).psnr_d2
    assert evaluate(directions, decoded).psnr_d2 == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(("unit", "origin"), [(1e-7, 48.1), (1, 5e6), (1e-200, 0), (3e250, 0)])
def test_distances_are_in_the_clouds_unit(unit, origin):
    old, new = (cloud.xyz.astype("f8") for cloud in pair("jittered"))
    plain, scaled = evaluate(old, new), evaluate(old * unit + origin, new * unit + origin)
    assert (scaled.psnr_d1, scaled.hausdorff / unit) == pytest.approx((plain.psnr_d1, plain.hausdorff), rel=1e-5)
    assert scaled.psnr_d2 == pytest.approx(plain.psnr_d2, abs=0.2)


def test_points_that_did_not_move_and_clouds_of_almost_none():
    cloud = scan_cloud()
    same = evaluate(cloud, cloud.points[::-1])
    assert (same.psnr_d1, same.psnr_d2, same.hausdorff, same.normal_error_mean) == (math.inf, math.inf, 0, None)
    assert evaluate(cloud, cloud.points[:0]).hausdorff is None
    lone = evaluate(np.full((1, 3), 0.5), np.array([[0.5, 3.5, 4.5]]))
    assert (lone.psnr_d1, lone.hausdorff) == (None, 5)
    with pytest.raises(OptionError, match="peak"):
        evaluate(cloud, cloud, peak=0)


def test_a_point_without_a_colour_still_has_a_position():
    xyz, rgb = np.array([[0.0, 0, 0], [1, 0, 0], [8, 0, 0], [np.nan, 0, 0]]), np.full((4, 3), 0.5)
    rgb[2] = np.nan
    quality = evaluate(PointCloud.from_arrays(xyz, rgb), PointCloud.from_arrays(xyz[:2], rgb[:2]))
    assert (quality.hausdorff, quality.psnr_y) == (7, math.inf)


@pytest.mark.parametrize("lift", [0, 0.1])
def test_the_angle_between_normals(lift, slabs):
    xyz = tilted_sheet()
    angles = np.radians(np.where(np.arange(len(xyz)) % 2, 1, 7))
    turned = 3 * np.stack([np.sin(angles), 0 * angles, np.cos(angles)], axis=1)
    reference = with_normals(xyz, np.tile((0, 0, 1), (len(xyz), 1)))
    decoded = with_normals(tilted_sheet(lift)[::-1], turned[::-1], names=("normal_x", "normal_y", "normal_z"))
    quality = evaluate(reference, decoded)
    assert (quality.normal_error_mean, quality.normal_error_rms) == pytest.approx((4, 5))
    assert evaluate(reference, reference).normal_error_rms == 0


@pytest.mark.parametrize("seed", range(12))
def test_distances_agree_with_brute_force(seed, slabs):
    rng = np.random.default_rng(seed)
    kind, side = rng.choice(["u1", "i2", "f4", "f8"]), rng.choice([2, 9, 100])
    old, new = (rng.uniform(0, side, (rng.integers(1, 500), 3)).astype(kind) for _ in range(2))
    table = cdist(np.unique(old, axis=0), np.unique(new, axis=0))
    forward, backward, quality = table.min(axis=1), table.min(axis=0), evaluate(old, new)
    assert quality.hausdorff == pytest.approx(max(forward.max(), backward.max()))
    assert quality.rms_distance**2 == pytest.approx(max(np.mean(forward**2), np.mean(backward**2)))
    assert quality.psnr_d2 >= quality.psnr_d1


def test_memory_does_not_follow_the_cloud_when_points_move(tmp_path, monkeypatch):
    for name in ("inputs.CHUNK_POINTS", "slabs.SLAB_POINTS", "distances.SLAB_POINTS", "pair.SAMPLE_POINTS"):
        monkeypatch.setattr(f"pcacodec.evaluation.{name}", 2**12)
    monkeypatch.setattr("pcacodec.pipeline.spool.IN_MEMORY", 2**12)
    peaks = []
    for count in (20_000, 100_000):
        xyz = scan_cloud(count).xyz
        write(tmp_path / "a.ply", PointCloud.from_arrays(xyz))
        write(tmp_path / "b.ply", PointCloud.from_arrays(xyz + np.float32(1e-4)))
        tracemalloc.start()
        assert evaluate(tmp_path / "a.ply", tmp_path / "b.ply").hausdorff == pytest.approx(1.73e-4, rel=0.01)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
