# cython: language_level=3
# mypy: disable-error-code="valid-type, name-defined"
# ruff: noqa: F821
"""Predicts how a node's colour splits between its children, from its 26 neighbours.

The network does not give colours. It gives two kernels, one for the first channel and one for the others, which weigh
the neighbours' colours. Its first six heads say how much of an earlier channel's residual carries over to a later one.

Floats meet only + - * / and square roots, in a fixed order, which IEEE 754 rounds alike everywhere.
"""

import cython
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.pcacodec.colour.multiscale.tree import Node, Tree
from cython.cimports.pcacodec.core.network import ONE, OUT_ONE, Layer, Network

PER_NEIGHBOUR = cython.declare(cython.int, 7)
INPUTS = 26 * 7 + 35


@cython.cclass
class Predictor(Network):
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
        near: cython.p_int = tree.near + 27 * cython.cast(cython.Py_ssize_t, index)
        first: cython.pointer(Layer) = self.layers
        slots = cython.declare(cython.int[28])
        axis = cython.declare(cython.float[3])
        direction = cython.declare(cython.float[3])
        scale = cython.declare(cython.float[3])
        sums = cython.declare(cython.float[24])
        energy: cython.p_float = sums  # of the neighbours' means, by channel
        split_energy: cython.p_float = sums + 4
        cross: cython.p_float = sums + 8
        trend: cython.p_float = sums + 12  # a plain estimate of the colour's slope along the split
        coded_spent: cython.p_float = sums + 16
        all_spent: cython.p_float = sums + 20
        features = cython.declare(cython.float[224])
        overall = cython.declare(cython.float[32])
        t = cython.declare(cython.float[3])
        offset = cython.declare(cython.float[3])
        one: cython.float = 1
        k: cython.Py_ssize_t
        c: cython.Py_ssize_t
        present: cython.int = 0
        coded: cython.float = 0
        coded_expected: cython.float = 0

        for k in range(26):
            slots[present] = k
            present += near[k + (k >= 13)] > 0
        low: cython.float = node.middle - node.start
        guess.gain = sqrtf(low * (node.weight - low) / node.weight) / step
        length: cython.float = sqrtf(dot(node.span, node.span)) + f(1e-6)
        for c in range(3):
            axis[c] = node.span[c] * (tree.cell / length)
        for k in range(24):
            sums[k] = 0

        for k in range(present):
            other: cython.pointer(Node) = tree.nodes + near[slots[k] + (slots[k] >= 13)]
            for c in range(3):
                t[c], offset[c] = other.mean[c] - node.mean[c], other.centre[c] - node.centre[c]
            along: cython.float = dot(offset, axis)
            closeness: cython.float = one / (f(0.3) + dot(offset, offset) * (tree.cell * tree.cell))
            parallel: cython.float = dot(other.span, axis)
            for c in range(3):
                energy[c] += t[c] * t[c]
                split_energy[c] += other.diff[c] * other.diff[c]
                trend[c] += (t[c] * along + other.diff[c] * parallel) * closeness
                coded_spent[c] += other.spent[c] * other.known
                all_spent[c] += other.spent[c]
            cross[0] += t[0] * t[1] + other.diff[0] * other.diff[1]
            cross[1] += t[0] * t[2] + other.diff[0] * other.diff[2]
            cross[2] += t[1] * t[2] + other.diff[1] * other.diff[2]
            coded += other.known
            coded_expected += other.expected * other.known
            features[8 * k], features[8 * k + 1] = f(2) * other.weight / (other.weight + node.weight), along
            features[8 * k + 2], features[8 * k + 4] = closeness, parallel
            features[8 * k + 5] = f(3) * other.spent[0] / (f(2) + other.spent[0])

        # The network sees the neighbours' colours along the trend: that hides sign, hue and contrast from it.
        per_present: cython.float = one / max(present, 1)
        for c in range(3):
            t[c] = energy[c] + split_energy[c]
            taps.activity[c] = sqrtf(t[c] * per_present) * guess.gain + f(0.002)
            scale[c] = guess.gain / taps.activity[c] * ONE
        contrast: cython.float = sqrtf((t[0] + t[1] + t[2]) * per_present) + f(0.01) / guess.gain
        steepness: cython.float = sqrtf(dot(trend, trend))
        trend[0] += contrast * (f(0.3) if trend[0] >= 0 else f(-0.3))
        norm: cython.float = one / (sqrtf(dot(trend, trend)) * contrast)
        for c in range(3):
            direction[c] = trend[c] * norm
        ridge: cython.float = f(0.05) * (t[0] + t[1]) + f(0.01) / (guess.gain * guess.gain)
        guess.slope[0], guess.slope[1] = cross[0] / (t[0] + ridge), cross[1] / (t[0] + ridge)
        guess.slope[2] = (cross[2] - guess.slope[0] * cross[1]) / (t[1] - guess.slope[0] * cross[0] + ridge)

        memset(taps.values, 0, cython.sizeof(taps.values))
        count: cython.Py_ssize_t = 0
        for k in range(present):
            slot: cython.int = slots[k]
            other = tree.nodes + near[slot + (slot >= 13)]
            for c in range(3):
                t[c] = other.mean[c] - node.mean[c]
                taps.values[c][slot] = cython.cast(cython.short, t[c] * scale[c])
                taps.values[c][26 + slot] = cython.cast(cython.short, other.diff[c] * scale[c])
            features[8 * k + 3], features[8 * k + 6], features[8 * k + 7] = (
                dot(t, direction),
                dot(other.diff, direction),
                0,
            )
        for k in range(present):
            slot = slots[k]
            for c in range(8):
                first.rows[count + c] = PER_NEIGHBOUR * slot + c
                first.values[count + c] = cython.cast(cython.int, features[8 * k + c] * ONE)
            count += 4 + 3 * cython.cast(cython.int, tree.nodes[near[slot + (slot >= 13)]].known)

        per_coded: cython.float = one / max(coded, one)
        per_waiting: cython.float = one / max(present - coded, one)
        gain2: cython.float = guess.gain * guess.gain
        for c in range(3):
            overall[c] = energy[c] * per_present * gain2
            overall[3 + c] = split_energy[c] * per_coded * gain2
            overall[6 + c] = coded_spent[c] * per_coded
            overall[9 + c] = max(all_spent[c] - coded_spent[c], f(0)) * per_waiting
            overall[12 + c] = node.spent[c]
            overall[19 + c] = guess.slope[c]
            overall[22 + c] = node.mean[c] * f(1 / 64) - f(2)
        overall[15], overall[16], overall[17], overall[18] = (
            node.expected,
            coded_expected * per_coded,
            node.weight,
            step,
        )
        for k in range(19):
            overall[k] = rough_log2(overall[k] + LOG_FLOORS[k]) * LOG_SCALES[k] + LOG_SHIFTS[k]
        overall[25], overall[26] = steepness / contrast * f(0.25), direction[0] * direction[0] * contrast * contrast
        overall[27], overall[28] = f(2) * low / node.weight - one, length * tree.cell
        overall[29], overall[30], overall[31] = (
            present * f(1 / 13),
            coded * f(1 / 6),
            min(max(tree.bit, -3), 12) * f(1 / 6),
        )
        for k in range(32):
            first.rows[count + k], first.values[count + k] = 26 * PER_NEIGHBOUR + k, fixed(overall[k])
        first.rows[count + 32], first.values[count + 32] = 26 * PER_NEIGHBOUR + 32 + max(tree.bit, 0) % 3, ONE
        first.count = count + 33

    def predict(self, taps: cython.pointer(Taps), guess: cython.pointer(Guess)) -> cython.void:
        """Applies the kernels, after `forward`. An output of 8 is a weight of one."""
        c: cython.Py_ssize_t
        k: cython.Py_ssize_t
        for c in range(3):
            kernel: cython.p_short = self.out + TAPS * (c > 0)
            total: cython.int = 0
            for k in range(64):
                total += kernel[k] * taps.values[c][k]
            guess.base[c] = total * (taps.activity[c] / (8 * ONE * OUT_ONE))

    def pull(
        self, taps: cython.pointer(Taps), guess: cython.pointer(Guess), residuals: cython.p_float, pulls: cython.p_float
    ) -> cython.void:
        """Starts the gradient afresh, from how much the loss falls as each channel's guess rises."""
        strength = cython.declare(cython.float[3])
        c: cython.Py_ssize_t
        k: cython.Py_ssize_t
        memset(self.gradient, 0, cython.sizeof(self.gradient))
        for c in range(3):
            strength[c] = pulls[c] * taps.activity[c] / (8 * ONE)
        for k in range(64):
            self.gradient[k] = fixed(strength[0] * taps.values[0][k])
        for k in range(64):
            self.gradient[TAPS + k] = fixed(strength[1] * taps.values[1][k] + strength[2] * taps.values[2][k])
        for k in range(3):
            carried: cython.float = pulls[1 + (k > 0)] * residuals[k >> 1] * f(0.25)
            self.gradient[HEADS + k], self.gradient[HEADS + 3 + k] = (
                fixed(carried * guess.slope[k]),
                fixed(carried * f(0.25)),
            )


LOG_FLOORS = cython.declare(cython.float[19], [4e-4] * 6 + [0.01] * 9 + [0.002] * 2 + [0] * 2)
LOG_SCALES = cython.declare(cython.float[19], [0.17] * 6 + [0.25] * 9 + [0.25] * 2 + [0.2, 0.3])
LOG_SHIFTS = cython.declare(cython.float[19], [0.7] * 6 + [1] * 9 + [1] * 2 + [-0.5, -1.5])


def guess_channel(
    guess: cython.pointer(Guess), heads: cython.p_short, residuals: cython.p_float, c: cython.int
) -> cython.float:
    """The predicted coefficient, given the residuals of the channels before it."""
    result: cython.float = guess.base[c]
    k: cython.int
    for k in range(c >> 1, 2 * c - (c > 0)):
        result += (heads[k] * guess.slope[k] + heads[3 + k] * f(0.25)) * residuals[k >> 1] * f(0.25 / OUT_ONE)
    return result


def settle(
    tree: Tree,
    index: cython.int,
    guess: cython.pointer(Guess),
    coefficients: cython.p_float,
    residuals: cython.p_float,
    expected: cython.float,
) -> cython.void:
    """Writes a coded split into the tree."""
    node: cython.pointer(Node) = tree.nodes + index
    c: cython.int
    for c in range(3):
        # The clamp keeps a damaged stream finite; the rounding keeps differences from fading into subnormal numbers.
        node.diff[c] = (min(max(coefficients[c] / guess.gain, f(-1024)), f(1024)) + f(3072)) - f(3072)
        node.spent[c] = f(0.6) * max(residuals[c], -residuals[c]) + f(0.4) * node.spent[c] + f(1e-6)
    node.known, node.expected = 1, expected


def rough_log2(x: cython.float) -> cython.float:
    """Exact at powers of two and linear between: read from the float's bits, and so the same everywhere."""
    bits = cython.declare(cython.int)
    memcpy(cython.address(bits), cython.address(x), 4)
    return (bits - 0x3F800000) * f(1 / 8388608)


def rough_exp2(x: cython.float) -> cython.float:
    """The inverse of `rough_log2`."""
    bits: cython.int = cython.cast(cython.int, min(max(x, f(-30)), f(30)) * f(8388608)) + 0x3F800000
    memcpy(cython.address(x), cython.address(bits), 4)
    return x


def fixed(x: cython.float) -> cython.short:
    """A network input or gradient: twelve fraction bits, rounded and clamped."""
    return min(max(cython.cast(cython.int, x * ONE + f(32768.5)), 1), 65535) - 32768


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
