"""The networks in each weights file: their sizes, their settings, and how a cloud is run through them.

The pages under docs/format/ say what each setting does.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcacodec.colour.multiscale import lossless, lossy, post_filter
from pcacodec.colour.multiscale.payload import code_lossless, step_at
from pcacodec.colour.multiscale.predictor import network_sizes
from pcacodec.colour.multiscale.search.quantiser import LossyEncoder
from pcacodec.colour.yuv import to_yuv
from pcacodec.core.bits import Bits
from pcacodec.geometry.occupancy import coder as occupancy
from pcacodec.training.inter import inter_recipe
from pcacodec.training.recording import RecordingLossless, RecordingLossy, RecordingOccupancy, RecordingPostFilter
from pcacodec.training.synthesis import recolour
from pcacodec.training.trainer import Cloud, NetworkRecipe, Tensors

RD_LAMBDA = 0.085  # the squared steps of error that a nat is worth
NEVER_COPY = -8  # a log-variance that no node is below
QUIET_VARIANCE = 0.02  # in squared steps: a coefficient that is expected to vary less stays out of the trellis


class Learning(NamedTuple):
    """How a network learns while it codes."""

    rate_half_life: float
    share_half_life: float
    rates: tuple[float, ...]  # by layer

    def numbers(self) -> tuple[float, ...]:
        return self.rate_half_life, self.share_half_life, *self.rates


def lossy_recipe(
    widths: tuple[int, ...],
    learning: Learning,
    *,
    reach: int,
    states: int,
    rounds: int,
    step_exponent: float = 0.055,
    trials: tuple[float, ...] = (),
) -> NetworkRecipe:
    inputs, outputs = network_sizes(reach, lossy.HEADS)
    sizes, settings = (inputs, *widths, outputs), (reach, RD_LAMBDA, step_exponent, QUIET_VARIANCE, states, *trials)
    return NetworkRecipe("split", RecordingLossy, _run_lossy, sizes, settings, learning.numbers(), rounds)


def post_filter_recipe(widths: tuple[int, ...], *, reach: int, rounds: int) -> NetworkRecipe:
    sizes = (post_filter.INPUTS, *widths, post_filter.OUTPUTS)
    never = Learning(0, 0, (0,) * (len(widths) + 1))
    return NetworkRecipe("smoothing", RecordingPostFilter, _run_post_filter, sizes, (reach,), never.numbers(), rounds)


def lossless_recipe(widths: tuple[int, ...], learning: Learning, *, reach: int, rounds: int) -> NetworkRecipe:
    inputs, outputs = network_sizes(reach, lossless.HEADS)
    sizes = (inputs, *widths, outputs)
    return NetworkRecipe("exact", RecordingLossless, _run_lossless, sizes, (reach,), learning.numbers(), rounds)


def occupancy_recipe(
    width: int, *, share_half_life: float, full_error: float, ring_below: int, sparse_share: float, rounds: int
) -> NetworkRecipe:
    sizes, settings = (occupancy.INPUTS, width, occupancy.OUTPUTS), (full_error, ring_below, sparse_share)
    learning = Learning(1e5, share_half_life, (1600, 600))
    recipe = NetworkRecipe("occupancy", RecordingOccupancy, _run_occupancy, sizes, settings, learning.numbers(), rounds)
    return replace(recipe, batch=4096, rate=3e-3, decay=0.2)


# Each run returns about the bytes that it wrote. The constants keep a tiny payload from outweighing the others.


def _run_lossy(network: RecordingLossy, _: Tensors, cloud: Cloud, rng: np.random.Generator) -> float:
    bits, (keys, rgb) = Bits(), _vary(rng, cloud, len(cloud[0]))
    network.encode(bits, keys, _any_step(rng), to_yuv(recolour(rng, rgb)))
    return (len(bits.finish()) + 100) ** 0.85


def _run_post_filter(network: RecordingPostFilter, tensors: Tensors, cloud: Cloud, rng: np.random.Generator) -> float:
    keys, rgb = _vary(rng, cloud, 20_000)
    bits, step, yuv = Bits(), _any_step(rng), to_yuv(recolour(rng, rgb))
    tree = LossyEncoder(tensors).encode(bits, keys, step, yuv)
    network.record_tile(tree, step, yuv)
    return len(bits.finish()) + 50


def _run_lossless(network: RecordingLossless, _: Tensors, cloud: Cloud, rng: np.random.Generator) -> float:
    bits, (keys, rgb) = Bits(), _vary(rng, cloud, 15_000)
    code_lossless(network, bits, keys, (recolour(rng, rgb) if rng.random() < 0.3 else rgb).astype(np.int32))
    return len(bits.finish()) + 1000


def _run_occupancy(network: RecordingOccupancy, _: Tensors, cloud: Cloud, rng: np.random.Generator) -> float:
    bits, keys = Bits(), cloud[0]
    network.code(bits, keys, len(keys))
    return len(bits.finish()) + 100


def _any_step(rng: np.random.Generator) -> float:
    """Mostly that of a usual rate, and now and then a very fine one."""
    return step_at(rng.uniform(1.5, 7) if rng.random() < 0.95 else rng.uniform(7, 10))


def _vary(rng: np.random.Generator, cloud: Cloud, points: int) -> Cloud:
    """A part of a cloud, now and then on a coarser grid so that points share cells."""
    keys, rgb = cloud
    start = rng.integers(max(len(keys) - points, 0) + 1)
    part = slice(start, start + points)
    return keys[part] >> (3 if rng.random() < 0.04 else 0), rgb[part]


_BEST_LOSSY = lossy_recipe(
    (128, 128),
    Learning(1e4, 1e9, (150, 15, 40)),
    reach=26,
    states=64,
    rounds=300,
    step_exponent=0.035,  # the trial passes do part of its work
    trials=(0.4, 0.3, 0.25, 0.2),
)

# By file name. A later network of a file is trained on what the earlier ones decode.
FILES = {
    "geometry-fast": [
        occupancy_recipe(64, share_half_life=1e6, full_error=2, ring_below=6, sparse_share=0.05, rounds=30)
    ],
    "geometry-default": [
        occupancy_recipe(128, share_half_life=1e6, full_error=1, ring_below=10, sparse_share=0.05, rounds=40)
    ],
    "geometry-best": [
        occupancy_recipe(256, share_half_life=1e9, full_error=0.1, ring_below=28, sparse_share=1, rounds=50)
    ],
    "multiscale-fast": [lossy_recipe((32, 32), Learning(1e4, 2e3, (200, 30, 30)), reach=6, states=4, rounds=100)],
    "multiscale-default": [lossy_recipe((64, 64), Learning(1e4, 1e4, (150, 15, 40)), reach=18, states=8, rounds=400)],
    "multiscale-best": [
        replace(_BEST_LOSSY, rate=2.5e-3, decay=0.15),  # a network this wide diverges at the usual rate
        post_filter_recipe((128, 64), reach=26, rounds=60),
    ],
    "lossless": [lossless_recipe((64, 64), Learning(1e4, 1e4, (200, 15, 60)), reach=18, rounds=100)],
}


def _inter_colour(
    still: str, *, settings: tuple[float, ...], rounds: int, learning: Learning | None = None
) -> list[NetworkRecipe]:
    """The settings are `fine_reach` and, for lossy colour, `copy_below`."""
    recipe = replace(FILES[still][0], rounds=rounds, reference_settings=settings)
    return [inter_recipe(recipe if learning is None else replace(recipe, learning=learning.numbers()), still)]


def _inter_geometry(still: str, *, share_half_life: float, rounds: int) -> list[NetworkRecipe]:
    """It has a whole group to learn from, so it takes smaller steps."""
    learning = Learning(1e5, share_half_life, (800, 300))
    return [inter_recipe(replace(FILES[still][0], rounds=rounds, learning=learning.numbers()), still)]


FILES |= {
    "geometry-inter-fast": _inter_geometry("geometry-fast", share_half_life=3e5, rounds=30),
    "geometry-inter-default": _inter_geometry("geometry-default", share_half_life=3e5, rounds=45),
    "geometry-inter-best": _inter_geometry("geometry-best", share_half_life=1e9, rounds=20),
    "multiscale-inter-fast": _inter_colour("multiscale-fast", settings=(6, -0.6), rounds=30),
    "multiscale-inter-default": _inter_colour("multiscale-default", settings=(6, -0.7), rounds=95),
    "multiscale-inter-best": _inter_colour("multiscale-best", settings=(26, NEVER_COPY), rounds=35),
    "lossless-inter": _inter_colour("lossless", settings=(14,), rounds=40, learning=Learning(1e4, 1e4, (800, 60, 240))),
}
