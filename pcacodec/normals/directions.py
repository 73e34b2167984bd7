"""Coding unit vectors: level by level from the coarsest, and within a level block by block.

Level k has every 2**k-th point in tree order. So a point of a finer level has coded neighbours on all sides.
"""

import math
from collections.abc import Iterator

import numpy as np

from pcacodec.columns.runs import sample_rows
from pcacodec.core.bits import Bits
from pcacodec.normals.mixing import MixFinder
from pcacodec.normals.predictor import Predictor, nothing_known
from pcacodec.normals.residuals import ResidualCoder

MAX_LEVEL = 8
LEVEL_STEP = 0.9  # each level's step is this share of the next finer one's
FIRST_BLOCK, LONGEST_BLOCK = 32, 2048  # rows
FIRST_MIX = (6, 4, 4)
MIX_ONE = 16  # the factors are multiples of one over this

# The encoder's choice of levels.
TRIAL_ROWS, TRIAL_STRETCH = 3072, 1024
FEWEST_IN_A_LEVEL = 16


def code_directions(
    bits: Bits, cells: np.ndarray, step: float, top_level: int, normals: np.ndarray | None = None
) -> np.ndarray:
    """Encodes the (n, 3) unit `normals`, or decodes them, and returns what they decode to."""
    coder, known = ResidualCoder(bits), nothing_known(len(cells))
    mix = wanted = np.divide(FIRST_MIX, MIX_ONE)
    finder = MixFinder(len(mix))
    for level in range(top_level, -1, -1):
        some, level_step = slice(None, None, 2**level), math.prod([step] + [LEVEL_STEP] * level)
        predictor = Predictor(np.ascontiguousarray(cells[some]), known[some])
        for rows in _blocks(len(cells[some])):
            mix = _code_mix(bits, mix, wanted)
            samples = coder.code_rows(predictor, rows, level_step, mix, None if normals is None else normals[some])
            if normals is not None:
                wanted = finder.improve(mix, samples, level_step)
    return known[:, :3]


def choose_top_level(cells: np.ndarray, step: float, normals: np.ndarray) -> int:
    """Tries a sample both ways. Levels suit normals that vary smoothly, but hide the nearest positions from a point."""
    top_level = min((len(cells) // (2 * FEWEST_IN_A_LEVEL)).bit_length(), MAX_LEVEL)
    rows = np.unique(sample_rows(len(cells), TRIAL_ROWS, TRIAL_STRETCH))
    cells, normals = cells[rows], normals[rows]

    def cost(level: int) -> float:
        """In nats. With fine steps, each nat more takes away the mean squared error that a square grid leaves."""
        bits = Bits()
        squared_error = np.square(code_directions(bits, cells, step, level, normals) - normals).sum()
        return 8 * math.log(2) * len(bits.finish()) + squared_error / (step**2 / 6)

    return min(0, top_level, key=cost)


def _blocks(count: int) -> Iterator[range]:
    """Short at first, so that the mix settles soon."""
    start = 0
    while start < count:
        stop = min(start + min(max(start, FIRST_BLOCK), LONGEST_BLOCK), count)
        yield range(start, stop)
        start = stop


def _code_mix(bits: Bits, old: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Each factor moves by a unary number of steps, and then a sign."""
    mix = old.copy()
    for k, change in enumerate(np.rint((wanted - old) * MIX_ONE).tolist()):
        size = 0
        while size < MIX_ONE and bits.code(abs(change) > size, 0):
            size += 1
        mix[k] += (-size if size and bits.code(change < 0, 0) else size) / MIX_ONE
    return mix
