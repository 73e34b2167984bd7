"""A second decoder that follows docs/format/normals.md, keeps its names, and uses nothing of the package."""

from collections import defaultdict
from math import sqrt, trunc
from types import SimpleNamespace

import numpy as np
from plain_decoder import PlainBits, chance, log_odds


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


def from_disc(frame, x, y):
    (u, v, w), r = frame, x * x + y * y
    return -w if r >= 4 else w * (1 - r / 2) + u * (x * sqrt(1 - r / 4)) + v * (y * sqrt(1 - r / 4))


def ln(x):
    return log_odds(trunc(65535 * x / (1 + x))) / 256


def neighbour_rows(cells, row):
    distances = np.minimum(np.square(cells - cells[row]).sum(axis=1), 2**36 - 1)
    ranked = sorted(set(range(len(cells))) - {row}, key=lambda other: (distances[other], abs(other - row), other))
    if row and min(ranked[:12]) > row:
        ranked[11] = next(other for other in ranked if other < row)
    return ranked[:12]


def patch_tilts(neighbours, decoded, scale):
    by_positions, by_normals, rounding = np.zeros((6, 7)), np.zeros((6, 7)), 1 / (12 * scale)
    by_positions[0, 0] = 1 / rounding
    for other in neighbours:
        (x, y, z), d = other.p, dot(other.p, other.p)
        t = np.array([-1, x * x / 2, x * y, y * y / 2, x, y, -z])
        by_positions += np.outer(1 / (rounding + (0.0015 * (d * d) + 0.025 * ((z * z) * (z * z)))) * t[:6], t)
    for other in decoded:
        (x, y, _), (nx, ny, _), weight = other.p, other.n, other.weight
        a, b = weight * x, weight * y
        by_normals[[1, 1, 3, 1, 3, 4], [1, 2, 3, 4, 5, 4]] += a * x, a * y, b * y, a, b, weight
        by_normals[1:, 6] += a * nx, b * nx + a * ny, b * ny, weight * nx, weight * ny
    by_normals[2, 2] = by_normals[1, 1] + by_normals[3, 3]
    by_normals[[2, 2, 2, 5], [3, 4, 5, 5]] = by_normals[[1, 3, 1, 4], [2, 5, 4, 4]]
    for trust in 0.012, 0.00009:
        both = trust * by_positions + by_normals
        both[range(6), range(6)] += 0.001, 0.05, 0.05, 0.05, 0.001, 0.001
        for i in range(5):
            for j in range(i + 1, 6):
                both[j, j:] -= both[i, j] * (1 / both[i, i]) * both[i, j:]
        y = both[5, 6] / both[5, 5]
        yield np.nan_to_num([(both[4, 6] - both[4, 5] * y) / both[4, 4], y], nan=-1).clip(-1, 1)


def ring_tilt(places):
    images = [p[:2] * (1 / (dot(p, p) + 0.01)) for p in places]
    sizes, ring, met = [dot(q, q) for q in images], np.array([0, 0, 0.001]), {None}
    corner = sizes.index(max(sizes)) if any(sizes) else None
    while corner not in met:
        met.add(corner)
        edge, following = (0, 0), None
        for k, to in enumerate(images - images[corner]):
            if edge[0] * to[1] < edge[1] * to[0] or (following is None and to.any()):
                following, edge = k, to
        if following is not None and (c := np.cross(places[corner], places[following]))[2] > 0:
            ring += c
        corner = following
    return unit(ring)[:2]


def predict(cells, points, row, mix):
    rows = neighbour_rows(cells, row)
    neighbours = [SimpleNamespace(offset=1.0 * (cells[k] - cells[row]), **points[k]) for k in rows]
    decoded = [other for other in neighbours if hasattr(other, "normal")]
    scale = add_up(dot(other.offset, other.offset) for other in neighbours[:6]) / 6 + 0.1
    total, support, sums = np.array([0, 0, 1e-30]), 1e-30, np.zeros(3)
    for other in decoded:
        d = dot(other.offset, other.offset) / scale
        other.weight, against = 1 / (d * d + 0.1), dot(other.normal, total) < 0
        total += other.normal * (-other.weight if against else other.weight)
        support += other.weight
        sums += other.weight * np.array([other.miss, other.flipped, against])
    misses, flips, opposed = sums / support
    if opposed > 0.5:
        total, opposed = -total, 1 - opposed
    guess = about(total)
    for other in neighbours:
        other.p = within(guess, other.offset) * (1 / sqrt(scale))
    for other in decoded:
        n = within(guess, other.normal)
        other.n = -n if n[2] < 0 else n

    estimates = [*patch_tilts(neighbours, decoded, scale), ring_tilt([other.p for other in neighbours])]
    tilt = add_up(factor * estimate for factor, estimate in zip(mix, estimates, strict=True))
    frame, sums = about(from_disc(guess, *tilt)), np.zeros(3)
    for other in decoded:
        a, b = (dot(within(guess, axis), other.n) for axis in frame[:2])
        sums += other.weight * a * a, other.weight * a * b, other.weight * b * b
    uu, uv, vv = sums / support
    mean, e = (uu + vv) / 2, (uu - vv) / 2
    if (r := sqrt(e * e + uv * uv)) > 1e-12:
        c, s = unit(np.array((r + e, uv) if e > 0 else (uv, r - e)))
        frame[:2] = frame[0] * c + frame[1] * s, frame[1] * c - frame[0] * s
    dissents = [sqrt(dot(estimates[k] - tilt, estimates[k] - tilt)) for k in (2, 0)]
    return frame, misses, flips, opposed, mean + r, max(mean - r, 0), dissents, support


class DirectionDecoder:
    def __init__(self, payload):
        self.bits, self.recent_miss, self.recent_flips = PlainBits(payload), 0.0, 0.0
        self.uses, self.weights = defaultdict(int), defaultdict(lambda: np.zeros(9))
        self.weights["flip"][:5] = 0, 1, 0.375, 0.125, 0.125
        self.weights["longer"][:] = 0, 1.75, 0.375, 0.375, 0, 0.25, 0.25, 0, 0.25
        self.weights["top"][:7] = -1.25, 0.375, 0.125, 0, -0.125, 0, 0.25
        for length in range(16):
            self.weights["longer", 0, length][0] = self.weights["longer", 1, length][0] = -1.75 * length

    def decode(self, cells, step, top):
        points, mix = [{} for _ in cells], [6 / 16, 4 / 16, 4 / 16]
        for level in range(top, -1, -1):
            level_step, block_end, some = step / 65536, 0, points[:: 2**level]
            for _ in range(level):
                level_step *= 0.9
            for row, point in enumerate(some):
                if row == block_end:
                    block_end += min(max(row, 32), 2048)
                    mix = [factor + self.change() for factor in mix]
                if not point:
                    point.update(self.point(level_step, *predict(cells[:: 2**level], some, row, mix)))
        return np.array([point["normal"] for point in points])

    def change(self):
        n = 0
        while n < 16 and self.bits.bit(0):
            n += 1
        return -n / 16 if n and self.bits.bit(0) else n / 16

    def point(self, step, frame, misses, flips, opposed, spread_u, spread_v, dissents, support):
        self.inputs = np.array([1, *(ln(x + 0.01) for x in (opposed, flips, self.recent_flips, spread_u)), 0, 0, 0, 0])
        flipped = self.decide("flip", 0)
        sizes = [ln(x / step + 0.125) for x in (misses, sqrt(spread_u), sqrt(spread_v), self.recent_miss, *dissents)]
        self.inputs = np.array([1, sizes[0], *(size - sizes[0] for size in sizes[1:]), ln(support * 0.125 + 0.01), 0])
        i = self.index(0)
        self.inputs[8] = ln(abs(i) + 0.25) - self.inputs[1]
        x, y = i * step, self.index(1) * step
        normal, miss = from_disc(frame, x, y), sqrt(x * x + y * y)
        self.recent_miss += (miss + 1e-30 - self.recent_miss) / 16
        self.recent_flips += (flipped + 1e-30 - self.recent_flips) / 16
        return {"normal": -normal if flipped else normal, "miss": miss, "flipped": flipped}

    def index(self, axis):
        length, number = 0, 1
        while length < 16 and self.decide("longer", axis, length):
            length += 1
        if length:
            number = (2 + self.decide("top", axis, length)) * 2 ** (length - 1) + self.bits.plain(length - 1)
        return 1 - number if number > 1 and self.bits.bit(0) else number - 1

    def decide(self, shared, *which):
        own = (shared, *which)
        logit = trunc(min(max(256 * dot(self.weights[shared] + self.weights[own], self.inputs), -3072), 3072))
        b = self.bits.bit(logit)
        for name in shared, own:
            self.uses[name] += 1
            self.weights[name] += (b - chance(logit) / 65536) * (0.002 + 12 / (300 + self.uses[name])) * self.inputs
        return b
