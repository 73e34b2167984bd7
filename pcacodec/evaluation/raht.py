# cython: language_level=3
# mypy: disable-error-code="valid-type"
"""Plain RAHT, a baseline: the region-adaptive Haar transform (de Queiroz and Chou, 2016) with no prediction.

Coefficients are rounded to one step and coded with an adaptive Exp-Golomb code for each level and channel.
"""

from typing import NamedTuple

import cython
import numpy as np
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.pcacodec.core.bits import NUMBER_CONTEXTS, Bits

from pcacodec.colour.yuv import BT709

MOST_BITS_A_POINT = 3 * 128


class Level(NamedTuple):
    """The merges along one bit of the Morton keys."""

    kept: np.ndarray  # which nodes stay: all but the second of each pair
    first: np.ndarray  # the first node of each pair
    a: np.ndarray  # the pair's rotation
    b: np.ndarray


def encode(keys: np.ndarray, rgb: np.ndarray, step: float) -> bytes:
    """Codes the colours of distinct, sorted Morton keys."""
    values, details = (rgb - 128.0) @ BT709.T, []
    for kept, first, a, b in _levels(keys):
        left, right = values[first], values[first + 1]
        details.append(a * right - b * left)
        values[first] = a * left + b * right
        values = values[kept]
    bits = Bits()
    for coefficients in reversed([*details, values]):
        code_coefficients(bits, np.rint(coefficients / step).astype(np.int64))
    return bits.finish()


def decode(keys: np.ndarray, data: bytes, step: float) -> np.ndarray:
    """The unrounded colours."""
    bits = Bits(data, MOST_BITS_A_POINT * len(keys))
    values = step * code_coefficients(bits, np.zeros((1, 3), np.int64))
    for kept, first, a, b in reversed(_levels(keys)):
        values = values[np.cumsum(kept) - 1]
        mean, detail = values[first], step * code_coefficients(bits, np.zeros((len(first), 3), np.int64))
        values[first], values[first + 1] = a * mean - b * detail, b * mean + a * detail
    bits.finish()
    return values @ np.linalg.inv(BT709).T + 128


def _levels(keys: np.ndarray) -> list[Level]:
    levels, weights = [], np.ones(len(keys))
    while len(keys) > 1:
        keys = keys >> 1
        kept = np.diff(keys, prepend=-1) != 0
        first = np.flatnonzero(~kept) - 1
        total = weights[first] + weights[first + 1]
        a, b = np.sqrt(weights[first] / total), np.sqrt(weights[first + 1] / total)
        levels.append(Level(kept, first, a[:, None], b[:, None]))
        weights[first] = total
        keys, weights = keys[kept], weights[kept]
    return levels


def code_coefficients(bits: Bits, coefficients: np.ndarray) -> np.ndarray:
    """Writes the (n, 3) int64 numbers, or fills them in: each one's size and then, unless that is zero, its sign."""
    values: uint64_t[:, ::1] = coefficients.view(np.uint64)  # unsigned, so that negating always wraps
    contexts: cython.uint[:, ::1] = np.zeros((3, NUMBER_CONTEXTS), np.uint32)
    i: cython.Py_ssize_t
    channel: cython.int
    with cython.nogil:
        for i in range(values.shape[0]):
            for channel in range(3):
                value: uint64_t = values[i, channel]
                negative: cython.int = value >> 63
                size: uint64_t = bits.code_number(-value if negative else value, cython.address(contexts[channel, 0]))
                values[i, channel] = -size if size and bits.code(negative, 0) else size
    return coefficients
