"""The networks in each weights file: their sizes, their settings, and how a cloud is run through them.

docs/model.md explains the settings.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pcacodec.colour.multiscale import lossless, lossy, predictor, smoothing
from pcacodec.colour.multiscale.models import code_lossless, code_lossy, step_at
from pcacodec.colour.yuv import to_yuv
from pcacodec.core.bits import Bits
from pcacodec.geometry import occupancy_kernel
from pcacodec.training.synthesis import recolour
from pcacodec.training.trainer import Cloud, Recipe, Tensors

Numbers = tuple[float, ...]


def split_recipe(
    widths: tuple[int, ...],
    reach: int,
    states: int,
    learning: Numbers,
    rounds: int,
    cascade: float = 0.055,
    trials: Numbers = (),
) -> Recipe:
    inputs, outputs = predictor.layout(reach, lossy.HEADS)
    settings = (reach, 0.085, cascade, 0.02, states, *trials)
    return Recipe("split", lossy.LossyNetwork, _run_split, (inputs, *widths, outputs), settings, learning, rounds)


def smoothing_recipe(widths: tuple[int, ...], reach: int, rounds: int) -> Recipe:
    sizes, learning = (smoothing.INPUTS, *widths, smoothing.OUTPUTS), (0,) * (len(widths) + 3)
    return Recipe("smoothing", smoothing.SmoothingNetwork, _run_smoothing, sizes, (reach,), learning, rounds)


def exact_recipe(widths: tuple[int, ...], reach: int, learning: Numbers, rounds: int) -> Recipe:
    inputs, outputs = predictor.layout(reach, lossless.HEADS)
    return Recipe("exact", lossless.LosslessNetwork, _run_exact, (inputs, *widths, outputs), (reach,), learning, rounds)


def occupancy_recipe(width: int, settings: Numbers, learning: Numbers, rounds: int) -> Recipe:
    network, sizes = occupancy_kernel.OccupancyNetwork, (occupancy_kernel.INPUTS, width, occupancy_kernel.OUTPUTS)
    return Recipe(
        "occupancy", network, _run_occupancy, sizes, settings, learning, rounds, batch=4096, rate=3e-3, decay=0.2
    )


def _run_split(network: Any, _: Tensors, cloud: Cloud, rng: np.random.Generator) -> float:
    bits, (keys, rgb) = Bits(), _vary(rng, cloud, len(cloud[0]))
    code_lossy(network, bits, keys, _any_step(rng), to_yuv(recolour(rng, rgb)))
    return (len(bits.finish()) + 100) ** 0.85


def _run_smoothing(network: Any, tensors: Tensors, cloud: Cloud, rng: np.random.Generator) -> float:
    keys, rgb = _vary(rng, cloud, 20_000)
    bits, step, yuv = Bits(), _any_step(rng), to_yuv(recolour(rng, rgb))
    tree = code_lossy(lossy.LossyNetwork(tensors), bits, keys, step, yuv)
    network.moves(tree, tree.child_means(), step, yuv)
    return len(bits.finish()) + 50


def _run_exact(network: Any, _: Tensors, cloud: Cloud, rng: np.random.Generator) -> float:
    bits, (keys, rgb) = Bits(), _vary(rng, cloud, 15_000)
    code_lossless(network, bits, keys, (recolour(rng, rgb) if rng.random() < 0.3 else rgb).astype(np.int32))
    return len(bits.finish()) + 1000


def _run_occupancy(network: Any, _: Tensors, cloud: Cloud, rng: np.random.Generator) -> float:
    bits = Bits()
    network.code(bits, cloud[0], len(cloud[0]))
    return len(bits.finish()) + 100


def _any_step(rng: np.random.Generator) -> float:
    return step_at(rng.uniform(1.5, 7) if rng.random() < 0.95 else rng.uniform(7, 10))


def _vary(rng: np.random.Generator, cloud: Cloud, points: int) -> Cloud:
    """A part of a cloud, now and then on a coarser grid so that points share cells."""
    start = rng.integers(max(len(cloud[0]) - points, 0) + 1)
    return cloud[0][start : start + points] >> (3 if rng.random() < 0.04 else 0), cloud[1][start : start + points]


# By file name. A later network of a file is trained on what the earlier ones decode.
FILES = {
    "geometry-fast": [occupancy_recipe(64, (2, 6, 0.05), (1e5, 1e6, 1600, 600), 30)],
    "geometry-default": [occupancy_recipe(128, (1, 10, 0.05), (1e5, 1e6, 1600, 600), 40)],
    "geometry-best": [occupancy_recipe(256, (0.1, 28, 1), (1e5, 1e9, 1600, 600), 50)],
    "multiscale-fast": [split_recipe((32, 32), 6, 4, (1e4, 2e3, 200, 30, 30), 100)],
    "multiscale-default": [split_recipe((64, 64), 18, 8, (1e4, 1e4, 150, 15, 40), 400)],
    "multiscale-best": [
        # A network this wide diverges at the usual rate. Its trial passes do part of the cascade's work.
        replace(
            split_recipe((128, 128), 26, 64, (1e4, 1e9, 150, 15, 40), 300, cascade=0.035, trials=(0.4, 0.3, 0.25, 0.2)),
            rate=2.5e-3,
            decay=0.15,
        ),
        smoothing_recipe((128, 64), 26, 60),
    ],
    "lossless": [exact_recipe((64, 64), 18, (1e4, 1e4, 200, 15, 60), 100)],
}
