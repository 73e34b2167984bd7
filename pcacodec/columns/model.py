# cython: language_level=3, auto_pickle=False
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""The adaptive model of one column of int64 numbers. It starts from nothing and learns as it codes.

A number's residual, which is its difference from a prediction, becomes a few binary decisions: zero, sign, bit length,
and the bits below the leading one. Each decision is coded by context mixing: several contexts each have a counter for
it, and a weighted sum of the counters' logits is the decision's logit. The contexts are drawn from this column's past
and from three guides, which are columns that were coded before it. model.pxd lists them, and the regression's inputs.

The format fixes all of this: see docs/format/columns.md. Floats are only added, multiplied and divided, which IEEE 754
defines exactly. Numbers are held as unsigned integers, because their sums must wrap, and in C only those do.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint32_t, uint64_t
from cython.cimports.pcacodec.core.bits import MAX_LOGIT, Bits, chance, log_odds

from pcacodec.columns.costs import decision_costs
from pcacodec.columns.trace import BY_NOTHING, BY_REGRESSION, HISTORY, Trace

FIRST_WEIGHT = cython.declare(cython.float, 0.3)
LEARNING_RATE = cython.declare(cython.float, 2.0**-15)  # of the mixing weights
MEAN_MEMORY = cython.declare(cython.double, 0.875)  # what the running mean of the numbers keeps at each row
FIT_MEMORY = cython.declare(cython.double, 0.97)  # what the regression's sums keep at each solving
RIDGE = cython.declare(cython.double, 0.5)  # draws the regression's weights towards zero
TINY = cython.declare(cython.double, 1e-30)  # keeps decaying sums from becoming subnormal, which is slow
MAX_PREDICTION = cython.declare(cython.double, 1e18)

STRETCH = cython.declare(cython.float[STRETCH_SIZE])  # a probability's logit
SQUASH = cython.declare(cython.float[SQUASH_SIZE])  # a logit's probability
RATES = cython.declare(cython.int[RATES_SIZE])  # how far a counter moves, in 1/65536, by the decisions it has seen
LENGTHS = cython.declare(uint8_t[LENGTHS_SIZE])
OCTAVES = cython.declare(uint8_t[CLASSES])  # of a class: twice the bit length, plus one if it is negative


def code_column(
    bits: Bits | None, numbers: np.ndarray, predictor: int, depth: int, guides: list[Trace]
) -> tuple[Trace, float]:
    """Encodes `numbers` or decodes into them. Without `bits`, it only estimates the bits that encoding would take.

    Of a residual's bits below the leading one, `depth` are modelled. The others are taken to be noise.
    """
    trace = Trace.blank(len(numbers))
    column: uint64_t[::1] = numbers.view(np.uint64)
    own: Rows = rows_of(trace, len(numbers))
    guide_rows = cython.declare(Rows[GUIDES])
    for guide in range(GUIDES):
        guide_rows[guide] = rows_of(guides[guide], len(numbers))
    follows: cython.bint = predictor != BY_NOTHING
    regresses: cython.bint = predictor == BY_REGRESSION
    mixer: Mixer = Mixer(bits, len(numbers), signed=follows, depth=depth)
    regression: Regression = Regression()
    previous: uint64_t = 0
    row: cython.Py_ssize_t
    with cython.nogil:
        for row in range(column.shape[0]):
            if bits is not None and bits.failed:
                break
            predicted: uint64_t = previous if follows else 0
            if regresses:
                regression.set_inputs(own, guide_rows, row)
                predicted += cython.cast(uint64_t, regression.predict())
            mixer.set_contexts(own, guide_rows, row, previous)
            residual: uint64_t = mixer.code_residual(column[row] - predicted)
            number: uint64_t = predicted + residual

            column[row] = number
            own.classes[row] = class_of(residual)
            own.changes[row] = cython.cast(int64_t, number - previous) if row else 0
            mixer.track_length(bit_length(size_of(residual)))
            if regresses:
                regression.learn(own.changes[row], cython.cast(int64_t, residual))
            previous = number
    if bits is not None:
        bits.check()
    return trace, mixer.cost


def rows_of(trace: Trace, count: cython.Py_ssize_t) -> Rows:
    classes: uint8_t[::1] = trace.classes
    changes: cython.float[::1] = trace.changes
    first: cython.Py_ssize_t = HISTORY
    if not classes.shape[0] == changes.shape[0] == first + count:
        raise ValueError("a guide must have as many rows as its column")
    return Rows(classes=cython.address(classes[first]), changes=cython.address(changes[first]))


class Regression:
    """Running least squares, in which a row counts less the worse it was predicted."""

    def set_inputs(self, own: Rows, guides: cython.pointer[cython.const[Rows]], row: cython.Py_ssize_t) -> cython.void:
        self.inputs[CHANGE_OF_A] = guides[A].changes[row]
        self.inputs[CHANGE_OF_B] = guides[B].changes[row]
        self.inputs[CHANGE_OF_C] = guides[C].changes[row]
        self.inputs[LAST_CHANGE_OF_A] = guides[A].changes[row - 1]
        self.inputs[LAST_CHANGE_OF_B] = guides[B].changes[row - 1]
        self.inputs[LAST_CHANGE] = own.changes[row - 1]
        self.inputs[SECOND_LAST_CHANGE] = own.changes[row - 2]
        self.inputs[OFFSET_OF_MEAN] = (self.inputs[OFFSET_OF_MEAN] - own.changes[row - 1]) * MEAN_MEMORY + TINY

    def predict(self) -> int64_t:
        """The change, rounded."""
        change: cython.double = 0
        k: cython.int
        for k in range(INPUTS):
            change += self.weights[k] * self.inputs[k]
        if not -MAX_PREDICTION < change < MAX_PREDICTION:
            return 0
        return cython.cast(int64_t, change + 0.5 if change > 0 else change - 0.5)

    def learn(self, change: cython.double, error: cython.double) -> cython.void:
        j: cython.int
        k: cython.int
        trust: cython.double = 1 / (1 + error * error + self.typical_error * self.typical_error)
        capped_error: cython.double = min(abs(error), 4 * self.typical_error + 1)  # one outlier moves it little
        self.typical_error += (capped_error + 0.01 - self.typical_error) * 0.125
        inputs = cython.declare(cython.double[INPUTS], self.inputs)  # a copy, which can stay in registers
        for j in range(INPUTS):
            weighted: cython.double = inputs[j] * trust
            self.correlations[j] += weighted * change
            for k in range(INPUTS):
                self.covariances[j][k] += weighted * inputs[k]
        self.seen += 1
        if self.seen % SOLVE_EVERY == 0:
            self.solve()

    def solve(self) -> cython.void:
        """One Gauss-Seidel sweep over the normal equations, and some forgetting."""
        j: cython.int
        k: cython.int
        for j in range(INPUTS):
            rest: cython.double = self.correlations[j]
            for k in range(INPUTS):
                rest -= self.covariances[j][k] * self.weights[k]
            self.weights[j] += (rest - RIDGE * self.weights[j]) / (self.covariances[j][j] + RIDGE)
        for j in range(INPUTS):
            self.correlations[j] = self.correlations[j] * FIT_MEMORY + TINY
            for k in range(INPUTS):
                self.covariances[j][k] = self.covariances[j][k] * FIT_MEMORY + TINY


class Mixer:
    """Codes residuals. Each `code_` method writes its first argument, or ignores it and reads one, and returns it."""

    def __init__(self, bits: Bits | None, count: int, signed: bool, depth: int) -> None:
        self.bits, self.signed, self.depth = bits, signed, depth
        if bits is None:
            self.costs = decision_costs()
        self.mask = (1 << min(count.bit_length() + 4, MAX_COUNTER_BITS)) - 1  # at least 16 counters a row
        self.counters = np.zeros(self.mask + 1, np.uint32)
        self.usual_length = 16
        weight_set: cython.int
        context: cython.int
        for weight_set in range(WEIGHT_SETS):
            for context in range(CONTEXTS):
                self.weights[weight_set][context] = FIRST_WEIGHT

    def set_contexts(
        self, own: Rows, guides: cython.pointer[cython.const[Rows]], row: cython.Py_ssize_t, previous: uint64_t
    ) -> cython.void:
        a: uint32_t = guides[A].classes[row]
        b: uint32_t = guides[B].classes[row]
        c: uint32_t = guides[C].classes[row]
        last: uint32_t = own.classes[row - 1]
        self.hashes[BY_RECENT_SIZE] = hash_context(BY_RECENT_SIZE, 0, self.recent_length >> 3, OCTAVES[a] >> 1)
        self.hashes[BY_OWN_PAST] = hash_context(BY_OWN_PAST, 0, last, own.classes[row - 2])
        self.hashes[BY_GUIDE_A] = hash_context(BY_GUIDE_A, OCTAVES[last], guides[A].classes[row - 1], a)
        self.hashes[BY_ALL_GUIDES] = hash_context(BY_ALL_GUIDES, OCTAVES[c], b, a)
        self.hashes[BY_PREVIOUS_NUMBER] = hash_context(BY_PREVIOUS_NUMBER, class_of(previous), OCTAVES[b], OCTAVES[c])

    def code_residual(self, residual: uint64_t) -> uint64_t:
        if self.decide(residual == 0, ZERO_NODE, ZERO_WEIGHTS):
            return 0
        negative: cython.int = self.decide(is_negative(residual), SIGN_NODE, SIGN_WEIGHTS) if self.signed else 0
        size: uint64_t = -residual if negative else residual
        size = self.code_mantissa(size, self.code_length(bit_length(size), negative), negative)
        return -size if negative else size

    def code_length(self, length: cython.int, negative: cython.int) -> cython.int:
        """Steps up or down from the usual length, with a decision for each step."""
        guess: cython.int = (self.usual_length + 12) >> 4
        node: uint32_t = NEGATIVE_NODES * negative + NODES_A_LENGTH * guess
        if guess == 1 or self.decide(length >= guess, node + AT_LEAST_NODE, AT_LEAST_WEIGHTS + guess):
            while guess < MAX_LENGTH and self.decide(length > guess, node + LONGER_NODE, LONGER_WEIGHTS + guess):
                guess, node = guess + 1, node + NODES_A_LENGTH
        else:
            guess, node = guess - 1, node - NODES_A_LENGTH
            while guess > 1 and self.decide(length < guess, node + SHORTER_NODE, SHORTER_WEIGHTS + guess):
                guess, node = guess - 1, node - NODES_A_LENGTH
        return guess

    def code_mantissa(self, size: uint64_t, length: cython.int, negative: cython.int) -> uint64_t:
        """The bits below the leading one, from the highest. Each modelled one has a node for the bits above it."""
        first_node: uint32_t = scramble(2 * length + negative)
        first_set: cython.int = MANTISSA_WEIGHTS + min(length, MANTISSA_LENGTHS - 1)
        so_far: uint64_t = 1
        place: cython.int
        for place in range(1, length):
            bit: cython.int = size >> (length - 1 - place) & 1
            if place <= self.depth:
                weight_set: cython.int = first_set + MANTISSA_LENGTHS * min(place, MANTISSA_PLACES - 1)
                bit = self.decide(bit, first_node + cython.cast(uint32_t, so_far), weight_set)
            elif self.bits is not None:
                bit = self.bits.code(bit, 0)
            else:
                self.cost += 1
            so_far = 2 * so_far + bit
        return so_far

    def track_length(self, length: cython.int) -> cython.void:
        self.recent_length += (16 * length - self.recent_length) >> 2
        if length:
            self.usual_length += (16 * length - self.usual_length) >> 2

    def decide(self, bit: cython.int, node: uint32_t, weight_set: cython.int) -> cython.int:
        """Codes one decision, and learns from it."""
        k: cython.int
        counters = cython.declare(cython.pointer[uint32_t][CONTEXTS])
        logits = cython.declare(cython.float[CONTEXTS])
        weights: cython.p_float = self.weights[weight_set]
        mixed: cython.float = 0
        for k in range(CONTEXTS):
            counters[k] = cython.address(self.counters[(self.hashes[k] + node) & self.mask])
            logits[k] = STRETCH[(counters[k][0] >> (32 - STRETCH_BITS)) ^ (STRETCH_SIZE // 2)]
            mixed += weights[k] * logits[k]
        logit: cython.int = cython.cast(cython.int, min(max(mixed, -MAX_LOGIT), MAX_LOGIT))

        if self.bits is not None:
            bit = self.bits.code(bit, logit)
        else:
            self.cost += self.costs[MAX_LOGIT + (logit if bit else -logit)]

        step: cython.float = (bit - SQUASH[MAX_LOGIT + logit]) * LEARNING_RATE
        for k in range(CONTEXTS):
            weights[k] += step * logits[k]
            counters[k][0] = count_bit(counters[k][0], bit)
        return bit


def count_bit(counter: uint32_t, bit: cython.int) -> uint32_t:
    """The counter with its probability moved towards the bit."""
    seen: uint32_t = counter & MAX_SEEN
    target: int64_t = PROBABILITY_HALF - 1 if bit else -PROBABILITY_HALF
    move: int64_t = (target - (cython.cast(int32_t, counter) >> PROBABILITY_SHIFT)) * RATES[seen] >> 16
    return counter + (cython.cast(uint32_t, move) << PROBABILITY_SHIFT) + (seen < MAX_SEEN)


def is_negative(number: uint64_t) -> cython.bint:
    return cython.cast(int64_t, number) < 0


def size_of(number: uint64_t) -> uint64_t:
    return -number if is_negative(number) else number


def bit_length(size: uint64_t) -> cython.int:
    length: cython.int = 0
    while size >= LENGTHS_SIZE:
        size, length = size >> LOOKUP_BITS, length + LOOKUP_BITS
    return length + LENGTHS[size]


def class_of(number: uint64_t) -> uint32_t:
    """A byte for a number: its size, exactly if it is small and else in half octaves, and then its sign."""
    size: uint64_t = size_of(number)
    if size >= EXACT_SIZES:
        length: cython.int = bit_length(size)
        half_octaves: cython.int = 2 * (length - bit_length(EXACT_SIZES)) + (size >> (length - 2) & 1)
        size = min(EXACT_SIZES + half_octaves, CLASSES // 2 - 1)
    return 2 * size + is_negative(number)


def hash_context(context: uint32_t, high: uint32_t, middle: uint32_t, low: uint32_t) -> uint32_t:
    """Of four bytes."""
    return scramble(context << 24 | high << 16 | middle << 8 | low)


def scramble(key: uint32_t) -> uint32_t:
    """Multiplicative hashing."""
    return (key + 1) * cython.cast(uint64_t, 0x1E3779B97F4A7C15) >> 36


def _fill_tables() -> None:
    k: cython.int
    for k in range(STRETCH_SIZE):
        STRETCH[k] = log_odds(k << (16 - STRETCH_BITS))
    for k in range(SQUASH_SIZE):
        SQUASH[k] = chance(k - MAX_LOGIT) / 65536.0
    for k in range(RATES_SIZE):
        RATES[k] = 2 * 65536 // (2 * k + 3)  # 1 / (seen + 1.5)
    for k in range(1, LENGTHS_SIZE):
        LENGTHS[k] = LENGTHS[k >> 1] + 1
    for k in range(CLASSES):
        size: cython.int = k >> 1
        length: cython.int = LENGTHS[size] if size < EXACT_SIZES else LENGTHS[EXACT_SIZES] + (size - EXACT_SIZES) // 2
        OCTAVES[k] = 2 * length + (k & 1)


_fill_tables()
