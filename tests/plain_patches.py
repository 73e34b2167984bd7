"""What docs/format/patches.md specifies, under its names, with nothing of the package."""

from collections import defaultdict
from math import sqrt, trunc

import numpy as np
from plain_decoder import chance, log_odds


def add_up(values):
    total = 0.0
    for value in values:
        total += value
    return total


def dot(a, b):
    return add_up(a * b)


def unit(a):
    return a * (1 / sqrt(dot(a, a)))


def within(frame, a):
    return np.array([dot(axis, a) for axis in frame])


def about(a):
    x, y, z = w = unit(a)
    s = -1 if z < 0 else 1
    p = -1 / (s + z)
    q = x * y * p
    return np.array([(1 + s * x * x * p, s * q, -s * x), (q, s + y * y * p, -y), w])


def ln(x):
    return log_odds(trunc(65535 * x / (1 + x))) / 256


def neighbour_rows(cells, row):
    distances = np.minimum(np.square(cells - cells[row]).sum(axis=1), 2**36 - 1)
    ranked = sorted(set(range(len(cells))) - {row}, key=lambda other: (distances[other], abs(other - row), other))
    if row and min(ranked[:12]) > row:
        ranked[11] = next(other for other in ranked if other < row)
    return ranked[:12]


def add(equations, p, weight):
    x, y, z = p
    t = np.array([-1, x * x / 2, x * y, y * y / 2, x, y, -z])
    equations += np.outer(weight * t[:6], t)


def solve(a, bend_ridge, ridge):
    a[range(6), range(6)] += ridge, bend_ridge, bend_ridge, bend_ridge, ridge, ridge
    for i in range(5):
        for j in range(i + 1, 6):
            a[j, j:] -= a[i, j] * (1 / a[i, i]) * a[i, j:]
    c = np.zeros(6)
    for i in reversed(range(6)):
        c[i] = add_up([a[i, 6], *(-a[i, i + 1 : 6] * c[i + 1 :])]) / a[i, i]
    return c


def above(c, p):
    x, y, z = p
    return z - c[0] + (c[4] + c[1] * x / 2 + c[2] * y) * x + (c[5] + c[3] * y / 2) * y


def rate(uses):
    return 0.002 + 12 / (300 + uses)


class Decisions:
    """A shared set has a name, and an own set is that name with some numbers."""

    def __init__(self, bits):
        self.bits, self.inputs = bits, np.zeros(9)
        self.uses, self.weights = defaultdict(int), defaultdict(lambda: np.zeros(9))

    def decide(self, shared, *which):
        own = (shared, *which)
        logit = trunc(min(max(256 * dot(self.weights[shared] + self.weights[own], self.inputs), -3072), 3072))
        b = self.bits.bit(logit)
        for name in shared, own:
            self.uses[name] += 1
            self.weights[name] += (b - chance(logit) / 65536) * rate(self.uses[name]) * self.inputs
        return b
