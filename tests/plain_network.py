"""The network in plain numpy, as docs/format/network.md has it, and what the second decoders share.

A Python float that meets a float32 becomes a float32, so `float(x)` marks where a page says `double`.
"""

from itertools import product

import numpy as np

single = np.float32


def clamp(x, low, high):
    return min(max(x, low), high)


def wrap(x, dtype):
    return np.asarray(x).astype(dtype).astype(np.int64)


def fixed(x):
    return np.clip(single(x) * 4096 + 32768.5, 1, 65535).astype(int) - 32768


def log2(x):
    return single(single(x).view(np.int32) - 0x3F800000) * 2**-23


def exp2(x):
    return np.int32(int(clamp(single(x), -30, 30) * 2**23) + 0x3F800000).view(single)


def dot(u, v):
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


def coordinates(key):
    return [sum((key >> 3 * k + axis & 1) << k for k in range(21)) for axis in range(3)]


class PlainNetwork:
    """network.md"""

    def __init__(self, tensors, name):
        self.weights = [tensors[f"{name}.{k}"].astype(np.int64) for k in range(4) if f"{name}.{k}" in tensors]
        self.rate_half_life, self.share_half_life, *self.learning_rates = tensors[f"{name}.learning"]
        self.updates, self.left_over, self.dither = single(0), single(0), 0

    def forward(self, inputs):
        """`inputs` maps the active rows, in order, to their values."""
        self.lists = []
        for weights in self.weights:
            rows, values = np.array([*inputs.items(), (len(weights) - 1, 4096)], np.int64).T
            self.lists.append((rows, values))
            outputs = wrap(((weights[rows] * values[:, None] + 2**14) >> 15).sum(0), np.int16)
            inputs = {j: 4 * min(output, 8191) for j, output in enumerate(outputs.tolist()) if output > 0}
        return outputs

    def share(self):
        return single(float(self.share_half_life) / (float(self.share_half_life + self.updates) + 1))

    def pick(self, p):
        self.left_over += min(p, 1)
        if self.left_over < 1:
            return 0
        self.left_over -= 1
        return single(1) / min(p, 1)

    def learn(self, gradient):
        half_life = float(self.rate_half_life)
        scale = single(0.125 + 0.875 * half_life / (half_life + 2.33 * float(self.updates) + 1))
        for k in reversed(range(len(self.weights))):
            weights, (rows, values) = self.weights[k], self.lists[k]
            before = np.zeros(len(weights), np.int64)
            sums = wrap(4096 + weights[rows] @ gradient, np.int32) >> 13
            before[rows] = np.clip(sums, -32767, np.where(values < 32764, 32767, 0))

            rate = int(min(self.learning_rates[k] * scale * 16, 32000))
            steps = np.clip(values * rate >> 12, -32000, 32000)
            noise = (self.dither + 1640531527 * np.arange(1, len(rows) + 1)) % 2**32 >> 24
            changes = ((gradient * steps[:, None] + 2**14 >> 15) + noise[:, None]) >> 8
            weights[rows] = wrap(weights[rows] + changes, np.int16)
            self.dither = (self.dither * 1664525 + 1013904223) % 2**32
            gradient = before[:-1]
        self.updates += 1


# occupancy.md

SLOT_OFFSETS = [np.array((dx, dy, dz)) for dz, dy, dx in product((-1, 0, 1), repeat=3)]
PLACE_OFFSETS = [np.array(coordinates(place)) for place in range(8)]
