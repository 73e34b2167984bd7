"""Every build of the vector kernels that this CPU runs gives the same results."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from pcacodec import PcacodecError
from pcacodec.core import cpu

TESTS = Path(__file__).parent
BUILDS = {"plain", "ssse3", "avx2", "avx512", "neon"}
LIST_LOADED_BUILDS = """
import sys, pathlib, pcacodec.colour.multiscale, pcacodec.geometry.occupancy, pcacodec.training.recording
from pcacodec.core import cpu
modules = [module for name, module in sys.modules.items() if name.startswith("pcacodec.")]
print(cpu.BUILD, *{pathlib.Path(module.__file__).parent.name for module in modules})
"""
HASH_STREAMS = """
import sys; sys.path.append(".")  # for conftest: CI does not let Python look in the working folder
import hashlib, pcacodec, conftest
for cloud in conftest.voxel_cloud(20), conftest.scan_cloud():
    for options in {"preset": "fast"}, {"preset": "default"}, {"preset": "best"}, {"lossless": True}, {"visual": True}:
        print(hashlib.sha256(pcacodec.encode(cloud, **options)).hexdigest())
"""


def python(build, *arguments):
    environment = os.environ | {"PCACODEC_SIMD": build}
    return subprocess.run([sys.executable, *arguments], env=environment, cwd=TESTS, capture_output=True, text=True)


@pytest.fixture(scope="module")
def plain_streams():
    hashes = python("plain", "-c", HASH_STREAMS).stdout.split()
    assert len(set(hashes)) == 10
    return hashes


@pytest.mark.parametrize("build", cpu.SUPPORTED)
def test_a_forced_build_is_the_only_one_that_loads(build):
    named, *folders = python(build, "-c", LIST_LOADED_BUILDS).stdout.split()
    assert named == build
    assert BUILDS & set(folders) == {build}


@pytest.mark.parametrize("build", [build for build in cpu.SUPPORTED if build != "plain"])
def test_a_build_encodes_the_same_bytes_as_plain_c(build, plain_streams):
    assert python(build, "-c", HASH_STREAMS).stdout.split() == plain_streams


@pytest.mark.parametrize("build", [build for build in cpu.SUPPORTED if build != cpu.BUILD])
def test_the_other_builds_decode_the_corpus_too(build):
    result = python(build, "-m", "pytest", "-q", "test_corpus.py", "-k", "decodes_to_the_same_points")
    assert result.returncode == 0, result.stdout


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="needs Linux's list of the CPU's features")
def test_the_widest_build_that_the_cpu_has_is_the_default():
    features = Path("/proc/cpuinfo").read_text().split()
    flags = {"avx512": "avx512bw", "avx2": "avx2", "ssse3": "ssse3", "neon": "asimd"}
    widest = next((build for build, flag in flags.items() if flag in features), "plain")
    assert python("", "-c", LIST_LOADED_BUILDS).stdout.split()[0] == widest


@pytest.mark.parametrize("build", ["mmx", min(BUILDS - set(cpu.SUPPORTED))])
def test_a_build_that_cannot_run_is_refused_in_one_line(build, tmp_path):
    stream = TESTS / "corpus" / "format_1" / "one-point.pcac"
    result = python(build, "-m", "pcacodec", "decode", stream, tmp_path / "out.ply")
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert f"PCACODEC_SIMD is '{build}'" in line
    assert not any(tmp_path.iterdir())


def test_a_missing_build_is_an_error(tmp_path):
    with pytest.raises(PcacodecError, match=f"the {cpu.BUILD} build of the kernels is missing"):
        cpu.build_folder(str(tmp_path / "__init__.py"))
