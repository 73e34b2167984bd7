"""A second decoder, in plain Python. It follows the pages in docs/format/, and uses nothing of the package."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

SLOTS = 2**24
LEVELS = range(49)


def table_of(weights):
    sums = [0.0, *accumulate(weights)]
    scale = (SLOTS - len(weights)) / sums[-1]
    return [math.floor(total * scale) + symbol for symbol, total in enumerate(sums[:-1])] + [SLOTS]


def octet_weights(p):
    return [math.prod(p if octet >> place & 1 else 1 - p for place in range(8)) for octet in range(256)]


ODDS = accumulate([1.0] + [1.0039138893383475] * 3072, lambda odds, factor: odds * factor)
SURPRISE = [1 / (1 + odds) for odds in ODDS]
SINGLE = [table_of([1 - p, p]) for p in SURPRISE[::64]]
OCTET = [table_of(octet_weights(p)) for p in SURPRISE[::64]]
GROWTH = table_of([1 / (1 + 5 * abs(symbol - 23) ** 3) for symbol in range(47)])
CHANCES = [round(65536 * (SURPRISE[-logit] if logit < 0 else 1 - SURPRISE[logit])) for logit in range(-3072, 3073)]


def chance(logit):
    return CHANCES[min(max(logit, -3072), 3072) + 3072]


def log_odds(chance):
    return bisect_left(CHANCES, 16 * (chance // 16) + 8) - 3072


@dataclass
class Context:
    frequency: int = 2**23
    seen: int = 0


class PlainBits:
    """entropy-coder.md"""

    def __init__(self, payload):
        self.words = [int.from_bytes(payload[at : at + 4], "little") for at in range(0, len(payload), 4)]
        self.state = 0
        self.refill()
        self.refill()
        counts, length = [0] * self.pop_uniform(50), 0
        while len(counts) < len(LEVELS):
            length += self.pop(GROWTH) - 23
            counts.append(length if length < 2 else 2 ** (length - 1) + self.pop_uniform(2 ** (length - 1)))
        self.queues = []
        for level, count in enumerate(counts):
            octets = [self.pop(OCTET[level]) for _ in range(64 * count)]
            self.queues.append(deque(octet >> place & 1 for octet in octets for place in range(8)))

    def refill(self):
        if self.state < 2**32 and self.words:
            self.state = self.state * 2**32 + self.words.pop()

    def pop(self, start):
        slot = self.state % SLOTS
        symbol = bisect_right(start, slot) - 1
        self.state = self.state // SLOTS * (start[symbol + 1] - start[symbol]) + slot - start[symbol]
        self.refill()
        return symbol

    def pop_uniform(self, symbols):
        return self.pop([symbol * (SLOTS // symbols) for symbol in range(symbols)] + [SLOTS])

    def bit(self, logit):
        level = (min(abs(logit), 3072) + 32) // 64
        flag = self.queues[level].popleft() if self.queues[level] else self.pop(SINGLE[level])
        return flag if logit <= 0 else 1 - flag

    def plain(self, length):
        return sum(self.bit(0) << place for place in reversed(range(length)))

    def adaptive(self, context):
        bit = self.bit(log_odds(context.frequency // 256))
        context.frequency += math.trunc((bit * (2**24 - 1) - context.frequency) / (context.seen + 2))
        context.seen = min(context.seen + 1, 255)
        return bit

    def number(self, contexts):
        length = 0
        while length < 63 and self.adaptive(contexts[length]):
            length += 1
        if length == 0:
            return 0
        top = 2 + self.adaptive(contexts[64 + length])
        return top * 2 ** (length - 1) + self.plain(length - 1) - 1

    def is_used_up(self):
        return self.state == 0 and not any(self.queues)


def wrapped(number):
    return (number + 2**63) % 2**64 - 2**63


def class_of(value):
    size, length = abs(value), value.bit_length()
    if size >= 16:
        size = min(6 + 2 * length + (size >> (length - 2) & 1), 127)
    return 2 * size + (value < 0)


def octave(c):
    return 2 * ((c // 2).bit_length() if c < 32 else c // 4 - 3) + c % 2


def scramble(key):
    return (key + 1) * 0x1E3779B97F4A7C15 % 2**64 // 2**36


@dataclass
class Counter:
    p: int = 0
    seen: int = 0


class PlainRun:
    """columns.md. `PlainRun()` is a guide that is not listed."""

    def __init__(self):
        self.classes, self.changes = defaultdict(int), defaultdict(float)

    def read(self, bits, rows, predictor, depth, guides):
        self.bits, self.counter_count = bits, 2 ** min(rows.bit_length() + 4, 18)
        self.counters, self.weights = defaultdict(Counter), defaultdict(lambda: [np.float32(0.3)] * 5)
        guides = [*guides, PlainRun(), PlainRun(), PlainRun()][:3]
        regression, numbers, previous, recent, usual = PlainRegression(), [], 0, 0, 16
        for row in range(rows):
            a, b, c = (guide.classes[row] for guide in guides)
            contexts = [
                (0, recent >> 3, octave(a) >> 1),
                (0, self.classes[row - 1], self.classes[row - 2]),
                (octave(self.classes[row - 1]), guides[0].classes[row - 1], a),
                (octave(c), b, a),
                (class_of(previous), octave(b), octave(c)),
            ]
            self.hashes = [scramble(int.from_bytes(bytes([k, *context]))) for k, context in enumerate(contexts)]
            prediction = previous if predictor else 0
            if predictor == 2:
                prediction += regression.predict(self, guides, row)
            residual = wrapped(self.residual(predictor, depth, usual))
            numbers.append(wrapped(prediction + residual))
            self.classes[row] = class_of(residual)
            self.changes[row] = float(np.int64(wrapped(numbers[-1] - previous)).astype(np.float32)) if row else 0.0
            recent += (16 * residual.bit_length() - recent) >> 2
            if residual:
                usual += (16 * residual.bit_length() - usual) >> 2
            if predictor == 2:
                regression.learn(self.changes[row], float(residual), row)
            previous = numbers[-1]
        return numbers

    def residual(self, predictor, depth, usual):
        if self.decide(0, 0):
            return 0
        negative = self.decide(1, 1) if predictor else 0
        n = (usual + 12) >> 4
        if n == 1 or self.decide(200 * negative + 3 * n, 2 + n):
            while n < 64 and self.decide(200 * negative + 3 * n + 1, 70 + n):
                n += 1
        else:
            n -= 1
            while n > 1 and self.decide(200 * negative + 3 * n + 2, 140 + n):
                n -= 1
        size = 1
        for place in range(1, n):
            if place <= depth:
                size = 2 * size + self.decide(scramble(2 * n + negative) + size, 210 + 8 * place + min(n, 7))
            else:
                size = 2 * size + self.bits.bit(0)
        return -size if negative else size

    def decide(self, node, weight_set):
        counters = [self.counters[(hashed + node) % self.counter_count] for hashed in self.hashes]
        x, weights = [np.float32(log_odds((counter.p + 2**21) >> 6)) for counter in counters], self.weights[weight_set]
        mixed = np.float32(0)
        for k in range(5):
            mixed += weights[k] * x[k]
        logit = math.trunc(float(min(max(mixed, -3072), 3072)))
        bit = self.bits.bit(logit)
        step = np.float32((bit - chance(logit) / 65536) * 2**-15)
        for k, counter in enumerate(counters):
            weights[k] += step * x[k]
            target = 2**21 - 1 if bit else -(2**21)
            counter.p += ((target - counter.p) * (131072 // (2 * counter.seen + 3))) >> 16
            counter.seen = min(counter.seen + 1, 255)
        return bit


class PlainRegression:
    def __init__(self):
        self.x, self.w, self.r, self.R, self.typical = np.zeros(8), np.zeros(8), np.zeros(8), np.zeros((8, 8)), 0.0

    def predict(self, run, guides, row):
        a, b, c = (guide.changes for guide in guides)
        last, second_last = run.changes[row - 1], run.changes[row - 2]
        self.x[:] = (
            a[row],
            b[row],
            c[row],
            a[row - 1],
            b[row - 1],
            last,
            second_last,
            (self.x[7] - last) * 0.875 + 1e-30,
        )
        t = np.cumsum(self.w * self.x)[-1]  # from left to right
        if not -1e18 < t < 1e18:
            return 0
        return math.trunc(t + 0.5 if t > 0 else t - 0.5)

    def learn(self, change, e, row):
        trust = 1 / (1 + e * e + self.typical * self.typical)
        self.typical += (min(abs(e), 4 * self.typical + 1) + 0.01 - self.typical) * 0.125
        self.r += self.x * trust * change
        self.R += np.outer(self.x * trust, self.x)
        if row % 8 == 7:
            for j in range(8):
                rest = self.r[j]
                for k in range(8):
                    rest -= self.R[j, k] * self.w[k]
                self.w[j] += (rest - 0.5 * self.w[j]) / (self.R[j, j] + 0.5)
            self.r, self.R = self.r * 0.97 + 1e-30, self.R * 0.97 + 1e-30
