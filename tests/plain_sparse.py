"""A second decoder that follows docs/format/sparse.md, keeps its names, and uses nothing of the package."""

from collections import defaultdict
from math import sqrt, trunc

import numpy as np
from plain_decoder import chance
from plain_network import coordinates
from plain_patches import Decisions, about, above, add, add_up, dot, ln, neighbour_rows, rate, solve, within

PLACE = (np.arange(8)[:, None] >> np.arange(3) & 1) - 0.5


def cap(x):
    return x if x < 1000 else 1000


def first_frame(places, weights, scale):
    mean = add_up(p * weight for p, weight in zip(places, weights, strict=True)) * (1 / add_up([1, *weights]))
    x, y, z = scatter = np.eye(3)
    for p, weight in zip(places, weights, strict=True):
        scatter += np.outer((p - mean) * weight, p - mean)
    inverse = np.array([np.cross(y, z), np.cross(z, x), np.cross(x, y)])
    n = within(inverse, inverse[np.argmax(inverse.diagonal())])
    frame = about(n if dot(n, n) > 1e-30 else np.array([0.0, 0, 1]))
    frame[:2] *= 1 / sqrt(scale)
    return frame


def surroundings(cells, children, row, recent, lasting):
    """`children` has a list of places for each node that is done."""
    rows = neighbour_rows(cells, row)
    places = [(PLACE[children[k]].mean(axis=0) if k < row else 0.0) + (cells[k] - cells[row]) * 2 for k in rows]
    scale = add_up(dot(p, p) for p in places[:6]) / 6 + 1
    siblings = sum(len(children[k]) - 1 for k in rows if k < row) / (sum(k < row for k in rows) + 1)
    distances = [dot(p, p) / scale for p in places]
    weights = [1 / ((0.09375 if k < row else 0.34375) + 0.05 * (d * d)) for k, d in zip(rows, distances, strict=True)]
    frame, equations = first_frame(places, weights, scale), np.zeros((6, 7))
    for p, weight in zip(places, weights, strict=True):
        add(equations, within(frame, p), weight)
    c = solve(equations, 0.75, 1)
    heights = [above(c, within(frame, p)) for p in places]
    misfit = cap(add_up(weight * h * h for weight, h in zip(weights, heights, strict=True)) / 8)
    reach, crowding, closeness = 0.15 * scale, np.zeros(3), np.zeros(3)
    for p in places:
        a = p - frame[2] * dot(frame[2], p)
        s, d = reach + dot(a, a), dot(p, p)
        crowding += a * (scale * reach / (s * s * s))
        closeness += p * (4 / (d * d))
    features = []
    for place in PLACE:
        h = above(c, within(frame, place))
        m = cap(h * h / (0.4 + 0.2 * misfit))
        features.append(
            [m * 16 / (m + 16), *(dot(pull, place) for pull in (crowding, closeness, 2 * recent, 2 * lasting))]
        )
    return np.array(features), scale, misfit, siblings


def decode_level(bits, keys):
    """The keys of the next level."""
    cells, children, model = np.array([coordinates(key) for key in keys]), [], Decisions(bits)
    model.weights["first"][1] = 1
    model.weights["further"][:8] = -0.625, 0, 0.875, 0, 0.125, 0.375, 0.625, -0.125
    w, lately, means = np.array([-1.5, -0.75, -0.25, 0, 0.25]), 0.0, defaultdict(lambda: np.zeros(2))
    for row, cell in enumerate(cells):
        own_means = [means[axis, cell[axis] % 4096] for axis in range(3)]
        features, scale, misfit, siblings = surroundings(cells, children, row, *np.transpose(own_means))
        scores = [dot(w, child) for child in features]
        odds = np.array([chance(trunc(max(score - max(scores), -8) * 256)) for score in scores])
        shares = odds / (65536 - odds)
        shares /= add_up(shares)
        found, later = [], 1
        for j, share in enumerate(shares):
            later -= share
            adjacent = sum(j ^ k in (1, 2, 4) for k in found)
            ratios = 8 * share, scale / 32, misfit + 0.01, siblings + 0.01, lately + 0.01
            model.inputs[:8] = 1, 0 if found else ln(share / later) if j < 7 else 0, *map(ln, ratios), adjacent
            if (j == 7 and not found) or model.decide("further" if found else "first", j):
                found.append(j)
        children.append(found)
        lately += (len(found) - 1 + 1e-30 - lately) / 32
        for j, share in enumerate(shares):
            w += features[j] * (((j in found) / len(found) - share) * (2 * rate(row + 1)))
        for pair, s in zip(own_means, 2 * PLACE[found].mean(axis=0), strict=True):
            pair += (s + 1e-30 - pair) * (0.25, 0.04)
    return [8 * key + j for key, found in zip(keys, children, strict=True) for j in found]
