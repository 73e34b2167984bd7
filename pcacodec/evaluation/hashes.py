"""64-bit hashes of points. Their sum stands for a set of points in any order, and takes no memory."""

from collections.abc import Iterable

import numpy as np

# The constants of SplitMix64 (Steele, Lea and Flood, 2014), with Stafford's mixing function.
GOLDEN_GAMMA = 0x9E3779B97F4A7C15
MIXING_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
LAST_SHIFT = 31


def bits_of(values: np.ndarray) -> np.ndarray:
    """The values as unsigned integers, so that a NaN equals itself and 0.0 is not -0.0."""
    return values.view(f"u{values.dtype.itemsize}")


def hash_column(values: np.ndarray, number: int) -> np.ndarray:
    """A hash of each value. The column's `number` goes into it, so that values cannot trade columns unseen."""
    salt = np.uint64((number + 1) * GOLDEN_GAMMA % 2**64)
    return _mix_in_place(np.add(bits_of(values), salt, dtype=np.uint64))


def hash_points(columns: Iterable[np.ndarray]) -> np.ndarray:
    """A hash of each point's values in one or more columns."""
    first, *rest = columns
    hashes = hash_column(first, 0)
    for number, values in enumerate(rest, 1):
        hashes += hash_column(values, number)
    return hashes


def checksum(point_hashes: np.ndarray) -> np.uint64:
    """A sum over the points. Each hash is mixed again first, which ties a point's values to each other."""
    return _mix_in_place(point_hashes.copy()).sum()


def _mix_in_place(words: np.ndarray) -> np.ndarray:
    for shift, factor in MIXING_ROUNDS:
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(LAST_SHIFT)
    return words
