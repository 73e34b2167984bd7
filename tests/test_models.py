"""The geometry and colour models, through the interfaces that the codec uses."""

import numpy as np
import pytest
from conftest import voxel_cloud
from hypothesis import given, settings
from hypothesis import strategies as st

from pcacodec import StreamError, WeightsError
from pcacodec.colour import PRESETS
from pcacodec.colour.multiscale import Lossless, Multiscale
from pcacodec.core.morton import to_cells, to_keys
from pcacodec.core.weights import load_weights
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.training.weights import save_weights

quick = settings(max_examples=60, deadline=None, derandomize=True)
presets = st.sampled_from(PRESETS)


@st.composite
def tiles(draw):
    """Rising keys, from one heap of duplicates to the deepest grid, and a generator for their colours."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    cells = rng.integers(2 ** draw(st.integers(0, 21)), size=(draw(st.sampled_from([1, 2, 3, 50, 3000])), 3))
    return np.sort(to_keys(cells)), rng


@pytest.fixture(scope="module")
def sphere():
    cloud = voxel_cloud(30)
    keys = to_keys(cloud.xyz)
    return np.sort(keys), cloud.rgb[np.argsort(keys)].astype(np.float32)


@quick
@given(tiles())
def test_keys_give_back_their_cells(tile):
    assert np.array_equal(to_keys(to_cells(tile[0])), tile[0])


@quick
@given(tiles(), presets)
def test_occupancy_comes_back(tile, preset):
    keys, model = np.unique(tile[0]), Occupancy(preset)
    assert np.array_equal(model.decode(model.encode(keys), len(keys)), keys)


@quick
@given(tiles(), presets, st.integers(-2 * 128, 12 * 128))
def test_the_decoder_reproduces_the_encoders_colours(tile, preset, steps):
    (keys, rng), model = tile, Multiscale(preset)
    streams, promised = model.encode(keys, rng.uniform(0, 255, (len(keys), 3)).astype(np.float32), steps / 128)
    assert np.isfinite(promised).all()
    assert np.array_equal(model.decode(keys, streams, steps / 128), promised)


@quick
@given(tiles(), presets)
def test_the_highest_rate_follows_even_noise(tile, preset):
    keys, rng = tile
    rgb = rng.uniform(0, 255, (len(keys), 3)).astype(np.float32)
    assert np.abs(Multiscale(preset).encode(keys, rgb, 12)[1] - rgb).mean() < 0.5


@quick
@given(tiles(), st.sampled_from([0, 1, 255, 65535]), st.booleans())
def test_lossless_colour_comes_back(tile, peak, extremes):
    (keys, rng), model = tile, Lossless()
    shape = (len(keys), 3)
    values = (rng.integers(2, size=shape) * peak if extremes else rng.integers(peak + 1, size=shape)).astype(np.int32)
    assert np.array_equal(model.decode(keys, model.encode(keys, values)), values)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (255, 0, 0), (13, 200, 77)])
def test_a_flat_colour_is_kept_and_costs_next_to_nothing(sphere, preset, colour):
    keys = sphere[0]
    (stream,), decoded = Multiscale(preset).encode(keys, np.full((len(keys), 3), colour, np.float32), 6)
    assert np.abs(decoded - colour).max() < 0.5
    assert len(stream) < 30


def test_slower_presets_are_smaller(sphere):
    sizes = [len(Occupancy(preset).encode(sphere[0])) for preset in PRESETS]
    assert sizes == sorted(sizes, reverse=True)
    assert 8 * sizes[0] < len(sphere[0])


def test_a_stream_for_other_points_is_refused(sphere):
    keys, rgb = sphere
    with pytest.raises(StreamError):
        Occupancy("default").decode(Occupancy("default").encode(keys), len(keys) - 1)
    with pytest.raises(StreamError):
        Multiscale("default").decode(keys[:-500], Multiscale("default").encode(keys, rgb, 6)[0], 6)


@pytest.mark.parametrize("damage", ["another model", "a row missing"])
def test_weights_that_do_not_fit_are_refused(sphere, damage, tmp_path):
    tensors = dict(load_weights("lossless" if damage == "another model" else "multiscale-default").tensors)
    if damage == "a row missing":
        tensors["split.1"] = tensors["split.1"][1:]
    save_weights("multiscale-default", tmp_path, tensors)
    with pytest.raises(WeightsError):
        Multiscale("default", tmp_path).encode(*sphere, 3)
