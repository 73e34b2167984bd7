# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""Lossy coding of the splits: predict each coefficient, code its quantised residual, and learn from the result.

`LossyCoder` is the whole decoder. The encoder, in search/quantiser.py, runs the same code, and only adds the choice of
the indices. lossy.pxd lists the network's heads.
"""

from collections.abc import Mapping

import cython
from cython.cimports.libc.string import memcpy
from cython.cimports.pcacodec.colour.multiscale.inputs import remember_split, rough_exp2, rough_log2
from cython.cimports.pcacodec.colour.multiscale.predictor import FINE_BITS, Predictor, predict_channel
from cython.cimports.pcacodec.colour.multiscale.tree import BLOCK_NODES, ColourTree
from cython.cimports.pcacodec.core.bits import Bits, chance
from cython.cimports.pcacodec.core.network import OUTPUT_ONE, TO_LOGIT, to_fixed

from pcacodec.core.tables import aligned_empty
from pcacodec.core.weights import read_settings
from pcacodec.errors import WeightsError

HEADS = HEAD_COUNT
SETTINGS = 5  # any further ones are the encoder's
# Ungerboeck's parity-check polynomials for one-dimensional signals, by the number of the trellis's states.
POLYNOMIALS = {4: (0o5, 0o2), 8: (0o13, 0o4), 16: (0o23, 0o4), 32: (0o45, 0o10), 64: (0o103, 0o24)}

FINEST_STEP_OCTAVES = cython.declare(cython.float, 11)  # nodes of over 2**11 points all have the same step
VARIANCE_FLOOR = cython.declare(cython.float, 0.54)  # times lambda
MAX_SAMPLE_WEIGHT = cython.declare(cython.float, 64)
LEADING_BIT_LOGIT = cython.declare(cython.int, -96)  # between two powers of two, the lower half is likelier


@cython.cclass
class LossyCoder(Predictor):
    """Decodes one tile's splits."""

    def __init__(self, tensors: Mapping) -> None:
        settings = read_settings(tensors, "split", SETTINGS)
        reach, self.rd_lambda, self.step_exponent, self.quiet_variance, states = settings[:SETTINGS]
        Predictor.__init__(self, tensors, "split", int(reach), HEADS, TRUST)
        if self.sees_reference:
            self.copy_below = read_settings(tensors, "split.reference", 2)[1]
        if states not in POLYNOMIALS:
            raise WeightsError(f"the weights ask for a trellis of {states:g} states")
        self.states = int(states)
        feedback, parity_taps = POLYNOMIALS[self.states]
        for state in range(self.states):
            for parity in range(2):
                self.next_state[state][parity] = (state ^ feedback * (state & 1) ^ parity_taps * parity) >> 1
        memory: cython.uchar[::1] = aligned_empty(BLOCK_NODES * cython.sizeof(Split))
        self.split_memory, self.splits = memory, cython.cast(cython.pointer(Split), cython.address(memory[0]))

    def start(self, bits: Bits, step: float) -> None:
        self.bits, self.base_step = bits, step

    def code_level(self, tree: ColourTree) -> None:
        with cython.nogil:
            if self.sees_reference and tree.bit < FINE_BITS:
                self.reference.copy_quiet_splits(tree, self.copy_below)
            for number in range(tree.stage_count()):
                self.start_stage(tree, number)
                self.code_stage(tree)

    def wants_next_level(self) -> bool:
        """An encoder says here whether a predicted frame should go on, or take all finer detail from its reference."""
        return True

    def code_stage(self, tree: ColourTree) -> cython.void:
        """No split of a stage depends on another, so the encoder can choose a channel's indices together."""
        decoded = cython.declare(cython.float[3])
        count = tree.stage_size
        for n in range(count):
            self.predict_split(tree, n)
        for c in range(3):
            for n in range(count):
                condition_channel(self.splits + n, c)
            self.choose_indices(count, c)
            for n in range(count):
                self.code_index(self.splits + n, c)
        for n in range(count):
            self.adapt(tree, n)
            split, node = self.splits + n, tree.nodes + tree.stage_nodes[n]
            for c in range(3):
                decoded[c] = split.predicted[c] + split.residual[c]
            history, prediction = cython.address(self.history), cython.address(split.prediction)
            remember_split(node, history, prediction, decoded, split.residual, split.variance[0])

    def step_of(self, tree: ColourTree, n: cython.int) -> cython.float:
        """Large nodes get finer steps, since everything below them is predicted from them."""
        octaves: cython.float = min(rough_log2(tree.nodes[tree.stage_nodes[n]].weight), FINEST_STEP_OCTAVES)
        return self.base_step * rough_exp2(self.step_exponent * (1 - octaves))

    def predict_split(self, tree: ColourTree, n: cython.int) -> cython.void:
        split = self.splits + n
        self.run(tree, n, self.step_of(tree, n), cython.address(self.sample.taps), cython.address(split.prediction))
        memcpy(split.heads, self.outputs, cython.sizeof(split.heads))

    def choose_indices(self, count: cython.int, c: cython.int) -> cython.void:
        """An encoder sets `index[c]` of the stage's splits here."""

    def code_index(self, split: cython.pointer(Split), c: cython.int) -> cython.void:
        """Writes or reads `index[c]`, and sets the quantiser and the residual."""
        quantiser: cython.int = self.state & 1 if split.variance[c] > self.quiet_variance else QUIET
        truth: cython.int = split.index[c] if self.bits.encoding else 0
        split.quantiser[c], split.index[c], split.residual[c] = quantiser, 0, 0
        magnitude = code_magnitude(self.bits, split, c, max(truth, -truth))
        if magnitude:
            predicted_negative: cython.int = split.predicted[c] < 0
            opposite = self.bits.code((truth < 0) ^ predicted_negative, sign_logit(split, c))
            sign: cython.int = 1 - 2 * (opposite ^ predicted_negative)
            split.index[c], split.residual[c] = sign * magnitude, sign * level_of(split, c, quantiser, magnitude)
        if quantiser != QUIET:
            self.state = self.next_state[self.state][magnitude & 1]

    def adapt(self, tree: ColourTree, n: cython.int) -> cython.void:
        """Learns from a split if it is picked. One whose indices were zero, as expected, seldom is."""
        split = self.splits + n
        importance: cython.float = base_importance(split)
        for c in range(3):
            importance += nonzero_probability(split, c)
        share: cython.float = self.learning_share()
        weight: cython.float = self.pick(min(importance, 1) * share) * share
        if weight:
            self.take_sample(tree, n, weight)
            for c in range(3):  # the decoder has no true coefficients, so both sides learn the decoded ones
                self.sample.split.target[c] = split.predicted[c] + split.residual[c]
            self.learn()

    def take_sample(self, tree: ColourTree, n: cython.int, weight: cython.float) -> cython.void:
        """Fills `sample`, and runs the network on the split again: it has seen other splits since."""
        sample = cython.address(self.sample)
        sample.split, sample.weight = self.splits[n], min(weight, MAX_SAMPLE_WEIGHT)
        self.run(tree, n, self.step_of(tree, n), cython.address(sample.taps), cython.address(sample.split.prediction))

    def differentiate(self) -> cython.void:
        """The loss, in nats, is the code length of the indices plus the cost of the prediction's error."""
        gradients = cython.declare(cython.float[3])
        self.repredicted = self.sample.split
        split = cython.address(self.repredicted)
        taps, prediction = cython.address(self.sample.taps), cython.address(split.prediction)
        self.apply_filters(taps, prediction)
        memcpy(split.heads, self.outputs, cython.sizeof(split.heads))
        for c in range(3):
            condition_channel(split, c)
            gradients[c] = self.sample.weight * self.prediction_gradient(split, c)
        self.differentiate_prediction(taps, prediction, split.residual, gradients)
        for c in range(3):
            self.differentiate_index(split, c)

    def error_variance(self, split: cython.pointer(Split), c: cython.int) -> cython.float:
        """The expected variance, with a floor. Below the floor an error costs distortion, and above it bits."""
        return VARIANCE_FLOOR * self.rd_lambda + split.variance[c]

    def prediction_gradient(self, split: cython.pointer(Split), c: cython.int) -> cython.float:
        """The nats saved as the prediction rises, if its error follows a Student's t with 12 degrees of freedom."""
        error: cython.float = split.target[c] - split.predicted[c]
        return 13 * error / (12 * self.error_variance(split, c) + error * error)

    def differentiate_index(self, split: cython.pointer(Split), c: cython.int) -> cython.void:
        """A logit's gradient is its bit less its probability."""
        quantiser, index = split.quantiser[c], split.index[c]
        weight_per_chance: cython.float = self.sample.weight / 65536
        shift_gradient: cython.float = 0
        threshold: cython.int = 0
        for question in range(QUESTION_HEADS):
            is_above: cython.int = max(index, -index) > threshold
            miss: cython.int = 65536 * is_above - chance(question_logit(split, c, quantiser, question))
            self.gradient[head(c, question_head(quantiser, question))] = to_fixed(miss * weight_per_chance)
            shift_gradient += miss * weight_per_chance
            if not is_above:
                break
            threshold = max(2 * threshold, 1)
        if index:
            opposite: cython.int = (index < 0) != (self.sample.split.predicted[c] < 0)  # as it was coded
            miss = 65536 * opposite - chance(sign_logit(split, c))
            self.gradient[head(c, SIGN)] = to_fixed(miss * weight_per_chance)
        for earlier in range(c):
            self.gradient[LOGIT_CARRY + earlier + c - 1] = to_fixed(shift_gradient * carried_size(split, earlier))


def condition_channel(split: cython.pointer(Split), c: cython.int) -> cython.void:
    """Sets a channel's prediction, variance and shift of logits, given the residuals of the channels before it."""
    log_variance: cython.float = split.heads[head(c, LOG_VARIANCE)]
    logit_shift: cython.float = 0
    split.predicted[c] = split.prediction.spatial[c]
    if c > 0 and (split.residual[0] != 0) | (split.residual[c - 1] != 0):  # mostly there is nothing to carry over
        split.predicted[c] = predict_channel(cython.address(split.prediction), split.heads, split.residual, c)
        for earlier in range(c):
            pair = earlier + c - 1
            log_variance += split.heads[VARIANCE_CARRY + pair] * carried_size(split, earlier)
            logit_shift += split.heads[LOGIT_CARRY + pair] * carried_size(split, earlier)
    split.variance[c] = rough_exp2(log_variance * 2 / OUTPUT_ONE - 4)
    split.logit_shift[c] = cython.cast(cython.int, logit_shift)


def carried_size(split: cython.pointer(Split), earlier: cython.int) -> cython.float:
    """The size of an earlier channel's residual, squeezed into the range of 0 to 2."""
    size: cython.float = abs(split.residual[earlier])
    return (size + size) / (1 + size)


def code_magnitude(bits: Bits, split: cython.pointer(Split), c: cython.int, truth: cython.int) -> cython.int:
    """Asks whether it is above 0, 1, 2, 4, ... until it is not. Plain bits then place it between the last two."""
    threshold: cython.int = 0
    question: cython.int = 0
    while question < MAX_QUESTIONS:
        if not bits.code(truth > threshold, question_logit(split, c, split.quantiser[c], question)):
            break
        threshold, question = max(2 * threshold, 1), question + 1
    if threshold <= 2:
        return threshold
    least = threshold // 2 + 1
    magnitude = least
    leading_bit = question - 3
    for bit in range(leading_bit, -1, -1):
        magnitude += bits.code((truth - least) >> bit & 1, LEADING_BIT_LOGIT if bit == leading_bit else 0) << bit
    return magnitude


def level_of(split: cython.pointer(Split), c: cython.int, quantiser: cython.int, magnitude: cython.int) -> cython.float:
    """What a magnitude above zero decodes to, in steps. The network moves that of one, by -1/4 to 1/2 of a step."""
    one_step: cython.int = 8 * OUTPUT_ONE
    move: cython.int = min(max(split.heads[head(c, LEVEL_OF_ONE + quantiser)], -one_step // 4), one_step // 2)
    offset: cython.int = move * (magnitude == 1) - one_step // 2 * (quantiser == HALF_STEPS)
    return cython.cast(cython.float, offset) / one_step + magnitude


def question_logit(
    split: cython.pointer(Split), c: cython.int, quantiser: cython.int, question: cython.int
) -> cython.int:
    return (split.heads[head(c, question_head(quantiser, question))] + split.logit_shift[c]) >> TO_LOGIT


def sign_logit(split: cython.pointer(Split), c: cython.int) -> cython.int:
    return split.heads[head(c, SIGN)] >> TO_LOGIT


def base_importance(split: cython.pointer(Split)) -> cython.float:
    """One if any index is not zero, and next to nothing otherwise."""
    return 0.001 + (split.index[0] | split.index[1] | split.index[2] != 0)


def nonzero_probability(split: cython.pointer(Split), c: cython.int) -> cython.double:
    return chance(question_logit(split, c, split.quantiser[c], 0)) * (1.0 / 65536)


def head(c: cython.int, name: cython.int) -> cython.int:
    """Where one of a channel's heads is among the outputs."""
    return CHANNELS + CHANNEL_HEADS * c + name


def question_head(quantiser: cython.int, question: cython.int) -> cython.int:
    if question < 2:
        return (ABOVE_ONE if question else ABOVE_ZERO) + quantiser
    return ABOVE_MORE + min(question, QUESTION_HEADS - 1) - 2
