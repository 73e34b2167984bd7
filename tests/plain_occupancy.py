"""A second decoder that follows docs/format/occupancy.md, keeps its names, and uses nothing of the package."""

from collections import defaultdict
from itertools import product

import numpy as np
from plain_decoder import PlainBits, chance
from plain_motion import Field, PlainWeights, cells_of, refine, shares
from plain_network import PLACE_OFFSETS, SLOT_OFFSETS, PlainNetwork, coordinates, wrap

FACE_OFFSETS = [*-np.eye(3, dtype=int), *np.eye(3, dtype=int)]


def decode_occupancy(tensors, payload):
    return decode_levels(tensors, PlainBits(payload), PlainNetwork(tensors, "occupancy"))


def decode_frames(still, inter, payloads):
    """Yields each frame's keys."""
    weights, keys = PlainWeights("occupancy", still, inter), None
    for payload in payloads:
        bits = PlainBits(payload)
        predicted = keys is not None and bits.bit(0)
        tensors, network = weights.open(bits, predicted)
        keys = decode_levels(tensors, bits, network, Reference(keys) if predicted else None)
        yield keys


def decode_levels(tensors, bits, network, reference=None):
    full_error, ring_below, sparse_share = tensors["occupancy.settings"]
    keys, nodes_above, lately = [0], 1, 0
    for height in reversed(range(bits.plain(5))):
        level = dict.fromkeys((tuple(coordinates(key)) for key in keys), 0)  # each node's byte
        plane, children = defaultdict(lambda: [0] * 4), []
        if reference:
            reference.start_level(keys, height)
        for key, at in zip(keys, level, strict=True):
            present = sum(tuple(at + offset) in level for offset in SLOT_OFFSETS)
            rows = neighbour_rows(level, at) + (ring_rows(level, at) if present < ring_below else [])
            inputs = dict.fromkeys([*rows, 2947 + 8 * min(height, 3) + key % 8], 4096)
            inputs |= {2979: 1024 * len(keys) // nodes_above, 2980: lately}
            inputs |= {2935 + 4 * a + k: plane[a, at[a] % 4096][k] for a in range(3) for k in range(4)}
            output = network.forward(inputs | (reference.inputs(at) if reference else {}))

            prefix, error, misses, places = 1, 0, np.zeros(256, np.int64), []
            for place in range(8):
                b = 1
                if prefix != 128:
                    logit = int(output[prefix]) >> 2
                    b = bits.bit(logit)
                    error += chance(-logit if b else logit)
                    misses[prefix] = 65536 * b - chance(logit)
                prefix = 2 * prefix + b
                if b:
                    places.append(place)
            level[at] = sum(1 << place for place in places)
            if reference:
                reference.note(at, level[at])
            children += [8 * key + place for place in places]

            lately += (1024 * len(places) - lately) >> 4
            for a, half in product(range(3), range(2)):
                p, seen = plane[a, at[a] % 4096], 4096 if any(place >> a & 1 == half for place in places) else -4096
                p[half] += (seen - p[half]) >> 2
                p[2 + half] += (seen - p[2 + half]) >> 5
            s = network.share() * (sparse_share if present < 8 else 1)
            if picked := network.pick(min((error + 256) / (65536 * full_error), 1) * s):
                network.learn(wrap((misses * int(16 * min(picked * s, 64)) + 32) >> 6, np.int16))
        keys, nodes_above = children, len(keys)
    return keys


def neighbour_rows(level, at):
    rows = []
    for slot, offset in enumerate(SLOT_OFFSETS):
        b = level.get(tuple(at + offset))
        if b:
            rows += [32 * slot + b % 16, 32 * slot + 16 + b // 16]
        elif b is not None:
            faces = sum((tuple(at + offset + face) in level) << k for k, face in enumerate(FACE_OFFSETS))
            rows.append(864 + 64 * slot + faces)
    return rows


def ring_rows(level, at):
    near = [2 * (np.array(at) // 2 + offset) + place for offset in SLOT_OFFSETS for place in PLACE_OFFSETS]
    ring = [other - at for other in near if tuple(other) in level and abs(other - at).max() == 2]
    return [2592 + (offset + 3) @ (1, 7, 49) for offset in ring] + [2763]


class Reference:
    def __init__(self, past):
        self.past, self.field, self.misfit_lately = past, Field([(0, 0, 0)], 21), 2048

    def start_level(self, keys, height):
        self.height, self.cells, self.notes = height, cells_of(self.past, height), {}
        if height > 0:
            self.field = refine(self.field, cells_of(self.past, height + 1), cells_of(keys, 0), height + 1)

    def inputs(self, at):
        around = [self.notes[other] for other in map(tuple, np.add(at, SLOT_OFFSETS)) if other in self.notes]
        *drift, misfit, same = sum(around, np.zeros(5, np.int64))
        per = 4096 // max(len(around), 1)
        self.d = (np.array(drift) * (15 * per >> 4) + 2048) >> 12
        p = self.field.origin(at, self.height + 1, self.height) + ((self.d + 8) >> 4)
        self.block = shares(self.cells, p - 16, 4)
        m, unmoved = (misfit + (self.misfit_lately >> 4)) // (len(around) + 1), same * per
        self.old = [tuple(2 * np.array(at) + offset) in self.cells for offset in PLACE_OFFSETS]
        values = [
            *self.block.T.ravel(),
            *(2 * self.block[1:3, 1:3, 1:3].T.ravel() - 4096) * (262144 // (64 + m)) >> 11,
            *np.where(self.old, unmoved, -unmoved),
            16 * m,
            16 * (self.misfit_lately >> 4),
            unmoved,
        ]
        return {row: value for row, value in enumerate(values, 2981) if value}

    def note(self, at, byte):
        there = [bool(byte >> place & 1) for place in range(8)]
        error = 4096 * np.reshape(there, (2, 2, 2)).T - self.block[1:3, 1:3, 1:3]
        slopes = [np.roll(self.block, -1, a) - np.roll(self.block, 1, a) for a in range(3)]
        pull = np.array([(error * slope[1:3, 1:3, 1:3]).sum() for slope in slopes])
        drift, misfit = np.clip(self.d + (((pull >> 12) * 72 + 2048) >> 12), -512, 512), (error * error).sum() >> 17
        self.notes[at] = np.array([*drift, misfit, there == self.old])
        self.misfit_lately += misfit - (self.misfit_lately >> 4)
