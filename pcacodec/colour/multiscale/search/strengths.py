# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type"
"""Chooses how strongly the post-filter acts."""

import cython
import numpy as np


def best_strengths(
    decoded: cython.float[:, ::1], moves: cython.float[:, ::1], truth: cython.float[:, ::1]
) -> np.ndarray:
    """For each channel, the multiple of the post-filter's moves that leaves the least squared error."""
    agreement = cython.declare(cython.double[3], [0, 0, 0])
    energy = cython.declare(cython.double[3], [1e-9, 1e-9, 1e-9])  # never zero, even if nothing moves
    with cython.nogil:
        for point in range(decoded.shape[0]):
            for c in range(3):
                agreement[c] += moves[point, c] * (truth[point, c] - decoded[point, c])
                energy[c] += moves[point, c] * moves[point, c]
    return np.divide(agreement, energy)
