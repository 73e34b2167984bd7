"""The ways to code a column, and how the encoder chooses among them by trying each on a sample."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from pcacodec.columns.lattice import distinct_values
from pcacodec.columns.model import code_column
from pcacodec.columns.trace import BY_NOTHING, BY_PREVIOUS, PREDICTORS, Trace
from pcacodec.core.bits import Bits

CONSTANT, PLAIN, PALETTE, STEP_PALETTE = range(4)
GUIDES = 3
MAX_DEPTH = 24
SAMPLE_RUN = 256
LONG = 16384  # rows that repay a thorough search


class Form(NamedTuple):
    """A column less its `base`: as it is, as ranks in a palette, or with its steps as ranks in a palette."""

    kind: int
    base: int
    palette: np.ndarray | None
    numbers: np.ndarray


class Recipe(NamedTuple):
    predictor: int
    depth: int  # leading bits that are modelled
    guides: tuple[int, ...]  # counted back from the latest column, which is 0

    def code(self, bits: Bits | None, numbers: np.ndarray, traces: list[Trace]) -> tuple[Trace, float]:
        guides = [traces[back] for back in self.guides]
        guides += [Trace.blank(len(numbers))] * (GUIDES - len(guides))
        return code_column(bits, numbers, self.predictor, self.depth, guides)


def sample_rows(count: int, wanted: int) -> np.ndarray:
    """About `wanted` rows, in runs that are spread evenly."""
    if count <= wanted:
        return np.arange(count)
    runs = wanted // SAMPLE_RUN
    return ((2 * np.arange(runs)[:, None] + 1) * (count - SAMPLE_RUN) // (2 * runs) + np.arange(SAMPLE_RUN)).ravel()


def choose_form(numbers: np.ndarray, low: int) -> Form:
    """Palettes suit flags, a sensor's levels and converted units. Palettes of steps suit the ticks of a clock."""
    plain = Form(PLAIN, low, None, numbers - low)
    if 0 < plain.numbers.max() < 16 and plain.numbers.min() == 0:
        return plain
    rows = sample_rows(len(numbers), 2048 if len(numbers) >= LONG else 512)
    best, least = plain, math.inf
    for kind, base, entries in (
        (PALETTE, low, plain.numbers),
        (STEP_PALETTE, int(numbers[0]), np.diff(numbers, prepend=numbers[0])),
    ):
        palette = distinct_values(entries)
        span = int(palette[-1]) - int(palette[0])
        if len(palette) <= min(span, len(numbers)) // 2:
            least = _rough_cost(plain.numbers[rows]) if least == math.inf else least
            cost = _rough_cost(np.searchsorted(palette, entries[rows]))
            cost += (math.log2(span / len(palette)) + 1) * len(palette) / len(numbers)
            if cost < 0.98 * least:
                best, least = Form(kind, base, palette, entries), cost
    return best if best.palette is None else best._replace(numbers=np.searchsorted(best.palette, best.numbers))


def choose_recipe(numbers: np.ndarray, traces: list[Trace]) -> Recipe:
    """Changes one thing at a time."""
    thorough = len(numbers) >= LONG
    rows = sample_rows(len(numbers), max(1024, len(numbers) // 128) if thorough else 512)
    sample, sampled = numbers[rows], [trace.take(rows) for trace in traces]
    cost = cache(lambda recipe: recipe.code(None, sample, sampled)[1])
    best = Recipe(BY_PREVIOUS, 1, tuple(range(min(GUIDES, len(traces)))))
    predictors = [predictor for predictor in PREDICTORS if predictor != BY_NOTHING or numbers.min() >= 0]
    best = min((best._replace(predictor=predictor) for predictor in predictors), key=cost)
    best = min((best._replace(depth=depth) for depth in (1, 3, MAX_DEPTH)), key=cost)
    if thorough and len(traces) > 1:
        ranked = sorted(range(len(traces)), key=lambda back: cost(best._replace(guides=(back,))))
        best = min(best, best._replace(guides=tuple(ranked[:GUIDES])), key=cost)
    return best


def _rough_cost(sample: np.ndarray) -> float:
    """Bits a number, without guides."""
    predictors = [BY_PREVIOUS] + [BY_NOTHING] * bool(sample.min() >= 0)
    return min(Recipe(predictor, 3, ()).code(None, sample, [])[1] for predictor in predictors) / len(sample)
