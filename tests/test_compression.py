"""Pins what the shipped weights achieve on a small cloud, so that a retraining or a search that loses 2% fails.

A change that does better fails too: then write its figures here.
"""

import numpy as np
import pytest

from pcacodec.colour.multiscale import Lossless, Multiscale
from pcacodec.core.morton import to_keys
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.sample import sample_cloud

# The cloud is drawn with floats, so a few of its points may differ by machine. 0.04 dB is under 1% of the bits.
BITS_TOLERANCE, PSNR_TOLERANCE = 0.01, 0.04
LUMA = np.array([0.2126, 0.7152, 0.0722])

GEOMETRY_BITS = {"fast": 0.495, "default": 0.4413, "best": 0.4321}
LOSSLESS_BITS = 6.732
# By preset and rate: bits a point, and the PSNR of luma and of RGB.
COLOUR = {
    ("fast", 4): (0.3430, 33.12, 30.31),
    ("fast", 6): (1.2726, 42.38, 39.89),
    ("default", 4): (0.3331, 33.49, 30.61),
    ("default", 6): (1.1810, 42.67, 40.19),
    ("best", 4): (0.3328, 33.9, 31.0),
    ("best", 6): (1.1719, 43.06, 40.43),
}


@pytest.fixture(scope="module")
def tile():
    """The keys and colours of a quarter of the sample cloud."""
    cloud = sample_cloud()
    part = cloud.xyz[:, 1:].min(1) > 113
    keys = to_keys(cloud.xyz[part])
    return np.sort(keys), cloud.rgb[part][np.argsort(keys)]


def psnr(errors):
    return 10 * np.log10(255**2 / np.mean(np.square(errors)))


@pytest.mark.parametrize("preset", GEOMETRY_BITS)
def test_geometry(tile, preset):
    keys = tile[0]
    assert 8 * len(Occupancy(preset).encode(keys)) / len(keys) == pytest.approx(GEOMETRY_BITS[preset], BITS_TOLERANCE)


def test_lossless_colour(tile):
    keys, rgb = tile
    (payload,) = Lossless().encode(keys, rgb.astype(np.int32))
    assert 8 * len(payload) / len(keys) == pytest.approx(LOSSLESS_BITS, BITS_TOLERANCE)


@pytest.mark.parametrize(("preset", "rate"), COLOUR)
def test_lossy_colour(tile, preset, rate):
    (keys, rgb), (bits, *psnrs) = tile, COLOUR[preset, rate]
    (payload,), decoded = Multiscale(preset).encode(keys, rgb.astype(np.float32), rate)
    assert 8 * len(payload) / len(keys) == pytest.approx(bits, BITS_TOLERANCE)
    assert [psnr((decoded - rgb) @ LUMA), psnr(decoded - rgb)] == pytest.approx(psnrs, abs=PSNR_TOLERANCE)
