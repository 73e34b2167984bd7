"""A run is a sequence of numbers that goes through the column model. This is how the encoder chooses its settings."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from pcacodec.columns.lattice import distinct_values
from pcacodec.columns.model import code_column
from pcacodec.columns.trace import BY_NOTHING, BY_PREVIOUS, PREDICTORS, Trace
from pcacodec.core.bits import Bits

CONSTANT, PLAIN, PALETTE, STEP_PALETTE = range(4)  # the forms of a column
GUIDES = 3
MAX_DEPTH = 24

TRIED_DEPTHS = (1, 3, MAX_DEPTH)
ROUGH_DEPTH = 3
SAMPLE_STRETCH = 256  # consecutive rows
LONG = 16384  # rows that repay a thorough search
SHORT_SAMPLE, FORM_SAMPLE, LEAST_LONG_SAMPLE = 512, 2048, 1024  # rows
LONG_SAMPLE_SHARE = 128  # one row in so many
SMALL_NUMBERS = 16  # below this, a palette cannot help
PALETTE_GAIN = 0.98  # a palette must cost less than this share of the alternative


class Form(NamedTuple):
    """A column less its `base`: as it is, as ranks in a palette, or with its steps as ranks in a palette."""

    kind: int
    base: int
    palette: np.ndarray | None
    numbers: np.ndarray


class RunSettings(NamedTuple):
    predictor: int
    depth: int  # leading bits that are modelled
    guides: tuple[int, ...]  # counted back from the latest column, which is 0

    def code(self, bits: Bits | None, numbers: np.ndarray, traces: list[Trace]) -> tuple[Trace, float]:
        guides = [traces[back] for back in self.guides]
        guides += [Trace.blank(len(numbers))] * (GUIDES - len(guides))
        return code_column(bits, numbers, self.predictor, self.depth, guides)


def sample_rows(count: int, wanted: int, stretch: int = SAMPLE_STRETCH) -> np.ndarray:
    """About `wanted` rows, in stretches that are spread evenly. They may overlap."""
    if count <= wanted:
        return np.arange(count)
    stretches = wanted // stretch
    starts = (2 * np.arange(stretches) + 1) * (count - stretch) // (2 * stretches)
    return (starts[:, None] + np.arange(stretch)).ravel()


def choose_form(numbers: np.ndarray, low: int) -> Form:
    """Palettes suit flags, a sensor's levels and converted units. Palettes of steps suit the ticks of a clock."""
    plain = Form(PLAIN, low, None, numbers - low)
    if 0 < plain.numbers.max() < SMALL_NUMBERS and plain.numbers.min() == 0:
        return plain
    rows = sample_rows(len(numbers), FORM_SAMPLE if len(numbers) >= LONG else SHORT_SAMPLE)
    best, least = plain, math.inf
    for kind, base, entries in (
        (PALETTE, low, plain.numbers),
        (STEP_PALETTE, int(numbers[0]), np.diff(numbers, prepend=numbers[0])),
    ):
        palette = distinct_values(entries)
        span = int(palette[-1]) - int(palette[0])
        if len(palette) <= min(span, len(numbers)) // 2:
            least = _rough_cost(plain.numbers[rows]) if least == math.inf else least
            palette_bits = (math.log2(span / len(palette)) + 1) * len(palette)
            cost = _rough_cost(np.searchsorted(palette, entries[rows])) + palette_bits / len(numbers)
            if cost < PALETTE_GAIN * least:
                best, least = Form(kind, base, palette, entries), cost
    return best if best.palette is None else best._replace(numbers=np.searchsorted(best.palette, best.numbers))


def choose_settings(numbers: np.ndarray, traces: list[Trace]) -> RunSettings:
    """Tries the predictors, then the depths, then the guides, each on a sample."""
    count, thorough = len(numbers), len(numbers) >= LONG
    rows = sample_rows(count, max(LEAST_LONG_SAMPLE, count // LONG_SAMPLE_SHARE) if thorough else SHORT_SAMPLE)
    sample, sampled = numbers[rows], [trace.take(rows) for trace in traces]
    cost = cache(lambda settings: settings.code(None, sample, sampled)[1])
    best = RunSettings(BY_PREVIOUS, TRIED_DEPTHS[0], tuple(range(min(GUIDES, len(traces)))))
    predictors = [predictor for predictor in PREDICTORS if predictor != BY_NOTHING or numbers.min() >= 0]
    best = min((best._replace(predictor=predictor) for predictor in predictors), key=cost)
    best = min((best._replace(depth=depth) for depth in TRIED_DEPTHS), key=cost)
    if thorough and len(traces) > 1:
        ranked = sorted(range(len(traces)), key=lambda back: cost(best._replace(guides=(back,))))
        best = min(best, best._replace(guides=tuple(ranked[:GUIDES])), key=cost)
    return best


def _rough_cost(sample: np.ndarray) -> float:
    """Bits a number, without guides."""
    predictors = [BY_PREVIOUS, BY_NOTHING] if sample.min() >= 0 else [BY_PREVIOUS]
    costs = [RunSettings(predictor, ROUGH_DEPTH, ()).code(None, sample, [])[1] for predictor in predictors]
    return min(costs) / len(sample)
