"""A build that miscalculates writes no stream."""

import ctypes
import ctypes.util
import platform
import shutil

import pytest
import safetensors.numpy
from conftest import voxel_cloud

import pcacodec
from pcacodec import PcacodecError
from pcacodec.core import weights
from pcacodec.pipeline import self_check

ROUND_TO_NEAREST = 0
ROUND_UPWARDS = {"x86_64": 0x800, "aarch64": 0x400000, "arm64": 0x400000}  # FE_UPWARD in fenv.h


@pytest.fixture(autouse=True)
def _not_yet_checked():
    self_check.check_build.cache_clear()


@pytest.mark.skipif(platform.machine() not in ROUND_UPWARDS, reason="this machine's FE_UPWARD is not known")
def test_floats_that_are_off_in_their_last_bit_are_noticed():
    maths = ctypes.CDLL(ctypes.util.find_library("m"))
    maths.fesetround(ROUND_UPWARDS[platform.machine()])
    try:
        with pytest.raises(PcacodecError, match=r"miscalculates \(lossy colour, .*columns\)"):
            self_check.check_build()
    finally:
        maths.fesetround(ROUND_TO_NEAREST)


def test_a_wrong_answer_stops_encoding_and_not_decoding(tmp_path, monkeypatch):
    cloud = voxel_cloud(4)
    stream = pcacodec.encode(cloud)
    self_check.check_build.cache_clear()
    monkeypatch.setitem(self_check.KNOWN_CHECKSUMS, "columns", 0)
    with pytest.raises(PcacodecError, match=r"miscalculates \(columns\)"):
        pcacodec.encode_file(cloud, tmp_path / "out.pcac")
    assert not list(tmp_path.iterdir())
    assert len(pcacodec.decode(stream)) == len(cloud)


def test_the_answers_outlive_a_retraining(tmp_path, monkeypatch):
    for name in "geometry-fast", "multiscale-fast", "lossless":
        released = weights.load_weights(name)
        shutil.copy(weights.SHIPPED / f"{name}.safetensors", tmp_path / f"{name}.{released.digest.hex()}.safetensors")
        retrained = {key: tensor // 2 if key.endswith(".0") else tensor for key, tensor in released.tensors.items()}
        safetensors.numpy.save_file(retrained, tmp_path / f"{name}.safetensors")
    before = pcacodec.encode(voxel_cloud(4), preset="fast")
    self_check.check_build.cache_clear()
    monkeypatch.setattr(weights, "SHIPPED", tmp_path)
    assert pcacodec.encode(voxel_cloud(4), preset="fast") != before
