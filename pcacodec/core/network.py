# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""A small ReLU network in 16-bit integers, which can learn as it runs.

Each layer takes a list of the rows that have a value, so absent neighbours and idle units cost nothing. Weights have 13
fraction bits, values and gradients 12, and sums 10. Every product is rounded by itself and sums wrap, so the result
is the same in any order, with any vector width.

A model is a subclass: it lists the inputs, calls `forward`, reads `out`, and keeps in its `lesson` what
`differentiate` needs to turn `out` into a gradient. The same gradient adapts the network while it codes and, replayed
from records, trains it.
"""

from collections.abc import Mapping

import cython
import numpy as np
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.pcacodec.core.vector import (
    LANES,
    Shorts,
    add,
    dot_product,
    load,
    minimum,
    multiply,
    positive_lanes,
    shift_left,
    shift_right,
    splat,
    store,
)

from pcacodec.errors import WeightsError

# For each byte, the places of its set bits first.
_BYTES = np.arange(256)[:, None] >> np.arange(8) & 1
SET_BITS = cython.declare(cython.ushort[2048], np.argsort(1 - _BYTES, 1, "stable").ravel().tolist())
BIT_COUNTS = cython.declare(cython.uchar[256], _BYTES.sum(1).tolist())


@cython.cclass
class Network:
    def load(self, tensors: Mapping, name: str, inputs: int, outputs: int) -> None:
        """Takes a private copy of NAME.0, NAME.1, ...: int16 matrices whose last row is the bias.

        NAME.learning holds the lessons after which the rates have halved, the lessons after which every other one is
        skipped, and each layer's learning rate in units of 2**-20.
        """
        matrices = [tensors[f"{name}.{k}"] for k in range(MAX_LAYERS) if f"{name}.{k}" in tensors]
        widths = [matrix[:1].size for matrix in matrices]
        shapes = [(rows + 1, width) for rows, width in zip([inputs, *widths], widths, strict=False)]
        fits = [matrix.shape for matrix in matrices] == shapes and widths[::-1][:1] == [outputs]
        if not fits or any(width & 31 or not 0 < width <= MAX_WIDTH for width in widths):
            raise WeightsError(f"the weights do not fit the {name} network")
        self.depth, self.storage = len(matrices), [_aligned(matrix) for matrix in matrices]
        self.slowing, self.budget, *rates = tensors[f"{name}.learning"]
        for k, matrix in enumerate(self.storage):
            self.layers[k].rate = rates[k]
            view: cython.short[:, ::1] = matrix
            self.layers[k].weights = cython.address(view[0, 0])
            self.layers[k].bias, self.layers[k].width = view.shape[0] - 1, view.shape[1]

    def forward(self) -> cython.void:
        """Fills `out` from the first layer's rows, values and count."""
        k: cython.int
        j: cython.int
        for k in range(self.depth):
            layer: cython.pointer(Layer) = cython.address(self.layers[k])
            if k:
                rectify(self.out, layer)
            layer.rows[layer.count], layer.values[layer.bias] = layer.bias, ONE
            for j in range(0, layer.width - 32, 64):
                weighted_sum(layer, j, 64, self.out)
            if layer.width % 64:
                weighted_sum(layer, layer.width - 32, 32, self.out)

    def differentiate(self) -> cython.void:
        """Fills `gradient` with the direction in which `out` would better fit the lesson."""

    def share(self) -> cython.float:
        """The part of the lessons to learn from. It falls, since late ones cost as much and teach less."""
        return 1 if self.recording else self.budget / (self.budget + self.learnt + 1)

    def learn(self, emphasis: cython.float) -> cython.void:
        """One step of gradient descent on the lesson, after `forward`."""
        self.differentiate()
        self.backward(emphasis * (0.125 + 0.875 * self.slowing / (self.slowing + 2.33 * self.learnt + 1)))
        self.learnt += 1

    def backward(self, weight: cython.float) -> cython.void:
        """Sends `gradient` down the layers, times `weight`: into the weights or, in a replay, into the totals."""
        below = cython.declare(cython.short[MAX_WIDTH])
        here = cython.declare(cython.short[MAX_WIDTH])
        k: cython.int
        memcpy(below, self.gradient, cython.sizeof(below))
        for k in range(self.depth - 1, -1, -1):
            layer: cython.pointer(Layer) = cython.address(self.layers[k])
            memcpy(here, below, 2 * layer.width)
            memset(below, 0, 2 * layer.bias if k else 0)
            descend(layer, layer.width, here, below, k > 0, weight, self.dither)
            self.dither = self.dither * 1664525 + 1013904223

    def sample(self, importance: cython.float) -> cython.float:
        """Picks evenly among calls, in proportion to their importance. Returns 0, or the weight of a picked one."""
        self.owed += min(importance, 1)
        if self.owed < 1:
            return 0
        self.owed -= 1
        return 1 / min(importance, 1)

    def record(self, weight: cython.float) -> cython.void:
        """Keeps the weight, the inputs and the lesson for `replay`."""
        if self.recorded == self.records.shape[0]:
            return
        at: cython.p_uchar = cython.address(self.records[self.recorded, 0])
        size: cython.int = 2 * self.layers[0].count
        memcpy(at, cython.address(weight), 4)
        memcpy(at + 4, cython.address(self.layers[0].count), 4)
        memcpy(at + 8, self.lesson, self.lesson_size)
        memcpy(at + 8 + self.lesson_size, self.layers[0].rows, size)
        values: cython.p_short = cython.cast(cython.p_short, at + 8 + self.lesson_size + size)
        i: cython.int
        for i in range(self.layers[0].count):
            values[i] = self.layers[0].values[self.layers[0].rows[i]]
        self.recorded += 1

    def start_recording(self, capacity: int) -> np.ndarray:
        """Stops adapting, and returns the byte rows that `record` will fill. Each starts with its float32 weight."""
        records = np.empty((capacity, 8 + self.lesson_size + 4 * min(self.layers[0].bias, MAX_ACTIVE)), np.uint8)
        self.records, self.recorded, self.recording = records, 0, True
        return records

    def replay(self, records: cython.uchar[:, ::1], picks: cython.longlong[::1]) -> list[np.ndarray]:
        """The weighted sum of the picked records' descent directions, a matrix a layer."""
        totals = [np.zeros(matrix.shape, np.float32) for matrix in self.storage]
        for k, total in enumerate(totals):
            view: cython.float[:, ::1] = total
            self.layers[k].total = cython.address(view[0, 0])
        weight = cython.declare(cython.float)
        n: cython.Py_ssize_t
        i: cython.int
        with cython.nogil:
            for n in range(picks.shape[0]):
                at: cython.p_uchar = cython.address(records[picks[n], 0])
                memcpy(cython.address(weight), at, 4)
                memcpy(cython.address(self.layers[0].count), at + 4, 4)
                size: cython.int = 2 * self.layers[0].count
                memcpy(self.lesson, at + 8, self.lesson_size)
                memcpy(self.layers[0].rows, at + 8 + self.lesson_size, size)
                values: cython.p_short = cython.cast(cython.p_short, at + 8 + self.lesson_size + size)
                for i in range(self.layers[0].count):
                    self.layers[0].values[self.layers[0].rows[i]] = values[i]
                self.forward()
                self.differentiate()
                self.backward(weight / ONE / ONE)
        return totals


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def rectify(sums: cython.p_short, layer: cython.pointer(Layer)) -> cython.void:
    """Lists the positive sums as the layer's inputs, eight at a time by a table of their signs."""
    rows = cython.declare(cython.ushort[8])
    count: cython.Py_ssize_t = 0
    first: cython.int
    start: cython.ushort
    for j in range(layer.bias // LANES):
        first = j * LANES
        vector = load(sums + first)
        store(layer.values + first, shift_left(minimum(vector, splat(8191)), 2))
        positive = positive_lanes(vector)
        for byte in range(LANES // 8):
            pattern = positive >> 8 * byte & 255
            start = first + 8 * byte
            for k in range(8):
                rows[k] = SET_BITS[8 * pattern + k] + start
            memcpy(layer.rows + count, rows, 16)
            count += BIT_COUNTS[pattern]
    layer.count = count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def weighted_sum(
    layer: cython.pointer(Layer), first: cython.int, columns: cython.int, out: cython.p_short
) -> cython.void:
    sums = cython.declare(Shorts[8])
    width: cython.Py_ssize_t = layer.width
    weights = layer.weights + first
    for j in range(columns // LANES):
        sums[j] = splat(0)
    for i in range(layer.count + 1):
        row = layer.rows[i]
        value = splat(layer.values[row])
        for j in range(columns // LANES):
            sums[j] = add(sums[j], multiply(load(weights + row * width + j * LANES), value))
    for j in range(columns // LANES):
        store(out + first + j * LANES, sums[j])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def descend(
    layer: cython.pointer(Layer),
    width: cython.Py_ssize_t,
    here: cython.p_short,
    below: cython.p_short,
    hidden: cython.bint,
    weight: cython.float,
    dither: cython.uint,
) -> cython.void:
    wide = cython.declare(cython.float[MAX_WIDTH])
    i: cython.Py_ssize_t
    j: cython.Py_ssize_t
    for i in range(layer.count if hidden else 0):
        row: cython.p_short = layer.weights + layer.rows[i] * width
        total: cython.int = dot_product(row, here, width, 4096)
        # A unit at its ceiling is not pushed higher: that would change nothing, and so go on without end.
        most: cython.int = 32767 * (layer.values[layer.rows[i]] < 4 * 8191)
        below[layer.rows[i]] = min(max(total >> 13, -32767), most)
    if layer.total:
        for j in range(width):
            wide[j] = here[j] * weight
        for i in range(layer.count + 1):
            sums: cython.p_float = layer.total + layer.rows[i] * width
            scale: cython.float = layer.values[layer.rows[i]]
            for j in range(width):
                sums[j] += wide[j] * scale
        return
    rate: cython.int = cython.cast(cython.int, min(layer.rate * weight * 16, 32000))
    for i in range(layer.count + 1):
        row = layer.weights + layer.rows[i] * width
        value: cython.short = min(max(layer.values[layer.rows[i]] * rate >> 12, -32000), 32000)
        dither += 1640531527
        noise: cython.short = dither >> 24  # most steps are below one unit, so they are rounded at random
        for j in range(width // LANES):
            change = shift_right(add(multiply(load(here + j * LANES), splat(value)), splat(noise)), 8)
            store(row + j * LANES, add(load(row + j * LANES), change))


def _aligned(matrix: np.ndarray) -> np.ndarray:
    """An int16 copy that starts on a cache line."""
    room = np.empty(matrix.size + 32, np.int16)
    start = (-room.__array_interface__["data"][0] & 63) // 2
    copy = room[start : start + matrix.size].reshape(matrix.shape)
    copy[:] = matrix
    return copy
