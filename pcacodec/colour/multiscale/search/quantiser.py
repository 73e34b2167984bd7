# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
"""Rate-distortion quantisation: chooses the indices that cost the least squared error plus lambda times their nats."""

from collections.abc import Mapping

import cython
import numpy as np
from cython.cimports.pcacodec.colour.multiscale.lossy import (
    HALF_STEPS,
    MAX_QUESTIONS,
    QUESTION_HEADS,
    QUIET,
    WHOLE_STEPS,
    LossyCoder,
    Split,
    level_of,
    question_logit,
    sign_logit,
)
from cython.cimports.pcacodec.colour.multiscale.reference import Reference
from cython.cimports.pcacodec.colour.multiscale.search.trellis import Candidates, TrellisSearch
from cython.cimports.pcacodec.colour.multiscale.tree import ColourTree, prefetch_sums
from cython.cimports.pcacodec.core.bits import Bits

from pcacodec.colour.multiscale.payload import code_lossy
from pcacodec.colour.multiscale.tree import running_sums

COLOUR_ONE = cython.declare(cython.int, 4096)  # true colours are summed as integers, in this many parts of a level
DEAD_ZONE = cython.declare(cython.double, 0.45)  # steps. A quiet coefficient nearer than this is not worth pricing.
MAX_MAGNITUDE = cython.declare(cython.float, 2 ** (MAX_QUESTIONS - 2))
# A predicted frame ends after a level that gains less than these nats and this share of all that it has spent.
LEAST_GAIN, LEAST_GAIN_SHARE = 2, 0.04
NATS_PER_INDEX = cython.declare(cython.float, 4.5)  # about, for one that is not zero
NATS_PER_BIT = cython.declare(cython.double, 0.69)

# The nats that a zero costs, for logits from -12 to 12 nats in 32nds of a nat.
NATS_TABLE_END = cython.declare(cython.int, 12 * 32)
NATS = cython.declare(
    cython.float[::1], np.logaddexp(0, np.arange(-NATS_TABLE_END, NATS_TABLE_END + 1) / 32).astype(np.float32)
)


@cython.cclass
class LossyEncoder(LossyCoder):
    """Encodes one tile's splits."""

    def __init__(self, tensors: Mapping) -> None:
        LossyCoder.__init__(self, tensors)
        self.trellis = TrellisSearch(self)

    def encode(
        self,
        bits: Bits,
        keys: np.ndarray,
        step: float,
        yuv: np.ndarray,
        reference: Reference | None = None,
        forks: bool = False,
    ) -> ColourTree:
        """Writes (n, 3) float32 colours. The children of the tree that it returns are what they decode to."""
        self.aim_at(yuv)
        mean = np.asarray(self.colour_sums[len(keys)]) / COLOUR_ONE / len(keys)
        return code_lossy(self, bits, keys, step, mean, reference=reference, forks=forks)

    def aim_at(self, yuv: np.ndarray) -> None:
        self.colour_sums = running_sums((yuv * COLOUR_ONE).astype(np.int32))

    def wants_next_level(self) -> bool:
        """From level to level the gain falls, and the time doubles."""
        gain, self.level_gain = self.level_gain, 0
        return gain > LEAST_GAIN + LEAST_GAIN_SHARE * self.spent

    def code_stage(self, tree: ColourTree) -> cython.void:
        """In a predicted frame it also notes what the stage gains over a copy of the reference's splits."""
        LossyCoder.code_stage(self, tree)
        if not self.sees_reference:
            return
        for n in range(tree.stage_size):
            split, old = self.splits + n, self.reference.nodes + tree.stage_nodes[n]
            for c in range(3):
                error: cython.float = split.target[c] - split.predicted[c] - split.residual[c]
                error_of_copy: cython.float = split.target[c] - old.difference[c] * split.prediction.gain
                self.spent += NATS_PER_INDEX * (split.index[c] != 0)
                self.level_gain += (error_of_copy * error_of_copy - error * error) / self.rd_lambda

    def predict_split(self, tree: ColourTree, n: cython.int) -> cython.void:
        """Also finds the split's true coefficients."""
        split, extent = self.splits + n, tree.extents + tree.stage_nodes[n]
        start, middle, end = extent.start, extent.middle, extent[1].start
        prefetch_sums(cython.address(self.colour_sums[0, 0]), extent)
        LossyCoder.predict_split(self, tree, n)
        per_lower: cython.double = split.prediction.gain / (cython.cast(cython.double, COLOUR_ONE) * (middle - start))
        per_upper: cython.double = split.prediction.gain / (cython.cast(cython.double, COLOUR_ONE) * (end - middle))
        for c in range(3):
            lower_sum = self.colour_sums[middle, c] - self.colour_sums[start, c]
            upper_sum = self.colour_sums[end, c] - self.colour_sums[middle, c]
            split.target[c] = upper_sum * per_upper - lower_sum * per_lower

    def choose_indices(self, count: cython.int, c: cython.int) -> cython.void:
        """Chooses the quiet coefficients' indices one by one, and the others together along the trellis."""
        quiet = cython.declare(Candidates)
        length: cython.int = 0
        for n in range(count):
            split = self.splits + n
            if split.variance[c] > self.quiet_variance:
                price(split, c, WHOLE_STEPS, self.rd_lambda, self.trellis.candidates + length)
                price(split, c, HALF_STEPS, self.rd_lambda, self.trellis.candidates + length)
                length += 1
            elif abs(split.target[c] - split.predicted[c]) < DEAD_ZONE:
                split.index[c] = 0
            else:
                price(split, c, QUIET, self.rd_lambda, cython.address(quiet))
                costs = quiet.costs[WHOLE_STEPS]
                split.index[c] = quiet.indices[WHOLE_STEPS][costs[1] < costs[0]]
        self.trellis.search(length, self.state)
        length = 0
        for n in range(count):
            if self.splits[n].variance[c] > self.quiet_variance:
                self.splits[n].index[c] = self.trellis.path[length]
                length += 1


def price(
    split: cython.pointer(Split),
    c: cython.int,
    quantiser: cython.int,
    rd_lambda: cython.float,
    candidates: cython.pointer(Candidates),
) -> cython.void:
    """Finds a quantiser's cheapest even and odd index, among zero and the two around the error."""
    logits = cython.declare(cython.int[QUESTION_HEADS])
    for question in range(QUESTION_HEADS):
        logits[question] = question_logit(split, c, quantiser, question)
    is_half: cython.int = quantiser == HALF_STEPS
    costs, indices = candidates.costs[is_half], candidates.indices[is_half]
    error: cython.float = split.target[c] - split.predicted[c]
    distance: cython.float = min(abs(error), MAX_MAGNITUDE)
    sign: cython.int = 1 - 2 * (error < 0)
    sign_nats: cython.float = bit_nats(sign_logit(split, c), (error < 0) != (split.predicted[c] < 0))
    below: cython.int = max(cython.cast(cython.int, distance + 0.5 * is_half), 1)
    for magnitude in range(below, below + 2):
        miss: cython.float = distance - level_of(split, c, quantiser, magnitude)
        nats: cython.float = sign_nats + magnitude_nats(logits, magnitude)
        costs[magnitude & 1], indices[magnitude & 1] = miss * miss + rd_lambda * nats, sign * magnitude
    cost_of_zero: cython.float = distance * distance + rd_lambda * magnitude_nats(logits, 0)
    if cost_of_zero < costs[0]:
        costs[0], indices[0] = cost_of_zero, 0


def magnitude_nats(logits: cython.p_int, magnitude: cython.int) -> cython.float:
    """About what `code_magnitude` spends."""
    nats: cython.float = 0
    threshold: cython.int = 0
    question: cython.int = 0
    while magnitude > threshold:
        nats += bit_nats(logits[min(question, QUESTION_HEADS - 1)], True)
        threshold, question = max(2 * threshold, 1), question + 1
    plain_bits = max(question - 2, 0)
    return nats + bit_nats(logits[min(question, QUESTION_HEADS - 1)], False) + NATS_PER_BIT * plain_bits


def bit_nats(logit: cython.int, bit: cython.int) -> cython.float:
    against = (logit * (1 - 2 * bit) + 4) >> 3  # from 256ths of a nat to 32nds
    return NATS[min(max(against, -NATS_TABLE_END), NATS_TABLE_END) + NATS_TABLE_END]
