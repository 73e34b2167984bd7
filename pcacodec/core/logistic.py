# cython: language_level=3, infer_types=True, auto_pickle=False
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""Binary decisions under logistic regression that learns as it codes. docs/format/patches.md specifies it.

A decision adds two sets of weights: one that all of its kind share, and which so learns fast, and its own.
"""

from collections.abc import Mapping, Sequence

import cython
from cython.cimports.pcacodec.core.bits import MAX_LOGIT, Bits, chance, log_odds

LEAST_RATE = cython.declare(cython.double, 0.002)
EARLY_RATE = cython.declare(cython.double, 12)  # is divided by the uses so far, and added to the least
EARLY_USES = cython.declare(cython.double, 300)  # that a new set is taken to have had


class Logistic:
    """Its user fills `inputs`, and then calls `decide`."""

    def __init__(self, bits: Bits, first_weights: Mapping[int, Sequence[float]]) -> None:
        """All other weights start at zero."""
        self.bits = bits
        for weight_set, weights in first_weights.items():
            if not 0 <= weight_set < MAX_SETS or len(weights) > MAX_INPUTS:
                raise ValueError("the first weights do not fit")
            for k, weight in enumerate(weights):
                self.weights[weight_set][k] = weight

    def logit(self, shared: cython.int, own: cython.int) -> cython.int:
        nats: cython.double = 0
        for k in range(MAX_INPUTS):
            nats += (self.weights[shared][k] + self.weights[own][k]) * self.inputs[k]
        return cython.cast(cython.int, min(max(nats * LOGITS_A_NAT, -MAX_LOGIT), MAX_LOGIT))

    def decide(self, bit: cython.int, shared: cython.int, own: cython.int) -> cython.int:
        """Writes `bit`, or ignores it and reads one. Learns from it, and returns it."""
        logit = self.logit(shared, own)
        bit = self.bits.code(bit, logit)
        error = bit - chance(logit) / 65536.0
        self.learn(shared, error)
        self.learn(own, error)
        return bit

    def learn(self, weight_set: cython.int, error: cython.double) -> cython.void:
        self.uses[weight_set] += 1
        change = error * learning_rate(self.uses[weight_set])
        for k in range(MAX_INPUTS):
            self.weights[weight_set][k] += change * self.inputs[k]


def learning_rate(uses: cython.double) -> cython.double:
    return LEAST_RATE + EARLY_RATE / (EARLY_USES + uses)


def logarithm(x: cython.double) -> cython.double:
    """Roughly the natural logarithm, from a table that is the same everywhere: the log-odds of x / (1 + x)."""
    return log_odds(cython.cast(cython.int, 65535 * x / (1 + x))) / cython.cast(cython.double, LOGITS_A_NAT)
