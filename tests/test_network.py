"""The integer network and the payloads that it codes, against the plain numpy versions of their specifications."""

from itertools import pairwise

import numpy as np
import pytest
from conftest import voxel_cloud
from plain_colour import ExactDecoder, LossyDecoder
from plain_network import PlainNetwork
from plain_occupancy import decode_occupancy

from pcacodec import WeightsError
from pcacodec.colour import PRESETS
from pcacodec.colour.multiscale import Lossless, Multiscale
from pcacodec.core.morton import to_keys
from pcacodec.core.network import Network
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.training.replay import run_network, step_network


def random_tensors(rng, sizes, largest):
    shapes = [(rows + 1, width) for rows, width in pairwise(sizes)]
    tensors = {f"net.{k}": rng.integers(-largest, largest, shape, np.int16) for k, shape in enumerate(shapes)}
    return tensors | {"net.learning": np.array([20, 1e4, 3000, 40, 500, 7][: len(sizes) + 1], np.float32)}


@pytest.mark.parametrize("sizes", [(5, 32), (90, 64, 96), (300, 256, 160, 32), (3000, 32, 224, 128, 192)])
@pytest.mark.parametrize("largest", [2000, 32768], ids=["small weights", "sums that wrap"])
def test_the_network_runs_and_learns_as_specified(sizes, largest):
    rng = np.random.default_rng(0)
    tensors = random_tensors(rng, sizes, largest)
    network, plain = Network(tensors, "net", sizes[0], sizes[-1]), PlainNetwork(tensors, "net")
    for _ in range(30):
        rows = rng.permutation(sizes[0])[: rng.integers(200)]
        inputs = dict(zip(rows.tolist(), rng.integers(-32767, 32768, len(rows)).tolist(), strict=True))
        assert np.array_equal(run_network(network, inputs), plain.forward(inputs))
        # Some whole groups of columns have no gradient, which the kernel skips.
        gradient = rng.integers(-largest, largest, sizes[-1]) * rng.integers(2, size=sizes[-1] // 32).repeat(32)
        step_network(network, gradient)
        plain.learn(gradient)
    for k, learnt in enumerate(network.weights):
        assert np.array_equal(learnt, plain.weights[k])
        assert not np.array_equal(learnt, tensors[f"net.{k}"])


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("net.0", np.zeros((11, 48), np.int16)),
        ("net.0", np.zeros((11, 32), np.float32)),
        ("net.1", np.zeros((33, 64), np.int16)),
        ("net.1", np.zeros(33, np.int16)),
        ("net.learning", np.ones(3, np.float32)),
        ("net.learning", np.array([1, 1, np.nan, 1], np.float32)),
        ("net.learning", np.array([1, 1, -1e30, 1], np.float32)),
    ],
)
def test_tensors_that_do_not_fit_are_refused(name, tensor):
    tensors = random_tensors(np.random.default_rng(0), (10, 32, 32), 100)
    with pytest.raises(WeightsError, match="do not fit"):
        Network(tensors | {name: tensor}, "net", 10, 32)


@pytest.fixture(scope="module", params=["surface", "dust", "heaps"])
def tile(request):
    """Rising keys and their colours: dense, so sparse that the tree ends early, or with points that share cells."""
    cloud, rng = voxel_cloud(4), np.random.default_rng(0)
    cells = {
        "surface": cloud.xyz + np.array([5000, 3, 70]),
        "dust": cloud.xyz[:40] * 30 + rng.integers(15, size=(40, 3)),
        "heaps": cloud.xyz[:120] // 2,
    }[request.param]
    keys = to_keys(cells)
    return np.sort(keys), cloud.rgb[np.argsort(keys)]


@pytest.mark.parametrize("preset", PRESETS)
def test_the_specification_decodes_occupancy(tile, preset):
    model, keys = Occupancy(preset), np.unique(tile[0])
    assert decode_occupancy(model.weights.tensors, model.encode(keys)) == keys.tolist()


@pytest.mark.parametrize(("preset", "rate"), [("fast", 12), ("default", 3), ("default", 7.25), ("best", 5.5)])
def test_the_specification_decodes_lossy_colour(tile, preset, rate):
    model, (keys, rgb) = Multiscale(preset), tile
    (payload,), promised = model.encode(keys, rgb.astype(np.float32), rate)
    assert np.array_equal(LossyDecoder(model.weights.tensors, payload).decode(keys.tolist(), rate), promised)


def test_the_specification_decodes_lanes(tile, monkeypatch):
    monkeypatch.setattr("pcacodec.colour.multiscale.models.LEAST_POINTS", 1)
    model, (keys, rgb) = Multiscale("default").in_lanes(spare_thread=True), tile
    (first, second), promised = model.encode(keys, rgb.astype(np.float32), 5)
    assert np.array_equal(LossyDecoder(model.weights.tensors, first, second).decode(keys.tolist(), 5), promised)


@pytest.mark.parametrize("scale", [1, 250])
def test_the_specification_decodes_exact_colour(tile, scale):
    model, keys, values = Lossless(), tile[0], tile[1].astype(np.int32) * scale
    (payload,) = model.encode(keys, values)
    assert np.array_equal(ExactDecoder(model.weights.tensors, payload).decode(keys.tolist()), values)
