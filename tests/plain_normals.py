"""A second decoder that follows docs/format/normals.md, keeps its names, and uses nothing of the package."""

from math import sqrt
from types import SimpleNamespace

import numpy as np
from plain_decoder import PlainBits
from plain_patches import Decisions, about, add, add_up, dot, ln, neighbour_rows, solve, unit, within


def from_disc(frame, x, y):
    (u, v, w), r = frame, x * x + y * y
    return -w if r >= 4 else w * (1 - r / 2) + u * (x * sqrt(1 - r / 4)) + v * (y * sqrt(1 - r / 4))


def patch_tilts(neighbours, decoded, scale):
    by_positions, by_normals, rounding = np.zeros((6, 7)), np.zeros((6, 7)), 1 / (12 * scale)
    by_positions[0, 0] = 1 / rounding
    for other in neighbours:
        d, h = dot(other.p, other.p), other.p[2] * other.p[2]
        add(by_positions, other.p, 1 / (rounding + (0.0015 * (d * d) + 0.025 * (h * h))))
    for other in decoded:
        (x, y, _), (nx, ny, _), weight = other.p, other.n, other.weight
        a, b = weight * x, weight * y
        by_normals[[1, 1, 3, 1, 3, 4], [1, 2, 3, 4, 5, 4]] += a * x, a * y, b * y, a, b, weight
        by_normals[1:, 6] += a * nx, b * nx + a * ny, b * ny, weight * nx, weight * ny
    by_normals[2, 2] = by_normals[1, 1] + by_normals[3, 3]
    by_normals[[2, 2, 2, 5], [3, 4, 5, 5]] = by_normals[[1, 3, 1, 4], [2, 5, 4, 4]]
    for trust in 0.012, 0.00009:
        yield np.nan_to_num(solve(trust * by_positions + by_normals, 0.05, 0.001)[4:], nan=-1).clip(-1, 1)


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


class DirectionDecoder(Decisions):
    def __init__(self, payload):
        super().__init__(PlainBits(payload))
        self.recent_miss = self.recent_flips = 0.0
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
