"""Files as people save them, through the codec and back to a file."""

import numpy as np
import pytest
from conftest import INPUTS, exact_rows

import pcacodec

TRUTHS = {path.stem: path for path in sorted(INPUTS.glob("*.npy"))}
SAMPLES = [path for path in sorted(INPUTS.iterdir()) if path.suffix.lower() == ".ply" and path.stem in TRUTHS]


def round_trip(path, folder, **options):
    stream, back = folder / "stream.bin", folder / f"back{path.suffix}"
    pcacodec.encode_file(path, stream, **options)
    pcacodec.decode_file(stream, back)
    return pcacodec.read(back), stream.stat().st_size


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_sample_keeps_all_but_colour_precision(path, lossless, tmp_path):
    truth, original = pcacodec.PointCloud(np.load(TRUTHS[path.stem])), pcacodec.read(path)
    back, _ = round_trip(path, tmp_path, lossless=lossless)
    assert (back.points.dtype, back.source) == (truth.points.dtype, original.source)
    assert exact_rows(back, colour=lossless) == exact_rows(truth, colour=lossless)
    if original.ordered:
        np.testing.assert_array_equal(back.xyz, truth.xyz)
    if len(truth) and truth.rgb is not None:
        assert pcacodec.evaluate(truth, back).psnr_y > 33


@pytest.mark.parametrize("name", ["autzen_trim.laz", "lion.copc.laz", "kinect_desk.pcd", "guanyin.ply"])
def test_published_file_comes_back_from_a_smaller_stream(shared, name, tmp_path):
    path = shared / "native" / name
    original, (back, size) = pcacodec.read(path), round_trip(path, tmp_path, preset="fast")
    assert size < path.stat().st_size
    assert exact_rows(back) == exact_rows(original)
    assert back.source == original.source or "copc" in name
    if original.ordered:
        np.testing.assert_array_equal(back.xyz, original.xyz)
