"""A second decoder that follows docs/format/occupancy.md, keeps its names, and uses nothing of the package."""

from collections import defaultdict
from itertools import product

import numpy as np
from plain_decoder import PlainBits, chance
from plain_network import PLACE_OFFSETS, SLOT_OFFSETS, PlainNetwork, coordinates, wrap

FACE_OFFSETS = [*-np.eye(3, dtype=int), *np.eye(3, dtype=int)]


def decode_occupancy(tensors, payload):
    bits, network = PlainBits(payload), PlainNetwork(tensors, "occupancy")
    full_error, ring_below, sparse_share = tensors["occupancy.settings"]
    keys, nodes_above, lately = [0], 1, 0
    for height in reversed(range(bits.plain(5))):
        level = dict.fromkeys((tuple(coordinates(key)) for key in keys), 0)  # each node's byte
        plane, children = defaultdict(lambda: [0] * 4), []
        for key, at in zip(keys, level, strict=True):
            present = sum(tuple(at + offset) in level for offset in SLOT_OFFSETS)
            rows = neighbour_rows(level, at) + (ring_rows(level, at) if present < ring_below else [])
            inputs = dict.fromkeys([*rows, 2947 + 8 * min(height, 3) + key % 8], 4096)
            inputs |= {2979: 1024 * len(keys) // nodes_above, 2980: lately}
            inputs |= {2935 + 4 * a + k: plane[a, at[a] % 4096][k] for a in range(3) for k in range(4)}
            output = network.forward(inputs)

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


# colour.md
