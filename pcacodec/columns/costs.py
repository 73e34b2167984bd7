"""What the encoder takes a decision of the column model to cost. It only steers choices, so it is free to change."""

from functools import cache

import numpy as np

from pcacodec.core.bit_tables import MAX_LOGIT

TIME_COST = 0.01  # in bits: of two ways that take the same bytes, the one with fewer decisions is faster


@cache
def decision_costs() -> np.ndarray:
    """In bits, by the logit that the model gave the outcome, from -MAX_LOGIT to MAX_LOGIT."""
    nats = np.arange(-MAX_LOGIT, MAX_LOGIT + 1) / 256
    return (np.logaddexp(0, -nats) / np.log(2) + TIME_COST).astype(np.float32)
