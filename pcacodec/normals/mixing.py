"""The encoder's choice of how to mix the estimates of a tilt.

A decoder could not learn that by itself: at low rates what it decodes is mostly its own prediction.
"""

import numpy as np

MEMORY = 0.5  # what the sums keep from one block to the next
INERTIA = 20  # draws the mix towards the last one, since a change costs bits
LEAST_ERROR = 0.05  # in squared steps


class MixFinder:
    """Running least squares, in which a point counts less the worse it was predicted."""

    def __init__(self, estimates: int) -> None:
        self._sums = np.zeros((estimates + 1, estimates + 1))

    def improve(self, mix: np.ndarray, samples: np.ndarray, step: float) -> np.ndarray:
        """A better mix, after the samples of a block: for each point and axis, the estimates and then the true tilt."""
        errors = np.square(samples[..., -1] - samples[..., :-1] @ mix).sum(axis=1)
        if len(errors):
            usual = np.partition(errors, len(errors) // 2)[len(errors) // 2] + LEAST_ERROR * step**2
            weighted = (samples / np.sqrt(errors + usual)[:, None, None]).reshape(-1, len(self._sums))
            self._sums = MEMORY * self._sums + weighted.T @ weighted
        covariances, correlations = self._sums[:-1, :-1], self._sums[:-1, -1]
        return mix + np.linalg.solve(covariances + INERTIA * np.eye(len(mix)), correlations - covariances @ mix)
