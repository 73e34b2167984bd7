# cython: language_level=3
# mypy: disable-error-code="valid-type"
"""Morton keys: bit 3k + a of a key is bit k of coordinate a."""

import cython
import numpy as np
from cython.cimports.libc.stdint import uint64_t

MAX_DEPTH = 21  # bits a coordinate


def to_keys(cells: np.ndarray) -> np.ndarray:
    """The int64 keys of (n, 3) whole numbers in 0 .. 2**MAX_DEPTH - 1."""
    source: cython.const[cython.int][:, :] = np.asarray(cells, np.int32)
    result = np.empty(len(cells), np.int64)
    keys: cython.longlong[::1] = result
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(keys.shape[0]):
            keys[i] = spread(source[i, 0]) | spread(source[i, 1]) << 1 | spread(source[i, 2]) << 2
    return result


def to_cells(keys: np.ndarray) -> np.ndarray:
    """The (n, 3) int32 coordinates of int64 keys."""
    source: cython.const[cython.longlong][:] = keys
    result = np.empty((len(keys), 3), np.int32)
    cells: cython.int[:, ::1] = result
    i: cython.Py_ssize_t
    axis: cython.int
    with cython.nogil:
        for i in range(cells.shape[0]):
            for axis in range(3):
                cells[i, axis] = gather(source[i] >> axis)
    return result


def spread(x: uint64_t) -> uint64_t:
    """Moves bit k to bit 3k, in five steps that each halve the runs of neighbouring bits."""
    x &= 0x1FFFFF
    x = (x | x << 32) & cython.cast(uint64_t, 0x1F00000000FFFF)
    x = (x | x << 16) & cython.cast(uint64_t, 0x1F0000FF0000FF)
    x = (x | x << 8) & cython.cast(uint64_t, 0x100F00F00F00F00F)
    x = (x | x << 4) & cython.cast(uint64_t, 0x10C30C30C30C30C3)
    return (x | x << 2) & cython.cast(uint64_t, 0x1249249249249249)


def gather(x: uint64_t) -> cython.int:
    """Undoes `spread`, and ignores the bits in between."""
    x &= cython.cast(uint64_t, 0x1249249249249249)
    x = (x | x >> 2) & cython.cast(uint64_t, 0x10C30C30C30C30C3)
    x = (x | x >> 4) & cython.cast(uint64_t, 0x100F00F00F00F00F)
    x = (x | x >> 8) & cython.cast(uint64_t, 0x1F0000FF0000FF)
    x = (x | x >> 16) & cython.cast(uint64_t, 0x1F00000000FFFF)
    return (x | x >> 32) & 0x1FFFFF
