import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from program import run

import pcacodec
from pcacodec.colour import load_model
from pcacodec.core.morton import to_cells, to_keys
from pcacodec.errors import MissingExtraError, OptionError, StreamError, WeightsError
from pcacodec.training.weights import save_weights

torch = pytest.importorskip("torch")

FORMAT_1 = Path(__file__).parent / "corpus" / "format_1"
BASELINE_CPU = {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE", "ONEDNN_MAX_CPU_ISA": "SSE41"}


@pytest.fixture(scope="module")
def model():
    return load_model("sparsepcac", "default", device="cpu")


def hillside(size=64):
    """A sloping surface with a smooth pattern, an edge and some grain."""
    x, y = np.indices((size, size)).reshape(2, -1)
    keys = np.sort(to_keys(np.stack([x, y, (x * y) // (2 * size) + x // 3], 1)))
    cells = to_cells(keys)
    grain = np.random.default_rng(0).normal(0, 4, (len(keys), 1))
    rgb = 110 + 60 * np.sin(cells / [5, 9, 4]) + 50 * (cells[:, :1] > 1.3 * cells[:, 1:2]) + grain
    return keys, rgb.astype(np.float32)


def psnr(a, b):
    return 10 * np.log10(255**2 / np.mean(np.square(a - b)))


def test_size_and_quality_rise_with_the_rate(model):
    keys, rgb = hillside()
    sizes, qualities = [], []
    for rate in range(1, 8):
        streams, promised = model.encode(keys, rgb, rate)
        decoded = model.decode(keys, streams, rate)
        assert np.array_equal(decoded, promised)
        sizes.append(sum(map(len, streams)))
        qualities.append(psnr(decoded, rgb))
    assert (np.diff(sizes) > 0).all() and (np.diff(qualities) > 0).all()
    assert qualities[0] > 24 and qualities[-1] > 35
    assert sizes[-1] * 8 / len(keys) < 2.2


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32), st.integers(1, 300), st.integers(0, 21), st.integers(1, 7), st.booleans())
def test_any_cloud_decodes_as_promised(model, seed, count, bits, rate, far_corner):
    rng = np.random.default_rng(seed)
    cells = rng.integers(2**bits, size=(count, 3))
    keys = np.sort(to_keys(2**21 - 1 - cells if far_corner else cells))
    streams, promised = model.encode(keys, 255 * rng.integers(2, size=(count, 3)).astype(np.float32), rate)
    assert len(streams) == 2 and promised.shape == (count, 3)
    assert np.array_equal(model.decode(keys, streams, rate), promised)


def test_isolated_points_keep_their_colours(model):
    rng = np.random.default_rng(0)
    keys = np.sort(to_keys(np.vstack([rng.integers(2**21, size=(500, 3)), [[0, 0, 0], [0, 0, 1]]])))
    rgb = rng.uniform(0, 255, (len(keys), 3)).astype(np.float32)
    assert psnr(model.encode(keys, rgb, 7)[1], rgb) > 33


def test_a_solid_cube_of_black_and_white(model):
    keys = np.arange(16**3)
    rgb = 255 * (to_cells(keys) % 8 < 4).astype(np.float32)[:, [0, 0, 0]]
    streams, _ = model.encode(keys, rgb, 7)
    assert np.array_equal(model.decode(keys, streams, 7) > 128, rgb > 128)


def test_points_in_one_cell_get_their_mean(model):
    keys, rgb = hillside(16)
    _, once = model.encode(keys, np.rint(rgb), 5)
    _, twice = model.encode(keys.repeat(2), np.rint(rgb).repeat(2, 0) + np.tile([[8], [-8]], (len(keys), 1)), 5)
    assert np.array_equal(twice, once.repeat(2, 0))


def test_a_tile_of_several_parts(model, monkeypatch):
    keys, rgb = hillside()
    _, whole = model.encode(keys, rgb, 5)
    monkeypatch.setattr("pcacodec.colour.sparsepcac.model.PART_VOXELS", 1000)
    streams, promised = model.encode(keys, rgb, 5)
    assert np.array_equal(model.decode(keys, streams, 5), promised)
    assert 0 < abs(psnr(promised, rgb) - psnr(whole, rgb)) < 0.5


def test_the_order_of_sums_does_not_change_the_latents(model, monkeypatch):
    """Another machine's matrix products add in another order."""
    keys, rgb = hillside()
    streams, promised = model.encode(keys, rgb, 7)
    linear = torch.nn.functional.linear
    monkeypatch.setattr("torch.nn.functional.linear", lambda x, weight, bias: linear(x.flip(-1), weight.flip(1), bias))
    assert np.abs(model.decode(keys, streams, 7) - promised).max() < 0.01


def test_a_released_stream_decodes_within_one_level_on_the_baseline_cpu(tmp_path):
    """The decoder checks the latents themselves against the stream's checksum."""
    stream = FORMAT_1 / "sparsepcac-6.pcac"
    run("decode", stream, tmp_path / "back.ply", env=BASELINE_CPU)
    assert np.abs(pcacodec.read(tmp_path / "back.ply").rgb.astype(int) - pcacodec.decode(stream).rgb).max() <= 1


def test_damage_is_noticed(model):
    keys, rgb = hillside(40)
    (hyper, main), _ = model.encode(keys, rgb, 6)
    flipped = [main[:at] + bytes([main[at] ^ 0x10]) + main[at + 1 :] for at in (3, len(main) // 2, len(main) - 1)]
    damaged = [[hyper, each] for each in (*flipped, main[:-4], main[:-1], b"", b"\xff" * len(main))]
    for streams in (*damaged, [b"\xff" * 16, main], [hyper + b"x", main], [main], []):
        with pytest.raises(StreamError):
            model.decode(keys, streams, 6)
    for rate in (0, 5, 6.5, 8):
        with pytest.raises(StreamError):
            model.decode(keys, [hyper, main], rate)


def test_refusals_name_their_cause(model, tmp_path, monkeypatch):
    with pytest.raises(OptionError, match="whole rates"):
        model.encode(*hillside(8), 2.5)
    with pytest.raises(OptionError, match="no device 'abacus'"):
        load_model("sparsepcac", "default", device="abacus")
    with pytest.raises(WeightsError, match=r"sparsepcac \(01020304\)"):
        load_model("sparsepcac", "default", digest=b"\1\2\3\4")
    save_weights("sparsepcac", tmp_path, {"other": np.zeros(3)})
    with pytest.raises(WeightsError, match="not those of a sparsepcac model"):
        load_model("sparsepcac", "default", tmp_path)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[sparsepcac\]"'):
        load_model("sparsepcac", "default")


@pytest.fixture
def one_thread():
    """spconv's CPU build gives different results from run to run on more."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def test_spconv_and_torch_back_ends_agree(model, monkeypatch, one_thread):
    pytest.importorskip("spconv.pytorch")
    from pcacodec.colour.sparsepcac import convolution

    def with_spconv(features, weight, pairs):
        exact = features.dtype == torch.float64  # the entropy model, which never uses spconv
        calls.append(exact)
        return (convolution.convolve_with_torch if exact else convolution.convolve_with_spconv)(features, weight, pairs)

    keys, rgb = hillside()
    streams, promised = model.encode(keys, rgb, 4)
    calls = []
    monkeypatch.setitem(convolution.BACK_ENDS, "cpu", with_spconv)
    assert np.abs(model.decode(keys, streams, 4) - promised).max() < 0.01
    assert calls.count(False) == 6
    assert model.encode(keys, rgb, 4)[0] == streams
    lone = np.array([5])  # most taps connect nothing
    assert np.abs(model.encode(lone, rgb[:1], 7)[1] - rgb[:1]).max() < 20


@pytest.mark.parametrize("kind", ["same", "down", "up"])
def test_sparse_convolutions_and_their_gradients_match_dense_ones(kind):
    from pcacodec.colour.sparsepcac.convolution import convolve_with_torch
    from pcacodec.colour.sparsepcac.sites import Sites

    torch.manual_seed(0)
    fine = Sites(np.unique(np.random.default_rng(0).integers(16**3, size=700)))
    source, target = {"same": (fine, fine), "down": (fine, fine.coarser), "up": (fine.coarser, fine)}[kind]
    features = torch.randn(len(source), 4, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(27, 4, 5, dtype=torch.float64, requires_grad=True)
    volume = features.new_zeros(16, 16, 16, 4).index_put(tuple(torch.tensor(to_cells(source.keys).T)), features)
    volume, kernel = volume.permute(3, 0, 1, 2), weight.unflatten(0, (3, 3, 3))
    if kind == "up":
        dense = torch.nn.functional.conv_transpose3d(volume, kernel.permute(3, 4, 0, 1, 2), stride=2, padding=1)
    else:
        dense = torch.nn.functional.conv3d(
            volume, kernel.permute(4, 3, 0, 1, 2), stride=1 + (kind == "down"), padding=1
        )
    expected = dense.permute(1, 2, 3, 0)[tuple(to_cells(target.keys).T)]
    found = convolve_with_torch(features, weight, getattr(fine, kind))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), (features, weight)) for y in (found, expected)))
