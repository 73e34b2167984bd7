"""What the public functions accept, and what they refuse."""

import io
import os
import shutil

import numpy as np
import pytest
from conftest import INPUTS, exact_rows, scan_cloud, voxel_cloud

import pcacodec
from pcacodec import InputError, OptionError, PointCloud, WeightsError
from pcacodec.core.weights import SHIPPED
from pcacodec.pipeline import spool


def test_a_cloud_can_be_a_file_or_an_array():
    path = INPUTS / "plain_ascii.ply"
    cloud = pcacodec.read(path)
    data = pcacodec.encode(cloud)
    assert [pcacodec.encode(each) for each in (path, str(path), path.read_bytes(), cloud.points)] == [data] * 4
    assert exact_rows(pcacodec.decode(pcacodec.encode(cloud.xyz))) == exact_rows(PointCloud.from_arrays(cloud.xyz))
    assert exact_rows(pcacodec.decode(np.frombuffer(data, np.uint8))) == exact_rows(cloud)


@pytest.mark.parametrize("given", [np.zeros((5, 6)), [[0, 0, 0]], None, 7, io.StringIO("ply")])
def test_anything_else_is_told_what_to_pass(given):
    with pytest.raises(InputError, match="from_arrays"):
        pcacodec.encode(given)
    for read in pcacodec.decode, pcacodec.info:
        with pytest.raises(InputError, match="a stream is bytes"):
            read(given)


@pytest.mark.parametrize("keeps_its_time", [False, True])
def test_an_input_that_changes_between_the_passes_is_refused(keeps_its_time, tmp_path, monkeypatch):
    from pcacodec.pipeline import tiling

    source, plan_regions = tmp_path / "in.ply", tiling.plan_regions
    pcacodec.write(source, voxel_cloud())
    before = source.stat()

    def change_and_plan(*arguments):
        with open(source, "r+b") as file:
            file.seek(-100, os.SEEK_END)
            file.write(bytes(50))
        if keeps_its_time:
            os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
        return plan_regions(*arguments)

    monkeypatch.setattr(spool, "IN_MEMORY", 100)
    monkeypatch.setattr(tiling, "plan_regions", change_and_plan)
    with pytest.raises(InputError, match="changed while it was read"):
        pcacodec.encode_file(source, tmp_path / "out.pcac", verify=True)
    assert os.listdir(tmp_path) == ["in.ply"]


def test_an_input_that_changes_within_one_pass_is_refused(tmp_path):
    class Rewritten(io.FileIO):
        def readinto(self, buffer):
            os.utime(self.name, (0, 0))
            return super().readinto(buffer)

    pcacodec.write(tmp_path / "in.ply", voxel_cloud())
    with Rewritten(tmp_path / "in.ply") as file, pytest.raises(InputError, match="changed while it was read"):
        pcacodec.encode(file)


def test_a_cloud_that_cannot_fit_in_memory_is_refused(monkeypatch):
    cloud = scan_cloud()
    data, size = pcacodec.encode(cloud, tile_points=200), cloud.points.nbytes
    assert len(pcacodec.decode(data, max_memory=3 * size)) == len(cloud)
    assert 0 < len(pcacodec.decode(data, max_memory=size, box=(0, 0, -1, 1, 1, 1))) < len(cloud)
    with pytest.raises(OptionError, match="`max_memory`"):
        pcacodec.decode(data, max_memory=size, box=(-1, -1, -1, 1, 1, 1))
    monkeypatch.setattr("pcacodec.pipeline.decoder.available_memory", lambda: size)
    monkeypatch.delattr("pcacodec.pipeline.decoder.decode_tile")  # nothing may be decoded first
    with pytest.raises(OptionError, match="2,000 points"):
        pcacodec.decode(data)


def test_weights_that_are_not_used_are_an_error(tmp_path):
    shutil.copy(SHIPPED / "multiscale-fast.safetensors", tmp_path)
    for options in {}, {"preset": "fast", "lossless": True}:
        with pytest.raises(WeightsError, match="no weights that this cloud can use"):
            pcacodec.encode(voxel_cloud(), weights=tmp_path, **options)
    summary = pcacodec.encode_file(voxel_cloud(), io.BytesIO(), weights=tmp_path, preset="fast")
    digests = summary.info.weights
    assert summary.notes == (
        f"weights: geometry {digests['geometry']} (shipped), colour {digests['colour']} ({tmp_path})",
    )


def test_the_summary_says_whether_it_verified():
    summaries = [pcacodec.encode_file(voxel_cloud(3), io.BytesIO(), verify=verify) for verify in (False, True)]
    assert [summary.verified for summary in summaries] == [False, True]
