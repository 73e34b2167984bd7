"""The networks in each weights file: their sizes, their settings, and how a cloud is run through them."""

from typing import Any

import numpy as np

from pcacodec.colour.multiscale import lossless, lossy, predictor, smoothing
from pcacodec.colour.multiscale.models import code_lossless, code_lossy, step_at
from pcacodec.colour.multiscale.yuv import TO_YUV, convert
from pcacodec.core.bits import Bits
from pcacodec.geometry import occupancy_kernel
from pcacodec.training.synthesis import recolour
from pcacodec.training.trainer import Cloud, Recipe, Tensors


def split_recipe(widths: tuple[int, ...], settings: tuple[float, ...]) -> Recipe:
    return Recipe("split", (predictor.INPUTS, *widths, lossy.OUTPUTS), settings, lossy.LossyNetwork, _run_split)


def smoothing_recipe(widths: tuple[int, ...]) -> Recipe:
    sizes = (smoothing.INPUTS, *widths, smoothing.OUTPUTS)
    return Recipe("smoothing", sizes, (), smoothing.SmoothingNetwork, _run_smoothing)


def exact_recipe(widths: tuple[int, ...], settings: tuple[float, ...]) -> Recipe:
    return Recipe(
        "exact", (predictor.INPUTS, *widths, lossless.OUTPUTS), settings, lossless.LosslessNetwork, _run_exact
    )


def occupancy_recipe(widths: tuple[int, ...], settings: tuple[float, ...]) -> Recipe:
    sizes = (occupancy_kernel.INPUTS, *widths, occupancy_kernel.OUTPUTS)
    return Recipe("occupancy", sizes, settings, occupancy_kernel.OccupancyNetwork, _run_occupancy, batch=4096)


def _run_split(network: Any, _: Tensors, cloud: Cloud, rng: np.random.Generator) -> float:
    bits = Bits()
    code_lossy(network, bits, cloud[0], step_at(rng.uniform(1.3, 7.2)), convert(recolour(rng, cloud[1]), TO_YUV))
    return (len(bits.finish()) + 100) ** 0.85


def _run_smoothing(network: Any, tensors: Tensors, cloud: Cloud, rng: np.random.Generator) -> float:
    keys, rgb = _part(rng, cloud, 25_000)
    bits, step, yuv = Bits(), step_at(rng.uniform(1.3, 7.2)), convert(recolour(rng, rgb), TO_YUV)
    tree = code_lossy(lossy.LossyNetwork(tensors), bits, keys, step, yuv)
    network.moves(tree, tree.child_means(), step, yuv)
    return len(bits.finish()) + 50


def _run_exact(network: Any, _: Tensors, cloud: Cloud, rng: np.random.Generator) -> float:
    bits, (keys, rgb) = Bits(), _part(rng, cloud, 15_000)
    code_lossless(network, bits, keys, (recolour(rng, rgb) if rng.random() < 0.3 else rgb).astype(np.int32))
    return len(bits.finish()) + 1000


def _run_occupancy(network: Any, _: Tensors, cloud: Cloud, rng: np.random.Generator) -> float:
    bits = Bits()
    network.code(bits, cloud[0], len(cloud[0]))
    return len(bits.finish()) + 100


def _part(rng: np.random.Generator, cloud: Cloud, points: int) -> Cloud:
    start = rng.integers(max(len(cloud[0]) - points, 0) + 1)
    return cloud[0][start : start + points], cloud[1][start : start + points]
