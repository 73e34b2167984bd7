"""The probabilities that the range coder uses. They ship with the weights, because exp differs between machines."""

from dataclasses import dataclass

import numpy as np

from pcacodec.colour.sparsepcac.prior import LOG_SCALES, Prior

SCALES_PER_OCTAVE = 8
MEAN_FRACTIONS = 16
REACH = 31  # a latent this far from its mean, or farther, is an escape


@dataclass(frozen=True)
class Tables:
    laplace: np.ndarray  # (scales, MEAN_FRACTIONS, 2 * REACH + 1)
    factorized: np.ndarray  # (rates, hyper channels, 2 * HYPER_LIMIT + 1); empty without a hyperprior

    @classmethod
    def of(cls, prior: Prior) -> "Tables":
        scales = 2 ** np.arange(LOG_SCALES[0], LOG_SCALES[1] + 1e-6, 1 / SCALES_PER_OCTAVE)[:, None, None]
        edges = np.r_[-np.inf, np.arange(-REACH, REACH) + 0.5, np.inf]
        distances = edges - (np.arange(MEAN_FRACTIONS)[:, None] / MEAN_FRACTIONS - 0.5)
        laplace = np.diff(-np.sign(distances) * np.expm1(-np.abs(distances) / scales) / 2).astype(np.float32)
        if prior.hyperprior is None:
            return cls(laplace, np.zeros(0, np.float32))
        return cls(laplace, prior.hyperprior.rate_logits.detach().softmax(2).cpu().numpy())

    def look_up(self, means: np.ndarray, log_scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The whole number nearest each mean, and the probabilities of the values within REACH of it."""
        centres, fractions = np.divmod(np.rint((means + 0.5) * MEAN_FRACTIONS).astype(int), MEAN_FRACTIONS)
        scales = np.rint((log_scales.clip(*LOG_SCALES) - LOG_SCALES[0]) * SCALES_PER_OCTAVE).astype(int)
        return centres, self.laplace[scales, fractions]
