"""A tile's way through the multiscale model: colour space, root, levels, post-filter."""

import math
from pathlib import Path

import numpy as np

from pcacodec.colour.multiscale.lossless import LosslessNetwork
from pcacodec.colour.multiscale.lossy import TRUTH_ONE, LossyNetwork
from pcacodec.colour.multiscale.smoothing import SmoothingNetwork, code_strengths
from pcacodec.colour.multiscale.tree import Tree, running_sums
from pcacodec.colour.yuv import to_rgb, to_yuv
from pcacodec.core.bits import Bits
from pcacodec.core.weights import load_weights
from pcacodec.errors import StreamError

# The quantiser's step at each whole rate.
STEPS = dict(
    zip(range(-2, 13), [2200, 1200, 680, 380, 215, 101, 49.5, 23.3, 12, 6.2, 3.2, 1.7, 0.9, 0.5, 0.27], strict=True)
)
MOST_BITS_A_POINT = 256
GREEN_FIRST = [1, 0, 2]


class Multiscale:
    def __init__(self, preset: str, weights_folder: Path | None = None, digest: bytes | None = None) -> None:
        self.weights = load_weights(f"multiscale-{preset}", weights_folder, digest)
        self.digest, self._tensors = self.weights.digest, self.weights.tensors

    def encode(self, keys: np.ndarray, rgb: np.ndarray, rate: float) -> tuple[list[bytes], np.ndarray]:
        bits = Bits()
        decoded = self._code(bits, keys, step_at(rate), to_yuv(rgb))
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
        return to_rgb(tree.child_means() if tree.bit >= 3 * level else tree.root_mean())

    def _code(self, bits: Bits, keys: np.ndarray, step: float, yuv: np.ndarray | None) -> np.ndarray:
        aim = None if yuv is None else self._aim(keys, step, yuv)
        tree = code_lossy(LossyNetwork(self._tensors), bits, keys, step, aim)
        decoded = tree.child_means()
        if "smoothing.0" in self._tensors:
            code_strengths(bits, decoded, SmoothingNetwork(self._tensors).moves(tree, decoded, step), yuv)
        return to_rgb(decoded)

    def _aim(self, keys: np.ndarray, step: float, yuv: np.ndarray) -> np.ndarray:
        """The colours to code in place of the true ones, after the trial passes that the weights ask for."""
        aim = yuv
        for share in self._tensors["split.settings"][5:]:
            network = LossyNetwork(self._tensors)
            changes = network.look_back(len(keys))
            code_lossy(network, Bits(), keys, step, aim)
            aim = aim + share * (yuv + changes[:-1].cumsum(0) - aim).astype(np.float32)
        return aim


class Lossless:
    """Codes (n, 3) int32 values in 0..65535 exactly."""

    def __init__(self, weights_folder: Path | None = None, digest: bytes | None = None) -> None:
        self.weights = load_weights("lossless", weights_folder, digest)
        self.digest, self._tensors = self.weights.digest, self.weights.tensors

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
    """Geometric between whole rates, in 1024ths: by roots and products, since a power may differ by machine."""
    whole = min(int(rate // 1), 11)
    ratio = STEPS[whole + 1] / STEPS[whole]
    for _ in range(10):
        ratio = math.sqrt(ratio)
    return STEPS[whole] * math.prod([ratio] * round((rate - whole) * 1024))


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
