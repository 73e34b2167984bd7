# cython: language_level=3
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""Predicts how a node's colour splits between its children, from up to 26 neighbours.

The network does not give colours. It gives two kernels, one for the first channel and one for the others, which weigh
the neighbours' colours. Its first six outputs say how much of one channel's residual carries over to a later one.

Floats meet only + - * / and square roots, in a fixed order, which IEEE 754 rounds alike everywhere.
"""

from collections.abc import Mapping

import cython
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.string import memcpy
from cython.cimports.pcacodec.colour.multiscale.tree import SPENT_ONE, Extent, Node, Tree
from cython.cimports.pcacodec.core.network import ONE, OUT_ONE, Layer, Network

from pcacodec.errors import WeightsError

# The first overall inputs are sizes, which the network sees as logarithms.
LOG_FLOORS = cython.declare(cython.float[32], [4e-4] * 6 + [0.01] * 9 + [0] * 2 + [1] * 15)
LOG_SCALES = cython.declare(cython.float[32], [0.17] * 6 + [0.25] * 9 + [0.2, 0.3] + [0] * 15)
LOG_SHIFTS = cython.declare(cython.float[32], [0.7] * 6 + [1] * 9 + [-0.5, -1.5] + [0] * 15)


def layout(reach: int, heads: int) -> tuple[int, int]:
    """The inputs and outputs of a network that sees `reach` neighbours and has `heads` outputs before its kernels."""
    return PER_NEIGHBOUR * reach + OVERALL, (heads + 4 * reach + 31) & ~31


@cython.cclass
class Predictor(Network):
    def load_predictor(self, tensors: Mapping, name: str, reach: int, heads: int) -> None:
        if not 1 <= reach <= 26:
            raise WeightsError(f"the weights ask for {reach} neighbours")
        self.reach, self.heads = reach, heads
        self.load(tensors, name, *layout(reach, heads))

    def start_batch(self, number: cython.int) -> cython.void:
        """Sums up the cloud's habits: how large errors have been lately, and how the channels' went together."""
        past: cython.pointer(History) = cython.address(self.history)
        keep: cython.float = f(2000) / (f(2000) + past.fresh)
        c: cython.Py_ssize_t
        past.level_splits = past.level_splits + past.fresh if number else 0
        past.splits, past.fresh = past.splits + past.fresh, 0
        for c in range(3):
            self.habits[c] = fixed(rough_log2((past.error[c] + f(0.3)) / (past.activity[c] + f(1))) * f(0.3) + f(1))
            self.habits[3 + c] = fixed(rough_log2((past.error[c] + f(0.3)) / (past.splits + f(1))) * f(0.25) + f(1))
            self.habits[6 + c] = fixed(f(2) * past.cross[c] / (past.power[c >> 1] + f(4)))
        self.habits[9] = fixed(past.level_splits / (past.level_splits + f(1500)))
        for c in range(3):
            past.error[c], past.activity[c] = past.error[c] * keep + f(1e-6), past.activity[c] * keep
            past.power[c], past.cross[c] = past.power[c] * keep + f(1e-6), past.cross[c] * keep + f(1e-6)
        past.splits, past.level_splits = past.splits * keep, past.level_splits * keep

    def describe(
        self,
        tree: Tree,
        index: cython.int,
        step: cython.float,
        taps: cython.pointer(Taps),
        guess: cython.pointer(Guess),
    ) -> cython.void:
        """Lists the network's inputs for a node that splits, and the colours that its kernels weigh."""
        node: cython.pointer(Node) = tree.nodes + index
        extent: cython.pointer(Extent) = tree.extents + index
        around: cython.pointer(Survey) = cython.address(self.survey)
        low: cython.float = extent.middle - extent.start
        guess.gain = sqrtf(low * (node.weight - low) / node.weight) / step
        around.count = tree.neighbours(extent.cube, extent.place, self.reach, around.nodes, around.slots)
        survey(around, tree.nodes, node, tree.cell)
        weigh(around, taps, guess)
        list_neighbours(around, tree.nodes, node, self.reach, taps, guess.gain, self.layers)
        list_overall(self, tree, node, low, step, guess)

    def predict(self, taps: cython.pointer(Taps), guess: cython.pointer(Guess)) -> cython.void:
        """Applies the kernels, after `forward`. An output of 8 is a weight of one."""
        c: cython.Py_ssize_t
        k: cython.Py_ssize_t
        for c in range(3):
            kernel: cython.p_short = self.out + self.heads + 2 * self.reach * (c > 0)
            total: cython.int = 0
            for k in range(64):
                total += kernel[k] * taps.values[c][k]
            guess.base[c], guess.activity[c] = total * (taps.activity[c] / (8 * ONE * OUT_ONE)), taps.activity[c]

    def pull(
        self, taps: cython.pointer(Taps), guess: cython.pointer(Guess), residuals: cython.p_float, pulls: cython.p_float
    ) -> cython.void:
        """Starts the gradient afresh, from how much the loss falls as each channel's guess rises."""
        strength = cython.declare(cython.float[3])
        first: cython.p_short = self.gradient + self.heads
        others: cython.p_short = first + 2 * self.reach
        k: cython.Py_ssize_t
        for k in range(3):
            strength[k] = pulls[k] * taps.activity[k] / (8 * ONE)
        for k in range(64):
            self.gradient[k] = 0
        for k in range(64):
            first[k] = fixed(strength[0] * taps.values[0][k])
        for k in range(64):
            others[k] = fixed(strength[1] * taps.values[1][k] + strength[2] * taps.values[2][k])
        for k in range(3):
            carried: cython.float = pulls[1 + (k > 0)] * residuals[k >> 1] * f(0.25)
            self.gradient[k], self.gradient[3 + k] = fixed(carried * guess.slope[k]), fixed(carried * f(0.25))

    def settle(
        self,
        node: cython.pointer(Node),
        guess: cython.pointer(Guess),
        coefficients: cython.p_float,
        residuals: cython.p_float,
        variance: cython.float,
    ) -> cython.void:
        """Writes a coded split into the tree and the history."""
        past: cython.pointer(History) = cython.address(self.history)
        errors = cython.declare(cython.float[3])
        per_gain: cython.float = f(1) / guess.gain
        c: cython.Py_ssize_t
        for c in range(3):
            # Clamping keeps a damaged stream finite, and rounding keeps differences from fading to subnormal numbers.
            node.diff[c] = (min(max(coefficients[c] * per_gain, f(-1024)), f(1024)) + f(3072)) - f(3072)
            size: cython.float = min(abs(residuals[c]), f(100))
            node.spent[c] = cython.cast(cython.int, f(0.6) * SPENT_ONE * size + f(0.4) * node.spent[c])
            errors[c] = min(max(coefficients[c] - guess.base[c], f(-100)), f(100))
            past.error[c] += size
            past.activity[c] += guess.activity[c]
        if errors[0] != 0 or errors[1] != 0:
            calm: cython.float = f(1) / (f(1) + f(0.25) * dot(errors, errors))
            for c in range(3):
                past.power[c] += errors[c] * errors[c] * calm
                past.cross[c] += errors[c >> 1] * errors[1 + (c > 0)] * calm
        past.fresh += 1
        node.known, node.expected = 1, fixed(rough_log2(variance + f(0.002)) * f(0.25) + f(1))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def survey(
    around: cython.pointer(Survey), nodes: cython.pointer(Node), node: cython.pointer(Node), cell: cython.float
) -> cython.void:
    """How the neighbours lie, and sums of their colours. `trend` is a plain estimate of the slope along the split."""
    sums = cython.declare(cython.float[16])
    spent = cython.declare(cython.int[8])
    axis = cython.declare(cython.float[3])
    tap = cython.declare(cython.float[3])
    offset = cython.declare(cython.float[3])
    own = cython.declare(Node, node[0])
    coded: cython.int = 0
    expected: cython.int = 0
    k: cython.Py_ssize_t
    c: cython.Py_ssize_t
    around.length = sqrtf(dot(own.span, own.span)) + f(1e-6)
    for c in range(3):
        axis[c], spent[c], spent[4 + c] = own.span[c] * (cell / around.length), 0, 0
        sums[c] = sums[4 + c] = sums[8 + c] = sums[12 + c] = 0
    for k in range(around.count):
        other: cython.pointer(Node) = nodes + around.nodes[k]
        for c in range(3):
            tap[c], offset[c] = other.mean[c] - own.mean[c], other.centre[c] - own.centre[c]
        along: cython.float = dot(offset, axis)
        closeness: cython.float = f(1) / (f(0.3) + dot(offset, offset) * (cell * cell))
        parallel: cython.float = dot(other.span, axis)
        for c in range(3):
            sums[c] += tap[c] * tap[c]
            sums[4 + c] += other.diff[c] * other.diff[c]
            sums[8 + c] += tap[c >> 1] * tap[1 + (c > 0)]
            sums[12 + c] += tap[c] * (along * closeness)
            spent[c] += other.spent[c] * other.known
            spent[4 + c] += other.spent[c]
        coded += other.known
        expected += other.expected * other.known
        features: cython.p_float = around.features[k]
        features[0], features[1], features[2] = f(2) * other.weight / (other.weight + own.weight), along, closeness
        features[4], features[5] = parallel, f(3) * other.spent[0] / (2 * SPENT_ONE + other.spent[0])
    around.coded, around.expected = coded, expected
    for c in range(3):
        around.energy[c], around.split_energy[c] = sums[c], sums[4 + c]
        around.cross[c], around.trend[c] = sums[8 + c], sums[12 + c]
        around.coded_spent[c], around.all_spent[c] = spent[c], spent[4 + c]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def weigh(around: cython.pointer(Survey), taps: cython.pointer(Taps), guess: cython.pointer(Guess)) -> cython.void:
    """The network sees colours along the trend, in units of the contrast: that hides sign, hue and scale."""
    power = cython.declare(cython.float[3])
    energy: cython.p_float = around.energy
    per_neighbour: cython.float = f(1) / max(around.count, 1)
    floor: cython.float = f(0.01) / guess.gain
    c: cython.Py_ssize_t
    for c in range(3):
        power[c] = (energy[c] + around.split_energy[c]) * per_neighbour
        taps.activity[c] = sqrtf(power[c]) * guess.gain + f(0.002)
    around.contrast = sqrtf(power[0] + power[1] + power[2]) + floor
    around.steepness = sqrtf(dot(around.trend, around.trend))
    around.trend[0] += around.contrast * (f(0.6) * (around.trend[0] >= 0) - f(0.3))
    norm: cython.float = f(1) / (sqrtf(dot(around.trend, around.trend)) * around.contrast)
    for c in range(3):
        around.direction[c] = around.trend[c] * norm
    ridge: cython.float = f(0.05) * (energy[0] + energy[1]) + f(100) * floor * floor
    slope: cython.p_float = guess.slope
    slope[0], slope[1] = around.cross[0] / (energy[0] + ridge), around.cross[1] / (energy[0] + ridge)
    slope[2] = (around.cross[2] - slope[0] * around.cross[1]) / (energy[1] - slope[0] * around.cross[0] + ridge)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def list_neighbours(
    around: cython.pointer(Survey),
    nodes: cython.pointer(Node),
    node: cython.pointer(Node),
    reach: cython.Py_ssize_t,
    taps: cython.pointer(Taps),
    gain: cython.float,
    first: cython.pointer(Layer),
) -> cython.void:
    """Four inputs for each neighbour, and three more if it is coded."""
    scale = cython.declare(cython.float[3])
    tap = cython.declare(cython.float[3])
    own = cython.declare(cython.float[3])
    direction = cython.declare(cython.float[3])
    count: cython.Py_ssize_t = 0
    k: cython.Py_ssize_t
    c: cython.Py_ssize_t
    for c in range(3):
        scale[c], own[c], direction[c] = gain * ONE / taps.activity[c], node.mean[c], around.direction[c]
    for k in range(64):
        taps.values[0][k] = taps.values[1][k] = taps.values[2][k] = around.count >> 8  # zero, but no slow memset
    for k in range(around.count):
        slot: cython.Py_ssize_t = around.slots[k]
        other: cython.pointer(Node) = nodes + around.nodes[k]
        for c in range(3):
            tap[c] = other.mean[c] - own[c]
            taps.values[c][slot] = cython.cast(cython.int, tap[c] * scale[c])
            taps.values[c][reach + slot] = cython.cast(cython.int, other.diff[c] * scale[c])
        around.features[k][3], around.features[k][6] = dot(tap, direction), dot(other.diff, direction)
    for k in range(around.count):
        row: cython.short = PER_NEIGHBOUR * around.slots[k]
        for c in range(8):
            first.rows[count + c] = row + c
        for c in range(8):
            first.values[row + c] = cython.cast(cython.int, around.features[k][c] * ONE)
        count += 4 + 3 * nodes[around.nodes[k]].known
    first.count = count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def list_overall(
    predictor: Predictor,
    tree: Tree,
    node: cython.pointer(Node),
    low: cython.float,
    step: cython.float,
    guess: cython.pointer(Guess),
) -> cython.void:
    around: cython.pointer(Survey) = cython.address(predictor.survey)
    sizes = cython.declare(cython.float[32])
    plain = cython.declare(cython.float[32])
    per_coded: cython.float = f(1) / max(around.coded, 1)
    per_waiting: cython.float = f(1) / max(around.count - around.coded, 1)
    power_gain: cython.float = guess.gain * guess.gain
    k: cython.Py_ssize_t
    for k in range(32):
        sizes[k] = plain[k] = 0
    for k in range(3):
        sizes[k] = around.energy[k] * (power_gain / max(around.count, 1))
        sizes[3 + k] = around.split_energy[k] * (power_gain * per_coded)
        sizes[6 + k] = around.coded_spent[k] * (per_coded / SPENT_ONE)
        sizes[9 + k] = (around.all_spent[k] - around.coded_spent[k]) * (per_waiting / SPENT_ONE)
        sizes[12 + k] = node.spent[k] * (f(1) / SPENT_ONE)
        plain[17 + k], plain[20 + k] = guess.slope[k], node.mean[k] * f(0.015625) - f(2)
    sizes[15], sizes[16] = node.weight, step
    plain[23], plain[24] = node.expected * (f(1) / ONE), around.expected * (per_coded / ONE)
    plain[25], plain[26] = around.steepness / around.contrast * f(0.25), abs(around.direction[0]) * around.contrast
    plain[27], plain[28] = f(2) * low / node.weight - f(1), around.length * tree.cell
    plain[29], plain[30] = around.count * f(0.08), around.coded * f(0.16)
    plain[31] = min(max(tree.bit, -3), 12) * f(0.16)
    rows: cython.p_ushort = predictor.layers[0].rows + predictor.layers[0].count
    values: cython.p_short = predictor.layers[0].values + PER_NEIGHBOUR * predictor.reach
    row: cython.short = PER_NEIGHBOUR * predictor.reach
    for k in range(32):
        plain[k] += rough_log2(sizes[k] + LOG_FLOORS[k]) * LOG_SCALES[k] + LOG_SHIFTS[k]
    for k in range(32):
        values[k] = fixed(plain[k])
    for k in range(48):
        rows[k] = row + k
    memcpy(values + 32, predictor.habits, cython.sizeof(predictor.habits))
    rows[42] = row + 42 + max(tree.bit, 0) % 3
    values[42] = values[43] = values[44] = ONE
    predictor.layers[0].count += 43


def guess_channel(
    guess: cython.pointer(Guess), heads: cython.p_short, residuals: cython.p_float, c: cython.int
) -> cython.float:
    """The predicted coefficient, given the residuals of the channels before it."""
    result: cython.float = guess.base[c]
    k: cython.int
    for k in range(c >> 1, 2 * c - (c > 0)):
        result += (heads[k] * guess.slope[k] + heads[3 + k] * f(0.25)) * residuals[k >> 1] * (f(0.25) / f(OUT_ONE))
    return result


def rough_log2(x: cython.float) -> cython.float:
    """Exact at powers of two and linear between: read from the float's bits, and so the same everywhere."""
    bits = cython.declare(cython.int)
    memcpy(cython.address(bits), cython.address(x), 4)
    return (bits - 0x3F800000) * (f(1) / f(8388608))


def rough_exp2(x: cython.float) -> cython.float:
    """The inverse of `rough_log2`."""
    bits: cython.int = cython.cast(cython.int, min(max(x, f(-30)), f(30)) * f(8388608)) + 0x3F800000
    memcpy(cython.address(x), cython.address(bits), 4)
    return x


def fixed(x: cython.float) -> cython.short:
    """A network input or gradient: twelve fraction bits, rounded and clamped."""
    return cython.cast(cython.int, min(max(x * ONE + f(32768.5), f(1)), f(65535))) - 32768


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def dot(a: cython.p_float, b: cython.p_float) -> cython.float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def f(x: cython.float) -> cython.float:
    """A single-precision constant: a bare one is a double, and would slow its whole expression."""
    return x
