"""A host program that has changed the rules of floating point gets the same results, and keeps its rules."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import pcacodec

STREAM = Path(__file__).parent / "corpus" / "format_1" / "position-subnormal.pcac"


@contextmanager
def flushing_subnormals():
    torch = pytest.importorskip("torch")
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush subnormals")
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def is_flushing():
    return np.finfo(np.float32).smallest_normal / np.float32(2) == 0


def test_a_host_that_flushes_subnormals_gets_the_same_points_and_streams():
    cloud = pcacodec.decode(STREAM)
    stream = pcacodec.encode(cloud)
    with flushing_subnormals():
        assert pcacodec.decode(STREAM).points.tobytes() == cloud.points.tobytes()
        assert pcacodec.encode(cloud) == stream
        assert is_flushing()


def test_so_does_an_executor_whose_threads_flush_them(tmp_path):
    with ThreadPoolExecutor(1) as executor:
        with flushing_subnormals():  # a new thread takes its maker's rules
            assert executor.submit(is_flushing).result()
        pcacodec.decode_file(STREAM, tmp_path / "out.ply", executor=executor)
        assert executor.submit(is_flushing).result()
    assert pcacodec.read(tmp_path / "out.ply").points.tobytes() == pcacodec.decode(STREAM).points.tobytes()
