"""Decides whether the frame before is worth predicting from. After a cut it would cost more than it saves."""

import numpy as np

from pcacodec.core.morton import MAX_DEPTH, to_keys
from pcacodec.core.sorting import BITS_A_LEVEL
from pcacodec.motion.field import Field
from pcacodec.motion.pyramid import Colours, Pyramid
from pcacodec.motion.tracking import CUBE_LEVELS, track
from pcacodec.motion.voxels import PARTS

SHAPE_HEIGHT = 2  # the lowest that the motion is fitted to
SAMPLE_NODES = 2048
LEAST_LIFT = 0.25  # how much more often the frame before has a child that is there than one that is not

# Colours are compared as the means of short runs of samples, at a scale that even low rates keep.
SAMPLE_RUNS = 1024
RUN_SAMPLES = 8
MOST_CONTRAST_LEFT = 0.8


def shape_continues(before: Pyramid, now: Pyramid) -> bool:
    """Whether the moved frame before tells which of a node's children are there."""
    field = track(before, now, SHAPE_HEIGHT)
    # The test is on the level just below the last that the motion was fitted to.
    height = 0 if field.height == MAX_DEPTH else field.height - CUBE_LEVELS - 1
    nodes = now.keys(height + 1)
    children = (nodes[:: len(nodes) // SAMPLE_NODES + 1, None] << BITS_A_LEVEL | np.arange(8)).ravel()
    cells = (field.origins(children, height) + PARTS // 2) // PARTS
    are_there, were_there = _among(children, now.keys(height)), _among(to_keys(cells), before.keys(height))
    return not are_there.all() and bool(were_there[are_there].mean() - were_there[~are_there].mean() > LEAST_LIFT)


def _among(keys: np.ndarray, rising: np.ndarray) -> np.ndarray:
    return rising.take(np.searchsorted(rising, keys), mode="clip") == keys


def colours_continue(field: Field, before: Colours, keys: np.ndarray, colours: np.ndarray) -> bool:
    """Whether the moved frame before explains some of the contrast between nearby parts of this one."""
    stride = max(len(keys) // (SAMPLE_RUNS * RUN_SAMPLES), 1)
    truth = colours[::stride]
    errors = truth - before.at(field.origins(np.ascontiguousarray(keys[::stride]), 0))
    return _contrast(errors) < MOST_CONTRAST_LEFT * _contrast(truth)


def _contrast(colours: np.ndarray) -> float:
    runs = colours[: len(colours) // RUN_SAMPLES * RUN_SAMPLES].reshape(-1, RUN_SAMPLES, 3)
    return float(np.square(np.diff(runs.mean(axis=1), axis=0)).sum())
