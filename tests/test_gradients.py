"""The hand-written gradients, against finite differences of each model's loss written in floats.

A loss here takes the outputs, with 1.0 as one; the sample that training recorded; and the outputs before they were
moved, for what its gradient takes as given. It is None where the kernel clamps the gradient on purpose.
"""

from functools import cache, partial

import numpy as np
import pytest
from conftest import voxel_cloud
from plain_colour import earlier, question_head
from plain_network import exp2, log2
from scipy.special import stdtr

from pcacodec.core.morton import to_keys
from pcacodec.core.weights import load_weights
from pcacodec.training.recipes import FILES, RD_LAMBDA
from pcacodec.training.replay import run_network

REACH = 18  # of the default lossy network, and of the lossless one
TRUST_HEADS = {56: 54, 12: 12 + 4 * REACH}  # by the number of heads
LARGEST_GRADIENT = 8  # that an int16 holds

# The samples' structs, as the .pxd files declare them.
TAPS = [("taps", "i2", (3, 64)), ("old_taps", "i2", (3, 64)), ("old_activity", "f4", 3), ("old", "f4", 3)]
PREDICTION = [("gain", "f4"), ("activity", "f4", 3), ("slope", "f4", 3), ("spatial", "f4", 3)]
SPLIT = [("heads", "i2", 56), ("predicted", "f4", 3), ("variance", "f4", 3), ("logit_shift", "i4", 3)]
SPLIT += [("quantiser", "i4", 3), ("index", "i4", 3), ("residual", "f4", 3), ("target", "f4", 3)]
LOSSY_SAMPLE = [*TAPS, *PREDICTION, *SPLIT, ("weight", "f4")]
LOSSLESS_SAMPLE = [*TAPS, *PREDICTION, ("coefficient", "f4", 3), ("lowest", "f4", 3), ("highest", "f4", 3)]
POST_FILTER_SAMPLE = [("taps", "i2", (3, 32)), ("activity", "f4", 3), ("error", "f4", 3)]
OCCUPANCY_SAMPLE = [("occupancy", "i4"), ("weight", "i4")]


def nats(logit, bit):
    return np.logaddexp(0, -logit if bit else logit)


def smooth_exp2(x, near):
    """The kernels' exp2 is drawn straight between powers of two. Their gradients take it for a true exponential."""
    return float(exp2(near)) * 2 ** (x - near)


def filtered(filters, sample, prefix=""):
    filters = filters.reshape(2, -1)[[0, 1, 1]]
    return (filters * sample[f"{prefix}taps"][:, : filters.shape[1]] / 4096).sum(1) * sample[f"{prefix}activity"]


def prediction(outputs, heads, sample, residual, c):
    carries = [(outputs[p] * sample["slope"][p] + outputs[3 + p] / 4) * residual[e] / 4 for p, e in earlier(c)]
    filters, trust = outputs[heads : heads + 4 * REACH] / 8, outputs[TRUST_HEADS[heads] + (c > 0)] / 4 + 0.75
    detail = sample["old"] - filtered(filters, sample, "old_")  # zero in a still
    return filtered(filters, sample)[c] + trust * detail[c] + sum(carries)


def occupancy_loss(outputs, sample, unmoved):
    prefix, total = 1, 0
    for place in range(8):
        bit = sample["occupancy"] >> place & 1
        total += 0 if prefix == 128 else nats(outputs[prefix], bit)
        prefix = 2 * prefix + bit
    return 4 * total * sample["weight"] / 16


def post_filter_loss(outputs, sample, unmoved):
    return 32 * np.square(sample["error"] - filtered(outputs / 16, sample)).sum()


def lossy_loss(outputs, sample, unmoved):
    carried, total, level_total = 2 * abs(sample["residual"]) / (1 + abs(sample["residual"])), 0, 0
    for c in range(3):
        heads, index, quantiser = outputs[12 + 14 * c :], sample["index"][c], sample["quantiser"][c]
        log_variances = [
            2 * (each[25 + 14 * c] + sum(each[6 + p] * carried[e] for p, e in earlier(c))) - 4
            for each in (outputs, unmoved)
        ]
        if exp2(log_variances[1]) < 0.002:
            return None  # the gradient is not allowed to lower it further
        variance = 0.54 * RD_LAMBDA + smooth_exp2(*log_variances)
        error = sample["target"][c] - prediction(outputs, 56, sample, sample["residual"], c)
        total += 6.5 * np.log1p(error**2 / (12 * variance)) + 0.5 * np.log(variance)

        shift = sum(outputs[9 + p] * carried[e] for p, e in earlier(c))
        for question, threshold in enumerate([0, 1, 2, 4, 8]):
            total += nats(heads[question_head(quantiser, question)] + shift, abs(index) > threshold)
            if abs(index) <= threshold:
                break
        if index:
            total += nats(heads[12], (index < 0) != (sample["predicted"][c] < 0))
        if abs(index) == 1:
            level = 1 + heads[6 + quantiser] / 8 - (quantiser == 1) / 2
            level_total += ((sample["target"][c] - sample["predicted"][c]) * index - level) ** 2 / RD_LAMBDA
    return sample["weight"] * total + level_total


def lossless_loss(outputs, sample, unmoved):
    residual, surprise, total = np.zeros(3), np.zeros(3), 0
    for c in range(3):
        log_scales = [
            each[6 + c] + sum(each[9 + p] * surprise[e] for p, e in earlier(c)) - 1 for each in (outputs, unmoved)
        ]
        bounds = np.array([sample["lowest"][c], sample["highest"][c]]) - prediction(outputs, 12, sample, residual, c)
        low, high = stdtr(6, bounds / smooth_exp2(*log_scales))
        total -= np.log(high - low)
        # Later channels take these as given.
        residual[c] = sample["coefficient"][c] - prediction(unmoved, 12, sample, residual, c)
        surprise[c] = min(log2(1 + abs(residual[c]) / exp2(log_scales[1])), 4) / 2 - 0.4
        if surprise[c] > 1:
            return None  # an outlier's gradient is clamped
    return total


MODELS = {
    "occupancy": ("geometry-default", OCCUPANCY_SAMPLE, occupancy_loss),
    "split": ("multiscale-default", LOSSY_SAMPLE, lossy_loss),
    "smoothing": ("multiscale-best", POST_FILTER_SAMPLE, post_filter_loss),
    "exact": ("lossless", LOSSLESS_SAMPLE, lossless_loss),
    "split predicted": ("multiscale-inter-default", LOSSY_SAMPLE, lossy_loss),
    "exact predicted": ("lossless-inter", LOSSLESS_SAMPLE, lossless_loss),
}


@cache
def replayed(name):
    """Some of a network's records on a rough cloud: each one's sample, inputs, outputs, and gradients by layer."""
    file, sample_type, _ = MODELS[name]
    rng, cloud, tensors = np.random.default_rng(5), voxel_cloud(8), load_weights(file).tensors
    keys = to_keys(cloud.xyz)
    rgb = np.clip(cloud.rgb + rng.normal(0, 25, (len(keys), 3)), 0, 255).astype(np.uint8)[np.argsort(keys)]
    (recipe,) = (recipe for recipe in FILES[file] if recipe.name == name.split()[0])
    network = recipe.network(tensors)
    keys = np.sort(keys)
    if recipe.start:  # a clip of two frames
        keys, rgb = (
            np.tile(keys, 2),
            np.vstack([rgb, np.clip(rgb + rng.normal(0, 12, rgb.shape), 0, 255).astype(np.uint8)]),
        )
    records = network.recorder.start(len(keys))
    recipe.run(network, tensors, (keys, rgb), rng)

    results = []
    for pick in rng.permutation(network.recorder.count)[:40]:
        header = np.dtype([("weight", "f4"), ("active", "i4"), ("sample", sample_type)])
        weight, active, sample = records[pick, : header.itemsize].view(header)[0]
        rows, values = records[pick, header.itemsize :].view(np.int16)[: 2 * active].reshape(2, -1).tolist()
        inputs = dict(zip(rows, values, strict=True))
        gradients = [matrix / weight for matrix in network.recorder.replay(network, records, np.array([pick]))]
        results.append((sample, inputs, run_network(network, inputs) / 1024, gradients))
    return results


def fall(loss, x, direction, step=1e-5):
    """How fast the loss falls as x moves in a direction."""
    return (loss(x - step * direction) - loss(x + step * direction)) / (2 * step)


@pytest.mark.parametrize("name", MODELS)
def test_the_outputs_gradient_is_that_of_the_loss(name):
    loss, checked = MODELS[name][2], 0
    for sample, _, outputs, gradients in replayed(name)[:20]:
        if loss(outputs, sample, outputs) is not None:
            of_outputs = partial(loss, sample=sample, unmoved=outputs)
            expected = np.array([fall(of_outputs, outputs, direction) for direction in np.eye(len(outputs))])
            of_bias = gradients[-1][-1]
            assert of_bias == pytest.approx(expected.clip(-LARGEST_GRADIENT, LARGEST_GRADIENT), rel=0.03, abs=0.01)
            checked += np.abs(expected).max() > 0.1
    assert checked >= 10


@pytest.mark.parametrize("name", [name for name in MODELS if "predicted" not in name])  # those have the same layers
def test_backpropagation_gives_each_layers_gradient(name):
    tensors, rng = load_weights(MODELS[name][0]).tensors, np.random.default_rng(0)
    layers = [tensors[f"{name}.{k}"] / 8192 for k in range(len(replayed(name)[0][3]))]

    def loss(layer, k):
        """Linear in the outputs, with the kernel's gradient for them."""
        total = 0
        for _, inputs, _, gradients in replayed(name):
            values = np.zeros(len(layers[0]) - 1)
            values[list(inputs)] = np.array(list(inputs.values())) / 4096
            for weights in [*layers[:k], layer, *layers[k + 1 :]]:
                outputs = values @ weights[:-1] + weights[-1]
                values = outputs.clip(0, 8)
            total -= outputs @ gradients[-1][-1]
        return total

    for k, layer in enumerate(layers):
        gradient = sum(gradients[k] for *_, gradients in replayed(name)).astype(float)
        # Each direction is the gradient in a random part of the layer, so an error cannot hide at right angles to it.
        for _ in range(5):
            direction = np.sign(gradient) * (rng.random(layer.shape) < 0.1)
            assert (gradient * direction).sum() == pytest.approx(fall(partial(loss, k=k), layer, direction), rel=0.05)
