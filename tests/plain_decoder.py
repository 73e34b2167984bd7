"""A second decoder, in plain Python. It follows the pages in docs/format/, and uses nothing of the package."""

import math
from bisect import bisect_left, bisect_right
from collections import deque
from dataclasses import dataclass
from itertools import accumulate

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
