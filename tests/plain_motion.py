"""A second decoder that follows docs/format/motion.md, keeps its names, and uses nothing of the package."""

from collections import defaultdict
from itertools import product

import numpy as np
from plain_decoder import Context
from plain_network import PLACE_OFFSETS, PlainNetwork, coordinates, dot, single

OFFSETS = np.indices((5, 5, 5)) - 2
K = np.prod(3 - abs(OFFSETS), axis=0)


class PlainWeights:
    """`still` and `inter` have the `tensors` and the `digest` of their files."""

    def __init__(self, name, still, inter):
        self.name, self.still, self.inter, self.predicted = name, still, inter, False

    def open(self, bits, predicted):
        tensors = self.inter.tensors if predicted else self.still.tensors
        network = PlainNetwork(tensors, self.name)
        if predicted and self.predicted:
            network.weights, network.updates = self.network.weights, self.network.updates
        elif predicted:
            assert bits.plain(32).to_bytes(4, "big") == self.inter.digest
            if tensors[f"{self.name}.start"].tobytes() == self.still.digest:
                for k, weights in enumerate(network.weights):
                    gain = self.network.weights[k] - self.still.tensors[f"{self.name}.{k}"]
                    weights[[*range(len(gain) - 1), -1]] += gain
                    weights.clip(-32767, 32767, out=weights)
                network.updates = self.network.updates
        self.network, self.predicted = network, predicted
        return tensors, network


def cells_of(keys, h):
    """In order, as the keys of a dict."""
    return dict.fromkeys(tuple(coordinates(key)) for key in sorted({key >> 3 * h for key in keys}))


def key_of(cell):
    return sum((cell[axis] >> k & 1) << 3 * k + axis for axis in range(3) for k in range(21))


def above(cell, levels):
    return tuple(int(x) >> levels for x in cell)


def shares(cells, p, side):
    """By x, y and z: the sum of the shares that p + 16 o gives the cells, for o from 0 to side - 1."""
    around = product(*(range(x >> 4, (x >> 4) + side + 1) for x in p.tolist()))
    v = np.reshape([cell in cells for cell in around], (side + 1,) * 3)
    for axis, fraction in enumerate(p % 16):
        v = (16 - fraction) * np.delete(v, -1, axis) + fraction * np.delete(v, 0, axis)
    return v


class Field:
    def __init__(self, cubes, height):
        self.height = height
        self.cubes = {cube: [tuple((cube + offset).tolist()) for offset in PLACE_OFFSETS] for cube in cubes}
        nodes = sorted({node for corners in self.cubes.values() for node in corners}, key=key_of)
        self.vectors = {node: np.zeros(3, single) for node in nodes}
        self.links = defaultdict(dict)  # by node, and by 2 axis + 1 for the upper one
        for corners, place, axis in product(self.cubes.values(), range(8), range(3)):
            self.links[corners[place]][2 * axis + 1 - (place >> axis & 1)] = corners[place ^ 1 << axis]

    def add(self, other):
        levels, firsts = other.height - self.height, {}
        for cube, corners in self.cubes.items():
            firsts = dict.fromkeys(corners, above(cube, levels)) | firsts
        for node, holder in firsts.items():
            value = np.reshape([other.vectors[corner] for corner in other.cubes[holder]], (2, 2, 2, 3))
            for fraction in single(np.divide(node, 2**levels) - holder)[::-1]:
                value = value[0] + fraction * (value[1] - value[0])
            self.vectors[node] = self.vectors[node] + value

    def weights(self, cell, h):
        """By the corners of the cell's cube."""
        s = 2 ** (self.height - h)
        f = single((np.mod(cell, s) + 0.5) / s)
        factors = [np.where(offset, f, 1 - f) for offset in PLACE_OFFSETS]
        return zip(self.cubes[above(cell, self.height - h)], [x * y * z for x, y, z in factors], strict=True)

    def origin(self, cell, h, g):
        move = sum(weight * (self.vectors[node] * 2.0 ** (4 - g)) for node, weight in self.weights(cell, h))
        rounded = np.clip(np.floor(np.float64(move) + (2**20 + 0.5)), 0, 2**21).astype(int) - 2**20
        return np.array(cell) * 2 ** (4 + h - g) + rounded


def shape(cells, p):
    """The centroid and `across`, or None."""
    weights = K * shares(cells, p - 32, 5)
    if not weights.any():
        return None
    per_mass = 1 / weights.sum()
    centroid = (weights * OFFSETS).sum((1, 2, 3)) * per_mass
    second = (weights * OFFSETS[:, None] * OFFSETS).sum((2, 3, 4))
    slope = np.eye(3) - (second * per_mass - np.outer(centroid, centroid)) * 0.75
    return centroid, products(slope)


def products(matrix):
    return np.array([[dot(a, b) for b in matrix] for a in matrix])


def refine(old, past, cells, h):
    if len(cells) < max(256, 16 * len({above(cell, 3) for cell in cells})):
        return old
    groups = defaultdict(list)
    for cell in cells:
        groups[above(cell, 1 if h >= 3 else 2)].append(cell)
    samples = {
        cell: shape(cells, 16 * np.array(cell)) for cell in (group[len(group) // 2] for group in groups.values())
    }
    height = max(h + 3, 4)
    field = Field(dict.fromkeys(above(cell, height - h) for cell in cells), height)
    field.add(old)
    for _ in range(2 if h > 0 else 1):
        step(field, past, samples, h)
    return field


def step(field, past, samples, h):
    a, b = defaultdict(lambda: np.zeros((3, 3))), defaultdict(lambda: np.zeros(3))
    for cell, (centroid, across) in samples.items():
        if found := shape(past, field.origin(cell, h, h)):
            gap = found[0] - centroid
            trust, u = 0.25 / (0.25 + dot(gap, gap)), dot(across.T, gap)
            for node, weight in field.weights(cell, h):
                a[node] += float(weight) * (products(across) * trust)
                b[node] += float(weight) * (dot(across.T, u) * (trust * 1.5))
    stiffness, xs, solved = len(samples) / 64 / len(field.cubes), {}, {}
    for node, vector in field.vectors.items():
        x = xs[node] = np.float64(vector) / 2**h
        m = a[node] / stiffness + (len(field.links[node]) + 0.01) * np.eye(3)
        turned = {(i, j): np.roll(m, (-i, -j), (0, 1)) for i in (1, 2) for j in (1, 2)}
        c = turned[1, 1] * turned[2, 2] - turned[1, 2] * turned[2, 1]
        solved[node] = (b[node] + dot(a[node].T, x)) / stiffness + 0.01 * x, c * (1 / dot(m[0], c[0]))
    for _, (node, (constant, inverse)) in product(range(8), solved.items()):
        right = sum((xs[other] for _, other in sorted(field.links[node].items())), constant)
        xs[node] += 1.5 * (dot(inverse.T, right) - xs[node])
    field.vectors = {node: single(x * 2**h) for node, x in xs.items()}


def correct(bits, field, keys):
    sizes = [[Context() for _ in range(128)] for _ in range(2)]
    for height in (6, 5):
        if height < field.height or not bits.bit(0):
            continue
        layer, moves = Field(cells_of(keys, height), height), [Context() for _ in range(4)]
        for node, vector in layer.vectors.items():
            n = sum(layer.vectors[other].any() for side, other in layer.links[node].items() if side % 2 == 0)
            for axis in range(3) if bits.adaptive(moves[n]) else ():
                least = int(axis == 2 and not vector.any())
                m = min(bits.number(sizes[least]), 255) + least
                vector[axis] = -m if m > 0 and bits.bit(0) else m
        field.add(layer)


def moved_colours(bits, past_keys, past_colours, keys):
    field = Field([(0, 0, 0)], 21)
    for h in reversed(range(21)):
        field = refine(field, cells_of(past_keys, h), cells_of(keys, h), h)
    correct(bits, field, keys)

    means, below = [], zip(map(coordinates, past_keys), np.insert(past_colours, 3, 1, axis=1), strict=True)
    for h in range(6):
        groups = defaultdict(list)
        for cell, colour in below:
            groups[above(cell, min(h, 1))].append(colour)
        means.append({cell: sum(colours) / len(colours) for cell, colours in groups.items()})
        below = means[h].items()

    def look(p, h):
        sums = np.zeros(4, single)
        for cell in (p >> 4) + PLACE_OFFSETS:
            sums += single(np.prod(16 - abs(16 * cell - p)) / 4096) * means[h].get(tuple(cell), 0)
        return sums

    def sums_at(p):
        sums, w = look(p, 0), 1
        for h in range(1, 6):
            if sums[3] < w / 16:
                w /= 16
                sums += w * look(((p + 8) >> h) - 8, h)
        return sums + w / 16 * single([128, 128, 128, 1]) if sums[3] < w / 16 else sums

    return np.array([sums_at(field.origin(coordinates(key), 0, 0)) for key in keys])
