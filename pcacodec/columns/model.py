# cython: language_level=3
# mypy: disable-error-code="valid-type"
"""The adaptive model of one column of int64 numbers. It starts from nothing and learns as it codes.

Each number's difference from a prediction becomes a few binary decisions: zero, sign, bit length, leading bits. Each
decision mixes the counts of several contexts, drawn from this column's past and from three guides: columns that were
coded before it. Floats here are only added, multiplied and divided, which IEEE 754 fixes exactly.
"""

import cython
import numpy as np
from cython.cimports.pcacodec.core.bits import Bits, chance, log_odds

from pcacodec.columns.trace import BY_NOTHING, BY_REGRESSION, Trace

CONTEXTS = cython.declare(cython.int, 5)


@cython.final
@cython.cclass
class Regression:
    """Running least squares, in which a sample counts less the worse it was predicted."""

    features: cython.double[8]
    weights: cython.double[8]
    products: cython.double[64]
    targets: cython.double[8]
    scale: cython.double
    seen: cython.int

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def predict(self) -> cython.double:
        total: cython.double = 0
        k: cython.int
        for k in range(8):
            total += self.weights[k] * self.features[k]
        return total if -1e18 < total < 1e18 else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def learn(self, target: cython.double, error: cython.double) -> cython.void:
        j: cython.int
        k: cython.int
        x = cython.declare(cython.double[8])
        trust: cython.double = 1 / (1 + error * error + self.scale * self.scale)
        self.scale += (min(max(error, -error), 4 * self.scale + 1) + 0.01 - self.scale) * 0.125
        for k in range(8):
            x[k] = self.features[k]
        for j in range(8):
            weighted: cython.double = x[j] * trust
            self.targets[j] += weighted * target
            for k in range(8):
                self.products[8 * j + k] += weighted * x[k]
        self.seen += 1
        if self.seen & 7 == 0:
            self.solve()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def solve(self) -> cython.void:
        """One Gauss-Seidel sweep, and some forgetting. The tiny terms keep sums from becoming denormal."""
        j: cython.int
        k: cython.int
        for j in range(8):
            rest: cython.double = self.targets[j]
            for k in range(8):
                rest -= self.products[8 * j + k] * self.weights[k]
            self.weights[j] += (rest - 0.5 * self.weights[j]) / (self.products[9 * j] + 0.5)
            self.targets[j] = self.targets[j] * 0.97 + 1e-30
        for k in range(64):
            self.products[k] = self.products[k] * 0.97 + 1e-30


@cython.final
@cython.cclass
class Mixer:
    """Codes numbers under the contexts in `slots`. Without a coder it only adds up what they would cost."""

    bits: Bits
    coding: cython.bint
    counts: cython.uint[::1]  # a chance in the high 22 bits, less one half, and a count in the low 8
    mask: cython.uint
    slots: cython.uint[5]
    weights: cython.float[:, ::1]
    cost: cython.double

    def __init__(self, bits: Bits | None, count: int) -> None:
        self.bits, self.coding = bits, bits is not None
        self.mask = (1 << min(18, count.bit_length() + 4)) - 1
        self.counts = np.zeros(self.mask + 1, np.uint32)
        self.weights = np.full((512, CONTEXTS), 0.3, np.float32)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def decide(self, bit: cython.int, node: cython.uint, kind: cython.int) -> cython.int:
        k: cython.int
        cells = cython.declare(cython.p_uint[5])
        inputs = cython.declare(cython.float[5])
        weights: cython.p_float = cython.address(self.weights[kind, 0])
        total: cython.float = 0
        for k in range(5):
            cells[k] = cython.address(self.counts[(self.slots[k] + node) & self.mask])
            inputs[k] = STRETCH[(cells[k][0] >> 20) ^ 2048]
            total += weights[k] * inputs[k]
        logit: cython.int = cython.cast(cython.int, min(max(total, -3072), 3072))
        one: cython.float = SQUASH[logit + 3072]
        if self.coding:
            bit = self.bits.code(bit, logit)
        else:
            self.cost += COST[3072 + (logit if bit else -logit)]
        error: cython.float = (bit - one) * LEARNING
        for k in range(5):
            weights[k] += error * inputs[k]
            cell: cython.int = cells[k][0]
            seen: cython.int = cell & 255
            gap: cython.longlong = (2097151 if bit else -2097152) - (cell >> 10)
            cells[k][0] = cell + (cython.cast(cython.int, gap * RATES[seen] >> 16) << 10) + (seen < 255)
        return bit

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def code(
        self, value: cython.longlong, signed: cython.bint, usual: cython.int, depth: cython.int
    ) -> cython.longlong:
        """The search for the bit length starts at `usual`. Bits below the `depth` leading ones are not modelled."""
        if self.decide(value == 0, 0, 0):
            return 0
        negative: cython.int = self.decide(value < 0, 1, 1) if signed else 0
        size: cython.ulonglong = -value if negative else value
        wanted: cython.int = bit_length(size)
        node: cython.uint = 200 * negative
        length: cython.int = usual
        if length == 1 or self.decide(wanted >= length, node + 3 * length, 2 + length):
            while length < 64 and self.decide(wanted > length, node + 3 * length + 1, 70 + length):
                length += 1
        else:
            length -= 1
            while length > 1 and self.decide(wanted < length, node + 3 * length + 2, 140 + length):
                length -= 1
        result: cython.ulonglong = 1
        k: cython.int
        node = scramble(2 * length + negative)
        for k in range(1, length):
            bit: cython.int = size >> (length - 1 - k) & 1
            if k <= depth:
                bit = self.decide(bit, node + cython.cast(cython.uint, result), 210 + 8 * min(k, 32) + min(length, 7))
            elif self.coding:
                bit = self.bits.code(bit, 0)
            else:
                self.cost += 1
            result = 2 * result + bit
        return -result if negative else result


def code_column(
    bits: Bits | None, numbers: np.ndarray, predictor: int, depth: int, guides: list[Trace]
) -> tuple[Trace, float]:
    """Encodes `numbers` or decodes into them. Without `bits`, returns the bits that encoding would take."""
    trace = Trace.blank(len(numbers))
    values: cython.longlong[::1] = numbers
    symbols: cython.uchar[::1] = trace.symbols
    changes: cython.float[::1] = trace.changes
    guide_symbols = cython.declare(cython.p_uchar[3])
    guide_changes = cython.declare(cython.p_float[3])
    k: cython.int
    for k in range(3):
        assert len(guides[k].symbols) == len(guides[k].changes) == len(trace.symbols)
        some_symbols: cython.uchar[::1] = guides[k].symbols
        some_changes: cython.float[::1] = guides[k].changes
        guide_symbols[k], guide_changes[k] = cython.address(some_symbols[0]), cython.address(some_changes[0])
    mixer: Mixer = Mixer(bits, len(numbers))
    regression: Regression = Regression()
    differences: cython.bint = predictor != BY_NOTHING
    regresses: cython.bint = predictor == BY_REGRESSION
    leading: cython.int = depth
    previous: cython.longlong = 0
    lag: cython.double = 0  # how far the running mean of the numbers lies from the previous one
    lengths: cython.int = 0  # the running mean of recent bit lengths, in sixteenths
    usual: cython.int = 16  # the same, without the zeros
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(2, values.shape[0] + 2):
            if mixer.coding and mixer.bits.failed:
                break  # the stream has run out, which `finish` will report
            a: cython.uint = guide_symbols[0][i]
            b: cython.uint = guide_symbols[1][i]
            c: cython.uint = guide_symbols[2][i]
            last: cython.uint = symbols[i - 1]
            mixer.slots[0] = scramble(lengths >> 3 << 8 | ROUGH[a] >> 1)
            mixer.slots[1] = scramble(1 << 24 | last << 8 | symbols[i - 2])
            mixer.slots[2] = scramble(2 << 24 | ROUGH[last] << 16 | guide_symbols[0][i - 1] << 8 | a)
            mixer.slots[3] = scramble(3 << 24 | ROUGH[c] << 16 | b << 8 | a)
            mixer.slots[4] = scramble(4 << 24 | symbol_of(previous) << 16 | ROUGH[b] << 8 | ROUGH[c])
            predicted: cython.longlong = previous if differences else 0
            if regresses:
                lag = (lag - changes[i - 1]) * 0.875 + 1e-30
                for k in range(3):
                    regression.features[k] = guide_changes[k][i]
                regression.features[3], regression.features[4] = guide_changes[0][i - 1], guide_changes[1][i - 1]
                regression.features[5], regression.features[6] = changes[i - 1], changes[i - 2]
                regression.features[7] = lag
                change: cython.double = regression.predict()
                predicted += cython.cast(cython.longlong, change + 0.5 if change > 0 else change - 0.5)
            error: cython.longlong = mixer.code(values[i - 2] - predicted, differences, (usual + 12) >> 4, leading)
            values[i - 2] = predicted + error
            symbols[i], changes[i] = symbol_of(error), predicted + error - previous if i > 2 else 0
            previous = predicted + error
            if regresses:
                regression.learn(changes[i], error)
            length: cython.int = 16 * bit_length(-error if error < 0 else error)
            lengths += (length - lengths) >> 2
            if error:
                usual += (length - usual) >> 2
    return trace, mixer.cost


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def bit_length(size: cython.ulonglong) -> cython.int:
    length: cython.int = 0
    while size > 4095:
        size, length = size >> 12, length + 12
    return length + LENGTHS[size]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def symbol_of(value: cython.longlong) -> cython.uint:
    """A byte for a number: its sign, and its size exactly up to 15 and then in half octaves."""
    size: cython.ulonglong = -value if value < 0 else value
    if size > 15:
        length: cython.int = bit_length(size)
        size = min(6 + 2 * length + cython.cast(cython.int, size >> (length - 2) & 1), 127)
    return 2 * size + (value < 0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def scramble(context: cython.uint) -> cython.uint:
    return (context + 1) * cython.cast(cython.ulonglong, 0x1E3779B97F4A7C15) >> 36


LEARNING = cython.declare(cython.float, 2.0**-15)
STRETCH = cython.declare(cython.float[4096])
LENGTHS = cython.declare(cython.uchar[4096])
SQUASH = cython.declare(cython.float[6145])
COST = cython.declare(cython.float[6145])
RATES = cython.declare(cython.int[256])
ROUGH = cython.declare(cython.uchar[256])  # a symbol's sign and octave


def _fill_tables() -> None:
    k: cython.int
    for k in range(4096):
        STRETCH[k], LENGTHS[k] = log_odds(16 * k), LENGTHS[k >> 1] + 1 if k else 0
    for k in range(6145):
        SQUASH[k] = chance(k - 3072) / 65536.0
    costs: cython.double[::1] = np.logaddexp(0, np.arange(3072, -3073, -1) / 256) / np.log(2) + 0.01  # time costs too
    for k in range(6145):
        COST[k] = costs[k]
    for k in range(256):
        RATES[k] = 131072 // (2 * k + 3)
        ROUGH[k] = 2 * (LENGTHS[k >> 1] if k < 32 else (k >> 2) - 3) + (k & 1)


_fill_tables()
