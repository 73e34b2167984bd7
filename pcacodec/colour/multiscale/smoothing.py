# cython: language_level=3
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""The post-filter: moves each decoded point towards a learned mix of its neighbours."""

from collections.abc import Mapping

import cython
import numpy as np
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.string import memset
from cython.cimports.pcacodec.colour.multiscale.predictor import fixed, rough_log2
from cython.cimports.pcacodec.colour.multiscale.tree import Extent, Node, Tree
from cython.cimports.pcacodec.core.bits import Bits
from cython.cimports.pcacodec.core.network import ONE, OUT_ONE, Layer, Network

INPUTS, OUTPUTS = 2 * 27 + 10 + 16, 64

Lesson = cython.struct(taps=cython.short[96], activity=cython.float[3], error=cython.float[3])


@cython.final
@cython.cclass
class SmoothingNetwork(Network):
    taught: Lesson
    reach: cython.int
    found: cython.int[27]
    slots: cython.int[27]

    def __init__(self, tensors: Mapping) -> None:
        self.load(tensors, "smoothing", INPUTS, OUTPUTS)
        self.reach = min(int(tensors["smoothing.settings"][0]), 26)
        self.lesson, self.lesson_size = cython.address(self.taught), cython.sizeof(Lesson)

    def moves(self, tree: Tree, decoded: np.ndarray, step: cython.float, truth: np.ndarray | None = None) -> np.ndarray:
        """How to move the `decoded` colours of the last level's children. Recording needs the true ones."""
        result = np.zeros((len(decoded), 3), np.float32)
        colours: cython.float[:, ::1] = decoded
        moves: cython.float[:, ::1] = result
        wanted: cython.float[:, ::1] = truth
        side: cython.int = 0 if tree.bit < 0 else 1 << tree.bit % 3
        i: cython.Py_ssize_t
        point: cython.Py_ssize_t
        c: cython.Py_ssize_t
        with cython.nogil:
            tree.number_children()
            for i in range(1, tree.size + 1):
                extent: cython.pointer(Extent) = tree.extents + i
                for point in range(extent.start, extent[1].start):
                    place: cython.int = extent.place | side * (point >= extent.middle)
                    present: cython.int = tree.neighbours(extent.cube, place, self.reach, self.found, self.slots)
                    if not present:
                        continue
                    self.describe(cython.address(colours[0, 0]), point, present, tree.nodes + i, tree.keys[point], step)
                    if self.recording:
                        for c in range(3):
                            self.taught.error[c] = (wanted[point, c] - colours[point, c]) / step
                        self.record(1)
                        continue
                    self.forward()
                    for c in range(3):
                        moves[point, c] = self.correction(c) * step
        return result

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def describe(
        self,
        colours: cython.p_float,
        point: cython.Py_ssize_t,
        present: cython.Py_ssize_t,
        parent: cython.pointer(Node),
        key: cython.longlong,
        step: cython.float,
    ) -> cython.void:
        first: cython.pointer(Layer) = self.layers
        own: cython.p_float = colours + 3 * point
        differences = cython.declare(cython.float[81])
        energy = cython.declare(cython.float[3], [0, 0, 0])
        scale = cython.declare(cython.float[3])
        overall = cython.declare(cython.float[10])
        k: cython.Py_ssize_t
        c: cython.Py_ssize_t
        for k in range(present):
            for c in range(3):
                difference: cython.float = colours[3 * (self.found[k] - 1) + c] - own[c]
                differences[3 * k + c] = difference
                energy[c] += difference * difference
        for c in range(3):
            self.taught.activity[c] = sqrtf(energy[c] / present) / step + 0.002
            scale[c] = ONE / (self.taught.activity[c] * step)
            overall[c] = rough_log2(self.taught.activity[c]) * 0.35 + 1.3
            overall[3 + c] = rough_log2(parent.spent[c] / 256.0 + 0.01) * 0.25 + 1
        memset(self.taught.taps, 0, cython.sizeof(self.taught.taps))
        for k in range(present):
            slot: cython.int = self.slots[k]
            for c in range(3):
                self.taught.taps[32 * c + slot] = cython.cast(cython.short, differences[3 * k + c] * scale[c])
            first.rows[2 * k], first.values[2 * slot] = 2 * slot, ONE
            first.rows[2 * k + 1], first.values[2 * slot + 1] = 2 * slot + 1, self.taught.taps[slot]
        overall[6], overall[7] = parent.expected / 4096.0, rough_log2(step) * 0.3 - 1.5
        overall[8], overall[9] = parent.known, own[0] / 64 - 2
        count: cython.Py_ssize_t = 2 * present
        for k in range(10):
            first.rows[count + k], first.values[54 + k] = 54 + k, fixed(overall[k])
        # Errors jump at the borders of nodes, so the place within the two cubes above matters.
        first.rows[count + 10], first.rows[count + 11] = 64 + (key & 7), 72 + (key >> 3 & 7)
        first.values[64 + (key & 7)] = first.values[72 + (key >> 3 & 7)] = ONE
        first.count = count + 12

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def correction(self, c: cython.Py_ssize_t) -> cython.float:
        """In steps. An output of 16 is a weight of one."""
        kernel: cython.p_short = self.out + 32 * (c > 0)
        total: cython.int = 0
        k: cython.Py_ssize_t
        for k in range(32):
            total += kernel[k] * self.taught.taps[32 * c + k]
        return total * (self.taught.activity[c] / (16 * ONE * OUT_ONE))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def differentiate(self) -> cython.void:
        strength = cython.declare(cython.float[3])
        taps: cython.p_short = self.taught.taps
        k: cython.Py_ssize_t
        for k in range(3):
            strength[k] = (self.taught.error[k] - self.correction(k)) * self.taught.activity[k] * 4 / ONE
        for k in range(32):
            self.gradient[k] = fixed(strength[0] * taps[k])
            self.gradient[32 + k] = fixed(strength[1] * taps[32 + k] + strength[2] * taps[64 + k])


def code_strengths(bits: Bits, decoded: np.ndarray, moves: np.ndarray, truth: np.ndarray | None) -> None:
    """Adds the moves to the decoded colours, each channel's scaled by the strength that the encoder finds best."""
    colours: cython.float[:, ::1] = decoded
    move: cython.float[:, ::1] = moves
    wanted: cython.float[:, ::1] = truth
    helps = cython.declare(cython.double[3], [0, 0, 0])
    energy = cython.declare(cython.double[3], [1e-9, 1e-9, 1e-9])
    strength = cython.declare(cython.float[3])
    i: cython.Py_ssize_t
    c: cython.Py_ssize_t
    with cython.nogil:
        for i in range(colours.shape[0] if bits.encoding else 0):
            for c in range(3):
                helps[c] += move[i, c] * (wanted[i, c] - colours[i, c])
                energy[c] += move[i, c] * move[i, c]
    for c in range(3):
        strength[c] = bits.code_plain(min(max(round(4 * helps[c] / energy[c]), 0), 7), 3) / 4
    with cython.nogil:
        for i in range(colours.shape[0]):
            for c in range(3):
                colours[i, c] += strength[c] * move[i, c]
