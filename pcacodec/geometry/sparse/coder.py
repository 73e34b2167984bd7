# cython: language_level=3, infer_types=True, auto_pickle=False
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type, var-annotated"
# ruff: noqa: F821
"""Codes the occupancy bytes of a sparse level, in two steps that both learn as they go.

A softmax over the children's features shares one point among them. From those shares, logistic regression gives the
chance of each bit. docs/format/sparse.md specifies it.
"""

import cython
import numpy as np
from cython.cimports.pcacodec.core.bits import Bits, chance
from cython.cimports.pcacodec.core.logistic import LOGITS_A_NAT, Logistic, learning_rate, logarithm
from cython.cimports.pcacodec.geometry.sparse.surroundings import CHILDREN, FEATURES, Surroundings

FIRST_FEATURE_WEIGHTS = [-1.5, -0.75, -0.25, 0, 0.25]
FIRST_WEIGHTS = {ANY_FIRST: (0, 1), ANY_FURTHER: (-0.625, 0, 0.875, 0, 0.125, 0.375, 0.625, -0.125)}

SHARES_RATE = cython.declare(cython.double, 2)  # times the usual rate of learning
LEAST_SCORE = cython.declare(cython.double, -8)  # below the best child's, in nats
LEAST_INPUT = cython.declare(cython.double, 0.01)  # is added before a logarithm
USUAL_SQUARED_UNIT = cython.declare(cython.double, 32)
RECENT_RATE = cython.declare(cython.double, 0.03125)
TINY = cython.declare(cython.double, 1e-30)  # keeps the running mean from becoming subnormal, which is slow


class SparseCoder:
    def __init__(self, bits: Bits) -> None:
        self.model, self.weights = Logistic(bits, FIRST_WEIGHTS), FIRST_FEATURE_WEIGHTS

    def code_level(self, cells: np.ndarray, occupancy: np.ndarray) -> None:
        """Encodes the bytes of the nodes at these (n, 3) `cells`, or decodes into them."""
        around: Surroundings = Surroundings(cells, occupancy)
        with cython.nogil:
            for row in range(around.occupancy.shape[0]):
                if self.model.bits.failed:
                    break
                around.look(row)
                self.set_shares(around)
                around.occupancy[row] = self.code_byte(around, around.occupancy[row])
                self.learn_shares(around, around.occupancy[row])
                around.remember(row)
        self.model.bits.check()

    def set_shares(self, around: Surroundings) -> cython.void:
        scores = cython.declare(cython.double[CHILDREN])
        for child in range(CHILDREN):
            scores[child] = 0
            for k in range(FEATURES):
                scores[child] += self.weights[k] * around.features[child][k]
        best, total = scores[0], 0.0
        for child in range(CHILDREN):
            best = max(best, scores[child])
        for child in range(CHILDREN):
            # The odds of a logit are its exponential, and come from a table that is the same everywhere.
            odds: cython.double = chance(cython.cast(cython.int, max(scores[child] - best, LEAST_SCORE) * LOGITS_A_NAT))
            self.shares[child] = odds / (65536 - odds)
            total += self.shares[child]
        for child in range(CHILDREN):
            self.shares[child] /= total

    def code_byte(self, around: Surroundings, byte: cython.int) -> cython.int:
        inputs = self.model.inputs
        inputs[BIAS] = 1
        inputs[SPACING] = logarithm(around.squared_unit / USUAL_SQUARED_UNIT)
        inputs[MISFIT] = logarithm(around.misfit + LEAST_INPUT)
        inputs[SIBLINGS] = logarithm(around.siblings + LEAST_INPUT)
        inputs[RECENT_SIBLINGS] = logarithm(self.recent_siblings + LEAST_INPUT)
        found: cython.int = 0
        later: cython.double = 1
        for child in range(CHILDREN):
            bit: cython.int = byte >> child & 1
            later -= self.shares[child]
            inputs[SHARE] = logarithm(CHILDREN * self.shares[child])
            inputs[ADJACENT] = (found >> (child ^ 1) & 1) + (found >> (child ^ 2) & 1) + (found >> (child ^ 4) & 1)
            if found:
                inputs[ODDS] = 0
                bit = self.model.decide(bit, ANY_FURTHER, FURTHER + child)
            elif child < CHILDREN - 1:
                inputs[ODDS] = logarithm(self.shares[child] / later)
                bit = self.model.decide(bit, ANY_FIRST, FIRST + child)
            else:
                bit = 1  # a node has at least one child
            found |= bit << child
        return found

    def learn_shares(self, around: Surroundings, byte: cython.int) -> cython.void:
        count: cython.double = 0
        for child in range(CHILDREN):
            count += byte >> child & 1
        self.recent_siblings += (count - 1 + TINY - self.recent_siblings) * RECENT_RATE
        self.nodes += 1
        rate = SHARES_RATE * learning_rate(self.nodes)
        for child in range(CHILDREN):
            change = ((byte >> child & 1) / count - self.shares[child]) * rate
            for k in range(FEATURES):
                self.weights[k] += change * around.features[child][k]
