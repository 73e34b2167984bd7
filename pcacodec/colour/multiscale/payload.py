"""The order of things in a tile's colour payload. Each function both writes and reads: a decoder gives no values."""

import math
from collections.abc import Iterator

import numpy as np

from pcacodec.colour.multiscale.lossless import LosslessCoder
from pcacodec.colour.multiscale.lossy import LossyCoder
from pcacodec.colour.multiscale.reference import Reference
from pcacodec.colour.multiscale.tree import ColourTree, running_sums
from pcacodec.core.bits import Bits
from pcacodec.core.sorting import BITS_A_LEVEL
from pcacodec.errors import StreamError
from pcacodec.stream.limits import HIGHEST_RATE, LOWEST_RATE, RATE_STEPS

# The quantiser's step at each whole rate, from the lowest.
STEPS = (2200, 1200, 680, 380, 215, 101, 49.5, 23.3, 12, 6.2, 3.2, 1.7, 0.9, 0.5, 0.27)

MIN_ROOT_BITS, MAX_ROOT_BITS = 7, 13  # for each channel of a lossy root's mean
STRENGTH_BITS, STRENGTH_UNIT = 3, 0.25  # of the post-filter
LEAST_NODES_TO_END = 1024  # in a level after which a predicted frame may end
GO_ON_LOGIT = 512  # that it does not
FORK_WEIGHT = 32  # the most points that the children of a fork have on average
PEAK_BITS = 16  # for the largest of the lossless values
GREEN_FIRST = [1, 0, 2]  # swaps red and green, so it also swaps them back


def step_at(rate: float) -> float:
    """Geometric between whole rates. It is found by roots and products, since a power may differ by machine."""
    whole = min(math.floor(rate), HIGHEST_RATE - 1)
    step, next_step = STEPS[whole - LOWEST_RATE], STEPS[whole - LOWEST_RATE + 1]
    ratio = next_step / step
    for _ in range(RATE_STEPS.bit_length() - 1):  # RATE_STEPS is a power of two
        ratio = math.sqrt(ratio)
    return step * math.prod([ratio] * round((rate - whole) * RATE_STEPS))


def code_lossy(
    coder: LossyCoder,
    bits: Bits,
    keys: np.ndarray,
    step: float,
    mean: np.ndarray | None = None,
    level: int = 0,
    reference: Reference | None = None,
    forks: bool = False,
) -> ColourTree:
    """Codes the root's mean, and the splits down to an octree level. The tree's children are then the colours.

    A predicted frame may end early, and leave the finer levels to its reference. A payload that `forks` leaves them
    to its lanes.
    """
    root_bits = min(max(MAX_ROOT_BITS + 1 - int(step).bit_length(), MIN_ROOT_BITS), MAX_ROOT_BITS)
    root = _code_channels(bits, mean, root_bits, 256 / 2**root_bits)
    coder.start(bits, step)
    tree = ColourTree(keys, root)
    for _ in code_levels(coder, tree, level, reference):
        if forks and is_fork(tree):
            break
        may_end = reference is not None and tree.size >= LEAST_NODES_TO_END and not tree.is_complete()
        if may_end and not bits.code(coder.wants_next_level(), GO_ON_LOGIT):
            break
    return tree


def is_fork(tree: ColourTree) -> bool:
    """Whether lanes can start from the level's children, which must be small octree cubes and not yet the points."""
    children = tree.size + tree.splits
    return tree.bit > 0 and tree.bit % BITS_A_LEVEL == 0 and 1 < children < tree.points <= FORK_WEIGHT * children


def code_strengths(bits: Bits, strengths: np.ndarray | None = None) -> np.ndarray:
    """Codes how far each channel follows the post-filter. This ends a lossy payload."""
    return _code_channels(bits, strengths, STRENGTH_BITS, STRENGTH_UNIT).astype(np.float32)


def code_lossless(
    coder: LosslessCoder,
    bits: Bits,
    keys: np.ndarray,
    values: np.ndarray | None = None,
    level: int = 0,
    reference: Reference | None = None,
) -> np.ndarray:
    """Codes (n, 3) int32 values down to an octree level. Returns their running sums, green first."""
    points = len(keys)
    sums = np.zeros((points + 1, 3), np.int64) if values is None else running_sums(values.take(GREEN_FIRST, 1))
    peak = max(bits.code_plain(0 if values is None else int(values.max()), PEAK_BITS), 1)
    sums[-1] = [bits.code_plain(int(total), (peak * points).bit_length()) for total in sums[-1]]
    if sums[-1].max() > peak * points:
        raise StreamError("the stream is damaged: its colours are out of range")
    green, red, blue = sums[-1] / points / peak * 255
    root = np.array([green, red - green + 128, blue - green + 128])
    coder.start(bits, peak, sums)
    for _ in code_levels(coder, ColourTree(keys, root), level, reference):
        pass
    return sums


def as_predicted(values: np.ndarray) -> np.ndarray:
    """Lossless values as the tree holds them: green, and red and blue less green, on a scale of 0 to 255."""
    red, green, blue = values.T.astype(np.float32) * np.float32(255 / max(int(values.max()), 1))
    return np.stack([green, red - green + 128, blue - green + 128], axis=1, dtype=np.float32)


def _code_channels(bits: Bits, values: np.ndarray | None, length: int, unit: float) -> np.ndarray:
    """Codes three values, each as the nearest multiple of `unit` that `length` bits can hold."""
    multiples = np.zeros(3) if values is None else np.clip(np.rint(values / unit), 0, 2**length - 1)
    return np.array([bits.code_plain(int(multiple), length) * unit for multiple in multiples])


def code_levels(
    coder: LossyCoder | LosslessCoder, tree: ColourTree, level: int, reference: Reference | None
) -> Iterator[None]:
    """Codes a level at each turn."""
    coder.look_at(reference)
    while True:
        if reference is not None:
            reference.follow(tree)
        coder.code_level(tree)
        yield
        if not tree.descend(3 * level if level else None):
            return
