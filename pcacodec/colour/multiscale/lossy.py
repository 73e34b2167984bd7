# cython: language_level=3
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""Lossy coding of the splits: predict, quantise for rate and distortion, code, and learn from the result."""

from collections.abc import Mapping

import cython
import numpy as np
from cython.cimports.libc.string import memcpy
from cython.cimports.pcacodec.colour.multiscale.foresight import credit
from cython.cimports.pcacodec.colour.multiscale.predictor import (
    Predictor,
    fixed,
    guess_channel,
    rough_exp2,
    rough_log2,
)
from cython.cimports.pcacodec.colour.multiscale.tree import BLOCK, Extent, Tree
from cython.cimports.pcacodec.colour.multiscale.trellis import Branches, Trellis
from cython.cimports.pcacodec.core.bits import Bits, chance
from cython.cimports.pcacodec.core.network import OUT_ONE

HEADS = HEAD_COUNT
TRUTH_ONE = 4096  # true colours are summed as integers, in this many parts of a level
FLOOR = cython.declare(cython.float, 0.54)
MAX_LENGTH = cython.declare(cython.int, 24)
# The nats that a zero costs, by logit. Only the encoder's choices depend on them.
NATS = cython.declare(cython.float[::1], np.logaddexp(0, np.arange(-384, 385) / 32).astype(np.float32))


@cython.final
@cython.cclass
class LossyNetwork(Predictor):
    """Codes one tile. docs/model.md explains its settings."""

    nat: cython.float
    cascade: cython.float
    busy: cython.float
    step: cython.float
    state: cython.int
    bits: Bits
    trellis: Trellis
    truth: cython.longlong[:, ::1]
    changes: cython.double[:, ::1]
    taught: Lesson
    splits: Split[BLOCK]

    def __init__(self, tensors: Mapping) -> None:
        reach, self.nat, self.cascade, self.busy, states = tensors["split.settings"][:5]
        self.load_predictor(tensors, "split", int(reach), HEADS)
        self.trellis, self.changes = Trellis(int(states)), None
        self.lesson, self.lesson_size = cython.address(self.taught), cython.sizeof(Lesson)

    def start(self, bits: Bits, step: float, truth: np.ndarray | None) -> None:
        """The encoder gives the running sums of the true colours."""
        self.bits, self.step, self.truth = bits, step, truth

    def look_back(self, points: int) -> np.ndarray:
        """Returns the array in which encoding will gather how the colours should change: see foresight.py."""
        changes = np.zeros((points + 1, 3))
        self.changes = changes
        return changes

    def code_level(self, tree: Tree) -> None:
        number: cython.int
        n: cython.int
        c: cython.int
        with cython.nogil:
            for number in range(tree.batches()):
                tree.fetch(number, cython.address(self.truth[0, 0]) if self.bits.encoding else cython.NULL)
                count: cython.int = tree.batch(number)
                self.start_batch(number)
                for n in range(count):
                    self.look(tree, tree.listed[n], self.splits + n)
                for c in range(3):
                    for n in range(count):
                        expect(self.splits + n, c)
                    if self.bits.encoding:
                        self.quantise(count, c)
                    for n in range(count):
                        self.code_coefficient(self.splits + n, c)
                for n in range(count):
                    self.conclude(tree, tree.listed[n], self.splits + n)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def step_at(self, tree: Tree, index: cython.int) -> cython.float:
        """Large nodes get finer steps: everything below is predicted from them."""
        return self.step * rough_exp2(self.cascade * (1 - min(rough_log2(tree.nodes[index].weight), 11)))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def run(self, tree: Tree, index: cython.int, split: cython.pointer(Split)) -> cython.void:
        step: cython.float = self.step_at(tree, index)
        self.describe(tree, index, step, cython.address(self.taught.taps), cython.address(split.guess))
        self.forward()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def read_outputs(self, split: cython.pointer(Split)) -> cython.void:
        self.predict(cython.address(self.taught.taps), cython.address(split.guess))
        memcpy(split.heads, self.out, cython.sizeof(split.heads))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def look(self, tree: Tree, index: cython.int, split: cython.pointer(Split)) -> cython.void:
        self.run(tree, index, split)
        self.read_outputs(split)
        if not self.bits.encoding:
            return
        extent: cython.pointer(Extent) = tree.extents + index
        end: cython.int = extent[1].start
        per_low: cython.double = split.guess.gain / (4096.0 * (extent.middle - extent.start))
        per_high: cython.double = split.guess.gain / (4096.0 * (end - extent.middle))
        c: cython.int
        for c in range(3):
            middle: cython.longlong = self.truth[extent.middle, c]
            split.target[c] = (self.truth[end, c] - middle) * per_high - (
                middle - self.truth[extent.start, c]
            ) * per_low

        if self.changes is not None:
            self.blame_neighbours(tree, index, split)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def blame_neighbours(self, tree: Tree, index: cython.int, split: cython.pointer(Split)) -> cython.void:
        needs = cython.declare(cython.float[3])
        step: cython.float = self.step_at(tree, index)
        c: cython.int
        for c in range(3):
            split.residual[c] = 0
            expect(split, c)
            needs[c] = self.pull_on(split, c) * self.nat / 2 * step * step * split.guess.gain
        credit(self, tree, index, needs, cython.address(self.changes[0, 0]))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def pull_on(self, split: cython.pointer(Split), c: cython.int) -> cython.float:
        """The nats saved as a prediction rises, by a Student's t of its error whose variance has a floor.

        Below the floor an error costs distortion, and above it bits.
        """
        error: cython.float = split.target[c] - split.predicted[c]
        return 13 * error / (12 * (FLOOR * self.nat + split.spread[c]) + error * error)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def quantise(self, count: cython.int, c: cython.int) -> cython.void:
        """Chooses the indices: quiet coefficients one by one, and busy ones together along the trellis."""
        plain = cython.declare(Branches)
        busy: cython.int = 0
        n: cython.int
        for n in range(count):
            split: cython.pointer(Split) = self.splits + n
            if split.spread[c] > self.busy:
                self.price(split, c, 0, self.trellis.steps + busy)
                self.price(split, c, 1, self.trellis.steps + busy)
                busy += 1
            elif abs(split.target[c] - split.predicted[c]) < 0.45:
                split.index[c] = 0
            else:
                self.price(split, c, PLAIN, cython.address(plain))
                split.index[c] = plain.index[2 * (plain.cost[2] < plain.cost[0])]
        self.trellis.search(busy, self.state)
        busy = 0
        for n in range(count):
            if self.splits[n].spread[c] > self.busy:
                self.splits[n].index[c] = self.trellis.path[busy]
                busy += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def price(
        self, split: cython.pointer(Split), c: cython.int, quantiser: cython.int, out: cython.pointer(Branches)
    ) -> cython.void:
        """The cheapest even and odd index: the two around the error, or zero."""
        heads: cython.p_short = split.heads + CHANNELS + PER_CHANNEL * c
        error: cython.float = split.target[c] - split.predicted[c]
        distance: cython.float = min(abs(error), 1 << MAX_LENGTH)
        sign: cython.int = 1 - 2 * (error < 0)
        sign_nats: cython.float = nats(heads[SIGN] >> 2, (error < 0) != (split.predicted[c] < 0))
        lower: cython.int = max(cython.cast(cython.int, distance + 0.5 * (quantiser & 1)), 1)
        size: cython.int
        for size in range(lower, lower + 2):
            miss: cython.float = distance - magnitude(heads, quantiser, size)
            cost: cython.float = sign_nats + size_nats(heads, split.shift[c], quantiser, size)
            branch: cython.int = 2 * (size & 1) + (quantiser & 1)
            out.cost[branch], out.index[branch] = miss * miss + self.nat * cost, sign * size
        cost = distance * distance + self.nat * size_nats(heads, split.shift[c], quantiser, 0)
        if cost < out.cost[quantiser & 1]:
            out.cost[quantiser & 1], out.index[quantiser & 1] = cost, 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def code_coefficient(self, split: cython.pointer(Split), c: cython.int) -> cython.void:
        heads: cython.p_short = split.heads + CHANNELS + PER_CHANNEL * c
        quantiser: cython.int = self.state & 1 if split.spread[c] > self.busy else PLAIN
        wanted: cython.int = abs(split.index[c])
        size: cython.int = 0
        place: cython.int = 0
        k: cython.int
        while place < MAX_LENGTH + 2 and self.bits.code(
            wanted > size, size_logit(heads, split.shift[c], quantiser, place)
        ):
            size, place = max(2 * size, 1), place + 1
        if size > 2:  # now size / 2 < wanted <= size
            size >>= 1
            wanted -= size + 1
            for k in range(place - 3, -1, -1):
                size += self.bits.code(wanted >> k & 1, -96 * (k == place - 3)) << k
            size += 1
        split.quantiser[c], split.residual[c] = quantiser, 0
        if size:
            flip: cython.int = split.predicted[c] < 0
            sign: cython.int = 1 - 2 * (self.bits.code((split.index[c] < 0) ^ flip, heads[SIGN] >> 2) ^ flip)
            split.index[c], split.residual[c] = sign * size, sign * magnitude(heads, quantiser, size)
        else:
            split.index[c] = 0
        if quantiser != PLAIN:
            self.state = self.trellis.successor[self.state][size & 1]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def conclude(self, tree: Tree, index: cython.int, split: cython.pointer(Split)) -> cython.void:
        decoded = cython.declare(cython.float[3])
        surprise: cython.float = 0.001 + (split.index[0] | split.index[1] | split.index[2] != 0)
        c: cython.int
        for c in range(3):
            heads: cython.p_short = split.heads + CHANNELS + PER_CHANNEL * c
            decoded[c] = split.predicted[c] + split.residual[c]
            surprise += chance(size_logit(heads, split.shift[c], split.quantiser[c], 0)) * (1.0 / 65536)
            if self.recording:
                surprise += 2 * (split.target[c] - split.predicted[c]) ** 2 + 0.003
        share: cython.float = self.share()
        weight: cython.float = self.sample(min(surprise, 1) * share) * share
        if weight:
            self.taught.split, self.taught.emphasis, self.taught.exact = split[0], min(weight, 64), self.recording
            self.run(tree, index, cython.address(self.taught.split))
            if self.recording:
                self.record(weight / self.taught.emphasis)
            else:
                memcpy(self.taught.split.target, decoded, cython.sizeof(decoded))
                self.learn(1)
        self.settle(tree.nodes + index, cython.address(split.guess), decoded, split.residual, split.spread[0])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def differentiate(self) -> cython.void:
        """The loss, in nats, is the indices' code length plus that of `pull_on`."""
        split = cython.declare(Split, self.taught.split)
        emphasis: cython.float = self.taught.emphasis
        pulls = cython.declare(cython.float[3])
        widen = cython.declare(cython.float[3])
        c: cython.int
        self.read_outputs(cython.address(split))
        for c in range(3):
            expect(cython.address(split), c)
            error: cython.float = split.target[c] - split.predicted[c]
            variance: cython.float = FLOOR * self.nat + split.spread[c]
            pull: cython.float = self.pull_on(cython.address(split), c)
            pulls[c] = emphasis * pull
            widen[c] = emphasis * self.taught.exact * (pull * error - 1) * 0.7 * split.spread[c] / variance
            if split.spread[c] < 0.002:
                widen[c] = max(widen[c], 0)
        self.pull(cython.address(self.taught.taps), cython.address(split.guess), split.residual, pulls)
        for c in range(3):
            self.differentiate_channel(cython.address(split), c, widen[c])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def differentiate_channel(self, split: cython.pointer(Split), c: cython.int, widen: cython.float) -> cython.void:
        heads: cython.p_short = split.heads + CHANNELS + PER_CHANNEL * c
        gradient: cython.p_short = self.gradient + CHANNELS + PER_CHANNEL * c
        quantiser: cython.int = split.quantiser[c]
        wanted: cython.int = abs(split.index[c])
        predicted: cython.float = self.taught.split.predicted[c]  # as it was when the index was chosen
        per_chance: cython.float = self.taught.emphasis / 65536
        total: cython.float = 0
        size: cython.int = 0
        place: cython.int
        k: cython.int
        for place in range(5):
            miss: cython.int = 65536 * (wanted > size) - chance(size_logit(heads, split.shift[c], quantiser, place))
            gradient[size_head(quantiser, place)] = fixed(miss * per_chance)
            total += miss * per_chance
            if wanted <= size:
                break
            size = max(2 * size, 1)
        if wanted:
            flipped: cython.int = (split.index[c] < 0) != (predicted < 0)
            gradient[SIGN] = fixed((65536 * flipped - chance(heads[SIGN] >> 2)) * per_chance)
        if wanted == 1 and self.taught.exact:
            short: cython.float = (split.target[c] - predicted) * split.index[c] - magnitude(heads, quantiser, 1)
            gradient[OFFSET + quantiser] = fixed(short / self.nat * 0.25)
        gradient[SPREAD] = fixed(widen)
        for k in range(c >> 1, 2 * c - (c > 0)):
            self.gradient[CARRIED_SPREAD + k] = fixed(widen * carried(split, k))
            self.gradient[CARRIED_LOGIT + k] = fixed(total * carried(split, k))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def carried(split: cython.pointer(Split), pair: cython.int) -> cython.float:
    """The size of the earlier residual in a pair of channels, squeezed into 0..2."""
    size: cython.float = abs(split.residual[pair >> 1])
    return (size + size) / (1 + size)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def expect(split: cython.pointer(Split), c: cython.int) -> cython.void:
    """A channel's prediction, variance and shift of logits, given the channels before it."""
    spread: cython.float = split.heads[CHANNELS + PER_CHANNEL * c + SPREAD]
    shift: cython.float = 0
    k: cython.int
    split.predicted[c] = split.guess.base[c]
    if c and (split.residual[0] != 0) | (split.residual[c - 1] != 0):
        split.predicted[c] = guess_channel(cython.address(split.guess), split.heads, split.residual, c)
        for k in range(c >> 1, 2 * c - 1):
            spread += split.heads[CARRIED_SPREAD + k] * carried(split, k)
            shift += split.heads[CARRIED_LOGIT + k] * carried(split, k)
    split.spread[c], split.shift[c] = rough_exp2(spread * 2 / OUT_ONE - 4), cython.cast(cython.int, shift)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def magnitude(heads: cython.p_short, quantiser: cython.int, size: cython.int) -> cython.float:
    """What an index of this size decodes to, in steps. The network places the smallest."""
    eighths: cython.int = 8 * OUT_ONE
    offset: cython.int = min(max(heads[OFFSET + quantiser], -2048), 4096) * (size == 1)
    return cython.cast(cython.float, offset - (quantiser & 1) * (eighths >> 1)) / eighths + size


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def size_head(quantiser: cython.int, place: cython.int) -> cython.int:
    """A size is spelt as the answers to: above 0, above 1, above 2, above 4, above 8, and so on."""
    return ABOVE_ONE * place + quantiser if place < 2 else LONGER + min(place - 2, 2)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def size_logit(heads: cython.p_short, shift: cython.int, quantiser: cython.int, place: cython.int) -> cython.int:
    return (heads[size_head(quantiser, place)] + shift) >> 2


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def size_nats(heads: cython.p_short, shift: cython.int, quantiser: cython.int, wanted: cython.int) -> cython.float:
    total: cython.float = 0
    size: cython.int = 0
    place: cython.int = 0
    while wanted > size:
        total += nats(size_logit(heads, shift, quantiser, place), 1)
        size, place = max(2 * size, 1), place + 1
    return total + nats(size_logit(heads, shift, quantiser, place), 0) + 0.69 * max(place - 2, 0)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def nats(logit: cython.int, bit: cython.int) -> cython.float:
    return NATS[min(max((logit * (1 - 2 * bit) + 4) >> 3, -384), 384) + 384]
