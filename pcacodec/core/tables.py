"""Small tables and buffers that several kernels need."""

import numpy as np

CACHE_LINE = 64  # bytes

_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
BIT_COUNTS = _BITS.sum(1)  # by byte
SET_BITS = np.argsort(1 - _BITS, 1, "stable")  # by byte: the places of its set bits, from the lowest, then the others


def aligned_empty(size: int) -> np.ndarray:
    """`size` bytes that start on a cache line, where vectors load fastest."""
    room = np.empty(size + CACHE_LINE, np.uint8)
    start = -room.__array_interface__["data"][0] % CACHE_LINE
    return room[start : start + size]
