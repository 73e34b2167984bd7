"""Sorting keys, and finding the runs of equal ones."""

import numpy as np

KEY_BITS = 63  # of an int64 that is not negative
BITS_A_LEVEL = 3  # of a Morton key, for each level of the octree


def sort_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable sort of int64 keys from 0 up: the sorted keys, and the rows that they came from.

    Sorting values that carry their row in their low bits is several times faster than argsort. Keys that are too
    long for that are sorted one digit at a time, from the lowest.
    """
    places = np.arange(len(keys))
    row_bits, key_bits = len(keys).bit_length(), int(keys.max(initial=0)).bit_length()
    digit_bits, rows = KEY_BITS - row_bits, places
    one_digit = key_bits <= digit_bits
    for low in range(0, max(key_bits, 1), digit_bits):
        packed = (keys if one_digit else keys >> low & (1 << digit_bits) - 1) << row_bits
        packed |= places
        packed.sort()
        moves = packed & (1 << row_bits) - 1
        if one_digit:
            return np.right_shift(packed, row_bits, out=packed), moves
        keys, rows = keys[moves], rows[moves]
    return keys, rows


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """A mask of the rows that differ from the row before in any of the columns."""
    starts = np.ones(len(columns[0]), bool)
    np.not_equal(columns[0][1:], columns[0][:-1], out=starts[1:])
    for column in columns[1:]:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def rows_of(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted key is among the rising `keys`, or their number if it is not among them."""
    rows = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, -1)[rows] == wanted, rows, len(keys))


def coarse_cell_middles(keys: np.ndarray, level: int) -> np.ndarray:
    """Of rising Morton keys, the row in the middle of each cell that is `level` octree levels coarser."""
    starts = np.flatnonzero(run_starts(keys >> BITS_A_LEVEL * level))
    return (starts + np.append(starts[1:], len(keys))) // 2
