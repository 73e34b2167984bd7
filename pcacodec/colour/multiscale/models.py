"""A tile's way through the multiscale model: colour space, root, levels, post-filter."""

from pathlib import Path

import numpy as np

from pcacodec.colour.multiscale.lossless import LosslessNetwork
from pcacodec.colour.multiscale.lossy import TRUTH_ONE, LossyNetwork
from pcacodec.colour.multiscale.smoothing import SmoothingNetwork, code_strengths
from pcacodec.colour.multiscale.tree import Tree, running_sums
from pcacodec.colour.multiscale.yuv import TO_RGB, TO_YUV, convert
from pcacodec.core.bits import Bits
from pcacodec.core.weights import load_weights
from pcacodec.errors import StreamError

# The quantiser's step at each whole rate.
STEPS = dict(zip(range(-2, 13), [1600, 900, 500, 270, 150, 80, 42, 21, 10.8, 5.6, 3, 1.7, 1, 0.6, 0.3], strict=True))
MOST_BITS_A_POINT = 256
GREEN_FIRST = [1, 0, 2]


class Multiscale:
    def __init__(self, preset: str, weights_folder: Path | None = None, digest: bytes | None = None) -> None:
        weights = load_weights(f"multiscale-{preset}", weights_folder, digest)
        self.digest, self._tensors = weights.digest, weights.tensors

    def encode(self, keys: np.ndarray, rgb: np.ndarray, rate: float) -> tuple[list[bytes], np.ndarray]:
        bits = Bits()
        decoded = self._code(bits, keys, step_at(rate), convert(rgb, TO_YUV))
        return [bits.finish()], decoded

    def decode(self, keys: np.ndarray, streams: list[bytes], rate: float) -> np.ndarray:
        bits = _reader(streams, keys)
        decoded = self._code(bits, keys, step_at(rate), None)
        bits.finish()
        return decoded

    def preview(self, keys: np.ndarray, streams: list[bytes], rate: float, level: int) -> np.ndarray:
        """The mean colour of each distinct `keys >> 3 * level`."""
        tree = code_lossy(LossyNetwork(self._tensors), _reader(streams, keys), keys, step_at(rate), level=level)
        # The root's split is always decoded, even if it lies within one cell of the preview.
        return convert(tree.child_means() if tree.bit >= 3 * level else tree.root_mean(), TO_RGB)

    def _code(self, bits: Bits, keys: np.ndarray, step: float, yuv: np.ndarray | None) -> np.ndarray:
        tree = code_lossy(LossyNetwork(self._tensors), bits, keys, step, yuv)
        decoded = tree.child_means()
        if "smoothing.0" in self._tensors:
            code_strengths(bits, decoded, SmoothingNetwork(self._tensors).moves(tree, decoded, step), yuv)
        return convert(decoded, TO_RGB)


class Lossless:
    """Codes (n, 3) int32 values in 0..65535 exactly."""

    def __init__(self, preset: str, weights_folder: Path | None = None, digest: bytes | None = None) -> None:
        weights = load_weights("lossless", weights_folder, digest)
        self.digest, self._tensors = weights.digest, weights.tensors

    def encode(self, keys: np.ndarray, values: np.ndarray) -> list[bytes]:
        bits = Bits()
        code_lossless(LosslessNetwork(self._tensors), bits, keys, values)
        return [bits.finish()]

    def decode(self, keys: np.ndarray, streams: list[bytes]) -> np.ndarray:
        bits = _reader(streams, keys)
        sums = code_lossless(LosslessNetwork(self._tensors), bits, keys)
        bits.finish()
        return np.diff(sums, axis=0).astype(np.int32).take(GREEN_FIRST, 1)

    def preview(self, keys: np.ndarray, streams: list[bytes], level: int) -> np.ndarray:
        """The mean value of each distinct `keys >> 3 * level`."""
        sums = code_lossless(LosslessNetwork(self._tensors), _reader(streams, keys), keys, level=level)
        borders = np.flatnonzero(np.diff(keys >> 3 * level, prepend=-1, append=-1))
        return np.rint(np.diff(sums[borders], axis=0) / np.diff(borders)[:, None]).astype(np.int32).take(GREEN_FIRST, 1)


def step_at(rate: float) -> float:
    whole = min(int(rate // 1), 11)
    return STEPS[whole] + (rate - whole) * (STEPS[whole + 1] - STEPS[whole])


def code_lossy(
    network: LossyNetwork, bits: Bits, keys: np.ndarray, step: float, yuv: np.ndarray | None = None, level: int = 0
) -> Tree:
    """Writes `yuv`, or reads it down to `level`. The tree's last children hold the decoded colours."""
    truth = None if yuv is None else running_sums((yuv * TRUTH_ONE).astype(np.int32))
    length = min(max(14 - int(step).bit_length(), 7), 13)
    unit = 256 / (1 << length)
    mean = np.zeros(3) if truth is None else truth[-1] / TRUTH_ONE / len(keys)
    root = [bits.code_plain(min(max(round(value / unit), 0), (1 << length) - 1), length) * unit for value in mean]
    network.start(bits, step, truth)
    return _code_levels(network, Tree(keys, np.array(root)), level)


def code_lossless(
    network: LosslessNetwork, bits: Bits, keys: np.ndarray, values: np.ndarray | None = None, level: int = 0
) -> np.ndarray:
    """Writes `values`, or reads them down to `level`. Returns their running sums, green first."""
    sums = np.zeros((len(keys) + 1, 3), np.int64) if values is None else running_sums(values.take(GREEN_FIRST, 1))
    peak = max(bits.code_plain(0 if values is None else int(values.max()), 16), 1)
    sums[-1] = [bits.code_plain(int(total), (peak * len(keys)).bit_length()) for total in sums[-1]]
    if sums[-1].max() > peak * len(keys):
        raise StreamError("the stream is damaged: its colours are out of range")
    green, red, blue = sums[-1] / len(keys) / peak * 255
    network.start(bits, peak, sums)
    _code_levels(network, Tree(keys, np.array([green, red - green + 128, blue - green + 128])), level)
    return sums


def _code_levels(network: LossyNetwork | LosslessNetwork, tree: Tree, level: int) -> Tree:
    network.code_level(tree)
    while tree.advance(3 * level if level else None):
        network.code_level(tree)
    return tree


def _reader(streams: list[bytes], keys: np.ndarray) -> Bits:
    if len(streams) != 1:
        raise StreamError("the stream is damaged: a tile's colour is missing")
    return Bits(streams[0], MOST_BITS_A_POINT * len(keys))
