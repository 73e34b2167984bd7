"""Frames that move, and the three coders that predict them behind one interface."""

import numpy as np

from pcacodec.colour.multiscale import Lossless, Multiscale
from pcacodec.core.morton import to_keys
from pcacodec.geometry.occupancy import Occupancy
from pcacodec.motion.history import History

RATE = 5


def blob(shift=(0, 0, 0), turn=0.0, radius=40, lumps=3, seed=0):
    """The keys and colours of a lumpy, patterned ball that has been turned about z and then shifted."""
    side = 2 * (radius + lumps + 8)
    cells = np.indices((side,) * 3).reshape(3, -1).T
    cells = cells[np.abs(np.linalg.norm(cells - side / 2 - shift, axis=1) - radius) < lumps + 1]
    rotation = np.array([[np.cos(turn), -np.sin(turn), 0], [np.sin(turn), np.cos(turn), 0], [0, 0, 1]])
    own, rng = (cells - side / 2 - shift) @ rotation, np.random.default_rng(seed)
    height = lumps * np.sin(own @ rng.normal(0, 0.12, (3, 6)) + rng.uniform(0, 6, 6)).mean(1)
    shell = np.abs(np.linalg.norm(own, axis=1) - radius - height) < 0.7
    pattern = np.sin(own[shell] @ rng.normal(0, 0.3, (3, 24))) @ (rng.normal(0, 9, (24, 1)) + rng.normal(0, 3, (24, 3)))
    keys = to_keys(cells[shell])
    return np.sort(keys), np.rint(128 + pattern).clip(0, 255)[np.argsort(keys)].astype(np.float32)


class Cells:
    def __init__(self, preset="default", weights=None):
        self.model = Occupancy(preset, weights)

    def encode(self, keys, rgb, history):
        return self.model.encode(np.unique(keys), history), np.unique(keys)

    def decode(self, keys, payload, history):
        return self.model.decode(payload, len(np.unique(keys)), history)


class Lossy:
    def __init__(self, preset="default", weights=None, rate=RATE):
        self.model, self.rate = Multiscale(preset, weights), rate

    def encode(self, keys, rgb, history):
        (payload,), decoded = self.model.encode(keys, rgb, self.rate, history)
        return payload, decoded

    def decode(self, keys, payload, history):
        return self.model.decode(keys, [payload], self.rate, history)


class Exact:
    def __init__(self, preset="default", weights=None):
        self.model = Lossless(weights)

    def encode(self, keys, rgb, history):
        return self.model.encode(keys, rgb.astype(np.int32), history)[0], rgb

    def decode(self, keys, payload, history):
        return self.model.decode(keys, [payload], history)


def round_trip(coder, frames, origins=None):
    """Each frame's payload and what it decodes to."""
    writing, reading, results = History(), History(), []
    for number, (keys, rgb) in enumerate(frames):
        if origins:
            writing.origin = reading.origin = origins[number]
        payload, promised = coder.encode(keys, rgb, writing)
        assert np.array_equal(coder.decode(keys, payload, reading), promised)
        writing, reading = writing.next(), reading.next()
        results.append((payload, promised))
    return results
