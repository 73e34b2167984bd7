"""The order of the points is kept where it has meaning, where it costs nothing, and with `lossless`."""

from itertools import permutations

import numpy as np
import pytest
from conftest import FAULTS, INPUTS, exact_rows, scan_cloud, voxel_cloud
from hypothesis import given, settings
from hypothesis import strategies as st

import pcacodec
from pcacodec import PointCloud, formats
from pcacodec.core.morton import to_keys
from pcacodec.pipeline import ordering, spool


def keeps_order(cloud, **options):
    """Whether the points come back in their order. The stream must say the same."""
    data = pcacodec.encode(cloud, **options)
    back, names = pcacodec.decode(data), list(cloud.roles.position + cloud.roles.others)
    same = all(back.points[name].tobytes() == cloud.points[name].tobytes() for name in names)
    assert pcacodec.info(data).ordered == same and exact_rows(back) == exact_rows(cloud)
    return same


def sorted_by(cloud, *keys):
    return PointCloud(cloud.points[np.lexsort(keys[::-1])])


def test_lossless_keeps_all():
    cloud = pcacodec.read(INPUTS / "comment_utf8.ply")
    back = pcacodec.decode(pcacodec.encode(cloud, lossless=True))
    assert back.points.tobytes() == cloud.points.tobytes() and back.source == cloud.source
    assert not keeps_order(cloud, lossless=True, any_order=True) and not keeps_order(cloud)


def test_a_survey_keeps_the_order_of_acquisition():
    cloud = pcacodec.read(FAULTS / "colour_8_bit_in_16.las")
    cloud.points[:] = np.random.default_rng(0).permutation(cloud.points)
    assert keeps_order(cloud) and not keeps_order(cloud, any_order=True)


def test_metadata_that_refers_to_rows_keeps_them():
    assert keeps_order(pcacodec.read(INPUTS / "pcl_camera_ascii.ply"), any_order=True)


@pytest.mark.parametrize("axes", list(permutations(range(3))))
@pytest.mark.parametrize("signs", [(1, 1, 1), (1, -1, 1)])
def test_a_sort_by_the_axes_costs_nothing(axes, signs):
    cloud = voxel_cloud()
    ranked = sorted_by(cloud, *(cloud.xyz[:, axes] * signs).T)
    assert keeps_order(ranked, tile_points=500)
    assert len(pcacodec.encode(ranked, lossless=True)) <= len(pcacodec.encode(cloud, lossless=True, any_order=True)) + 6
    assert not pcacodec.info(pcacodec.encode(ranked, any_order=True)).ordered


def test_a_morton_sort_and_a_sort_by_time_are_kept():
    cloud, scan = voxel_cloud(), scan_cloud()
    assert keeps_order(sorted_by(cloud, to_keys(cloud.xyz[:, ::-1])), tile_points=500)
    assert keeps_order(PointCloud.from_arrays(scan.xyz, scan.rgb, time=np.arange(len(scan)) / 7), tile_points=500)


def test_nearly_a_sort_is_none():
    cloud = voxel_cloud()
    cloud = sorted_by(cloud, *cloud.xyz.T)
    cloud.points[[1000, 1001]] = cloud.points[[1001, 1000]]
    assert not keeps_order(cloud)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(["i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]), st.integers(0, 2**32), st.booleans())
def test_any_sorted_cloud_comes_back_in_order(kind, seed, descending):
    """Duplicates, signed zeros and the ends of each type included."""
    rng, limits = np.random.default_rng(seed), (np.finfo if kind[0] == "f" else np.iinfo)(kind)
    values = np.array([limits.min, limits.max, 0, 1, 2, 100, *[-0.0, 0.5, np.inf] * (kind[0] == "f")], kind)
    xyz = rng.choice(rng.choice(values, rng.integers(1, 6)), (rng.integers(1, 200), 3))
    xyz = xyz[np.lexsort(xyz.T)][:: -1 if descending else 1]
    cloud = PointCloud.from_arrays(xyz, label=rng.integers(0, 9, len(xyz)))
    back = pcacodec.decode(pcacodec.encode(cloud, lossless=True, tile_points=64))
    assert back.points.tobytes() == cloud.points.tobytes()


@pytest.mark.parametrize("morton", [False, True])
def test_a_large_sort_is_restored_in_pieces(morton, monkeypatch, tmp_path):
    cloud = voxel_cloud(20)
    cloud = sorted_by(cloud, to_keys(cloud.xyz)) if morton else sorted_by(cloud, *-cloud.xyz.T)
    pcacodec.write(tmp_path / "in.ply", cloud)
    monkeypatch.setattr(ordering, "ROWS_PER_BIN", 700)
    data = pcacodec.encode(cloud, lossless=True, tile_points=1000)
    read_chunks = formats.read_chunks
    monkeypatch.setattr(formats, "read_chunks", lambda origin: read_chunks(origin, 1500))
    monkeypatch.setattr(spool, "IN_MEMORY", 1000)
    pcacodec.encode_file(tmp_path / "in.ply", tmp_path / "out.pcac", lossless=True, tile_points=1000)
    pcacodec.decode_file(tmp_path / "out.pcac", tmp_path / "back.ply")
    assert (tmp_path / "out.pcac").read_bytes() == data and pcacodec.info(data).bytes.other == 0
    assert (tmp_path / "back.ply").read_bytes() == (tmp_path / "in.ply").read_bytes()


def test_a_sort_whose_first_key_hardly_moves_takes_row_numbers(monkeypatch):
    monkeypatch.setattr(ordering, "ROWS_PER_BIN", 100)
    cloud = voxel_cloud()
    cloud.points["x"] = cloud.points["x"] > 12
    cloud = sorted_by(cloud, *cloud.xyz.T)
    assert not pcacodec.info(pcacodec.encode(cloud)).ordered and keeps_order(cloud, lossless=True)
