"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of the gradient's covariance.

The networks' inputs are strongly correlated, and this undoes that, so it needs far fewer steps than Adam alone.
"""

import numpy as np

LARGEST_SIDE = 300  # a longer side, such as a table of patterns, keeps its own basis
REFRESH_STEPS = 50  # between eigendecompositions
FIRST_REFRESH = 8
COVARIANCE_STEPS = 4  # between updates of the covariances
COVARIANCE_KEPT = 0.97
MOMENTUM_RATE = 0.1
VARIANCE_RATE = 0.01


class Soap:
    """Optimises one float32 matrix in place."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix, self.steps = matrix, 0
        self.momentum, self.variance = np.zeros_like(matrix), np.zeros_like(matrix)
        self.sides = [side for side in (0, 1) if matrix.shape[side] <= LARGEST_SIDE]
        self.covariances = {side: np.zeros((matrix.shape[side],) * 2, np.float32) for side in self.sides}
        self.bases = {side: np.eye(matrix.shape[side], dtype=np.float32) for side in self.sides}

    def step(self, direction: np.ndarray, rate: float, decay: float) -> None:
        if self.steps % COVARIANCE_STEPS == 0:
            for side, covariance in self.covariances.items():
                covariance *= COVARIANCE_KEPT
                covariance += direction.T @ direction if side else direction @ direction.T
        if self.steps % REFRESH_STEPS == FIRST_REFRESH:
            self._refresh()
        self.steps += 1
        self.momentum += MOMENTUM_RATE * (direction - self.momentum)
        self.variance += max(VARIANCE_RATE, 1 / self.steps) * (np.square(self._rotate(direction)) - self.variance)
        scaled = self._rotate(self.momentum) / np.sqrt(self.variance + (1e-6 * self.variance.mean() + 1e-20))
        self.matrix *= 1 - rate * decay
        self.matrix += rate * self._rotate(scaled, back=True)

    def _rotate(self, values: np.ndarray, back: bool = False) -> np.ndarray:
        for side, basis in self.bases.items():
            turn = basis.T if back else basis
            values = values @ turn if side else turn.T @ values
        return values

    def _refresh(self) -> None:
        for side, covariance in self.covariances.items():
            basis = np.linalg.eigh(covariance.astype(np.float64))[1].astype(np.float32)
            overlap = np.square(self.bases[side].T @ basis)
            self.variance = self.variance @ overlap if side else overlap.T @ self.variance
            self.bases[side] = basis
