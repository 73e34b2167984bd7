# cython: language_level=3, infer_types=True, auto_pickle=False
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type, var-annotated"
# ruff: noqa: F821
"""Codes each normal as a flip and two indices: its place on a square grid over the equal-area map about its prediction.

Each binary decision gets its chance from logistic regression, which learns as it codes. residuals.pxd lists the inputs.
"""

import cython
import numpy as np
from cython.cimports.libc.math import sqrt
from cython.cimports.pcacodec.core.bits import Bits
from cython.cimports.pcacodec.core.frames import Vector, dot, from_disc, scaled, to_disc
from cython.cimports.pcacodec.core.logistic import LOGITS_A_NAT, Logistic, logarithm
from cython.cimports.pcacodec.normals.predictor import FLIPPED, MISS, Predictor, X, Y, Z
from cython.cimports.pcacodec.normals.tilts import BY_POSITIONS, BY_RING, ESTIMATES

FIRST_FLIP_WEIGHTS = (0, 1, 0.375, 0.125, 0.125)
FIRST_LONGER_WEIGHTS = (0, 1.75, 0.375, 0.375, 0, 0.25, 0.25, 0, 0.25)
FIRST_TOP_BIT_WEIGHTS = (-1.25, 0.375, 0.125, 0, -0.125, 0, 0.25)
FIRST_BIAS_A_LENGTH = -1.75

LEAST_SIZE = cython.declare(cython.double, 0.125)  # in steps: is added before a logarithm
LEAST_SHARE = cython.declare(cython.double, 0.01)  # likewise
RECENT_RATE = cython.declare(cython.double, 0.0625)  # how fast the running means move
TINY = cython.declare(cython.double, 1e-30)  # keeps them from becoming subnormal, which is slow

# The encoder's choices.
ROUND_UP_FROM = cython.declare(cython.double, 0.53)
LAMBDA = cython.declare(cython.double, 0.17)  # squared steps for a nat
SIGN_NATS = cython.declare(cython.double, 0.7)


class ResidualCoder:
    """Each `code_` method writes its last argument, or ignores it and reads one."""

    def __init__(self, bits: Bits) -> None:
        weights: dict = {
            ANY_FLIP: FIRST_FLIP_WEIGHTS,
            ANY_LONGER: FIRST_LONGER_WEIGHTS,
            ANY_TOP_BIT: FIRST_TOP_BIT_WEIGHTS,
        }
        weights |= {LONGER + own: [FIRST_BIAS_A_LENGTH * (own % MAX_LENGTH)] for own in range(2 * MAX_LENGTH)}
        self.bits, self.model = bits, Logistic(bits, weights)

    def code_rows(
        self, predictor: Predictor, rows: range, step: cython.double, mix: np.ndarray, normals: np.ndarray | None
    ) -> np.ndarray:
        """Codes those of the rows that are not yet known. `normals` are the encoder's, for all the predictor's points.

        Returns what the encoder can learn the mix from: for each row and axis, the estimated tilts and the true one.
        """
        count = predictor.known.shape[0]
        if not 0 <= rows.start < rows.stop <= count or len(mix) != ESTIMATES:
            raise ValueError("the rows or the mix do not fit the predictor")
        if self.bits.encoding and (normals is None or normals.shape != (count, 3)):
            raise ValueError("each point must have a normal")
        start: cython.Py_ssize_t = rows.start
        stop: cython.Py_ssize_t = rows.stop
        factors: cython.double[::1] = mix
        source: cython.const[cython.double][:, :] = normals
        result = np.empty((len(rows), 2, ESTIMATES + 1))
        samples: cython.double[:, :, ::1] = result
        coded: cython.Py_ssize_t = 0
        true = Vector(0, 0, 1)
        with cython.nogil:
            for row in range(start, stop):
                if predictor.known[row, MISS] >= 0:
                    continue
                if self.bits.encoding:
                    true = Vector(source[row, X], source[row, Y], source[row, Z])
                predictor.predict(row, cython.address(factors[0]))
                self.code_point(predictor, row, step, true)
                for k in range(ESTIMATES):
                    samples[coded, X, k], samples[coded, Y, k] = predictor.tilts.x[k], predictor.tilts.y[k]
                tilt = to_disc(predictor.guess, true)
                samples[coded, X, ESTIMATES], samples[coded, Y, ESTIMATES] = tilt.x, tilt.y
                coded += 1
        self.bits.check()
        return result[:coded]

    def code_point(
        self, predictor: Predictor, row: cython.Py_ssize_t, step: cython.double, true: Vector
    ) -> cython.void:
        flipped = self.code_flip(predictor, dot(true, predictor.frame.w) < 0)
        residual = to_disc(predictor.frame, true)
        self.set_inputs(predictor, step)
        first = self.code_index(0, residual.x / step)
        self.model.inputs[FIRST_INDEX] = logarithm(abs(first) + 2 * LEAST_SIZE) - self.model.inputs[MISSES]
        x, y = first * step, self.code_index(1, residual.y / step) * step

        normal, miss = scaled(from_disc(predictor.frame, x, y), 1 - 2 * flipped), sqrt(x * x + y * y)
        predictor.known[row, X], predictor.known[row, Y], predictor.known[row, Z] = normal.x, normal.y, normal.z
        predictor.known[row, MISS], predictor.known[row, FLIPPED] = miss, flipped
        self.recent_miss += (miss + TINY - self.recent_miss) * RECENT_RATE
        self.recent_flips += (flipped + TINY - self.recent_flips) * RECENT_RATE

    def code_flip(self, predictor: Predictor, flipped: cython.int) -> cython.int:
        inputs = self.model.inputs
        for k in range(INPUTS):
            inputs[k] = k == BIAS
        inputs[OPPOSED] = logarithm(predictor.opposed + LEAST_SHARE)
        inputs[FLIPPED_NEARBY] = logarithm(predictor.flipped + LEAST_SHARE)
        inputs[FLIPPED_LATELY] = logarithm(self.recent_flips + LEAST_SHARE)
        inputs[CREASE] = logarithm(predictor.spread_u + LEAST_SHARE)
        return self.model.decide(flipped, ANY_FLIP, FLIP)

    def set_inputs(self, predictor: Predictor, step: cython.double) -> cython.void:
        inputs = self.model.inputs
        inputs[MISSES] = predictor.miss
        inputs[SPREAD_U] = sqrt(predictor.spread_u)
        inputs[SPREAD_V] = sqrt(predictor.spread_v)
        inputs[RECENT] = self.recent_miss
        inputs[RING_DISSENT] = dissent(predictor, BY_RING)
        inputs[PATCH_DISSENT] = dissent(predictor, BY_POSITIONS)
        for k in range(MISSES, SUPPORT):
            inputs[k] = logarithm(inputs[k] / step + LEAST_SIZE)
        for k in range(SPREAD_U, SUPPORT):
            inputs[k] -= inputs[MISSES]
        inputs[SUPPORT] = logarithm(predictor.weight * LEAST_SIZE + LEAST_SHARE)

    def code_index(self, axis: cython.int, residual: cython.double) -> cython.int:
        """`residual` is in steps."""
        size = self.code_size(axis, self.quantise(axis, abs(residual)) if self.bits.encoding else 0)
        return -size if size and self.bits.code(residual < 0, 0) else size

    def quantise(self, axis: cython.int, size: cython.double) -> cython.int:
        """The encoder's choice. Between 0 and 1 it weighs the squared error against the bits."""
        if size >= 2 - ROUND_UP_FROM:
            return cython.cast(cython.int, size + 1 - ROUND_UP_FROM)
        logit: cython.double = self.model.logit(ANY_LONGER, LONGER + axis * MAX_LENGTH)
        further_nats = SIGN_NATS - logit / LOGITS_A_NAT
        return 2 * size - 1 > LAMBDA * further_nats

    def code_size(self, axis: cython.int, size: cython.int) -> cython.int:
        """An Exp-Golomb code, of which the length and the bit below the leading one are modelled."""
        number, first_set = size + 1, axis * MAX_LENGTH
        length: cython.int = 0
        while length < MAX_LENGTH and self.model.decide(number >> length > 1, ANY_LONGER, LONGER + first_set + length):
            length += 1
        result: cython.int = 1
        for place in range(length - 1, -1, -1):
            bit: cython.int = number >> place & 1
            if result == 1:
                result = 2 + self.model.decide(bit, ANY_TOP_BIT, TOP_BIT + first_set + place)
            else:
                result = 2 * result + self.bits.code(bit, 0)
        return result - 1


def dissent(predictor: Predictor, estimate: cython.int) -> cython.double:
    x, y = predictor.tilts.x[estimate] - predictor.tilt_x, predictor.tilts.y[estimate] - predictor.tilt_y
    return sqrt(x * x + y * y)
