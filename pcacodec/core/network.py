# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type, var-annotated"
# ruff: noqa: F821
"""A small ReLU network in 16-bit integers that learns as it codes. docs/format/network.md specifies it.

Each layer works from a list of its active inputs, so absent neighbours and idle units cost nothing. Every product is
rounded by itself and sums wrap, so the result is the same in any order and with any vector width.

A model is a subclass. It lists the inputs in `first`, calls `forward`, and reads `outputs`. Once it has coded a value
it may call `learn`, for which it implements `differentiate`.
"""

from collections.abc import Mapping
from itertools import pairwise

import cython
import numpy as np
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.pcacodec.core.vector import (
    LANES,
    Shorts,
    add,
    add_products,
    load,
    minimum,
    multiply,
    positive_lanes,
    shift_left,
    shift_right,
    splat,
    splat_int,
    store,
    sum_lanes,
)

from pcacodec.core.tables import BIT_COUNTS, SET_BITS, aligned_empty
from pcacodec.errors import WeightsError

_SET_BITS = cython.declare(cython.ushort[2048], SET_BITS.ravel().tolist())
_BIT_COUNTS = cython.declare(cython.uchar[256], BIT_COUNTS.tolist())

# The dither is a linear congruential generator that steps once a layer, and moves by the golden ratio from row to row.
DITHER_MULTIPLIER = cython.declare(cython.uint, 1664525)
DITHER_INCREMENT = cython.declare(cython.uint, 1013904223)
DITHER_ROW_STEP = cython.declare(cython.uint, 1640531527)


@cython.cclass
class Network:
    def __init__(self, tensors: Mapping, name: str, inputs: int, outputs: int) -> None:
        """Takes a private copy of the layers NAME.0, NAME.1, ..., and reads how they learn from NAME.learning."""
        learning = tensors[f"{name}.learning"]
        matrices = [tensors[f"{name}.{k}"] for k in range(MAX_LAYERS) if f"{name}.{k}" in tensors]
        if not _layers_fit(matrices, learning, inputs, outputs):
            raise WeightsError(f"the weights do not fit the {name} network")
        self.rate_half_life, self.share_half_life, *learning_rates = learning
        self.weights, self.layer_memory = [], []
        for matrix, learning_rate in zip(matrices, learning_rates, strict=False):
            self._add_layer(matrix, learning_rate)
        self.first = self.layers[0]
        self.outputs, self.gradient = self.layers[self.depth - 1].outputs, self.layers[self.depth - 1].gradient

    def _add_layer(self, matrix: np.ndarray, learning_rate: float) -> None:
        own_matrix = aligned_empty(matrix.nbytes).view(np.int16).reshape(matrix.shape)
        own_matrix[:] = matrix
        weights: cython.short[:, ::1] = own_matrix
        memory: cython.uchar[::1] = aligned_empty(cython.sizeof(Layer))
        self.weights.append(own_matrix)
        self.layer_memory.append(memory)

        layer = cython.cast(cython.pointer(Layer), cython.address(memory[0]))
        memset(layer, 0, cython.sizeof(Layer))
        layer.weights, layer.learning_rate = cython.address(weights[0, 0]), learning_rate
        layer.inputs, layer.width = weights.shape[0] - 1, weights.shape[1]
        layer.values[layer.inputs] = ONE  # the bias's input
        self.layers[self.depth] = layer
        self.depth += 1

    def forward(self) -> cython.void:
        """Computes all the outputs from the inputs in `first`."""
        self.forward_to_last_layer()
        self.compute_outputs(0, self.layers[self.depth - 1].width)

    def forward_to_last_layer(self) -> cython.void:
        """The first half of `forward`, for a model that then asks for only some of the outputs."""
        self.first.rows[self.first.active] = self.first.inputs
        for k in range(self.depth - 1):
            run_layer(self.layers[k], 0, self.layers[k].width)
            rectify(self.layers[k].outputs, self.layers[k + 1])

    def compute_outputs(self, first_column: cython.int, columns: cython.int) -> cython.void:
        """The second half of `forward`, for whole groups of columns."""
        run_layer(self.layers[self.depth - 1], first_column, columns)

    def learning_share(self) -> cython.float:
        """The share of the samples to learn from. It falls, since late ones take as long and teach less."""
        return self.share_half_life / (self.share_half_life + self.updates + 1)

    def pick(self, importance: cython.float) -> cython.float:
        """Importance sampling without random numbers: a sample is picked whenever the importances add up to one.

        Returns 0 if this one is passed over, and otherwise the number of samples that it stands for.
        """
        probability: cython.float = min(importance, 1)
        self.importance_left_over += probability
        if self.importance_left_over < 1:
            return 0
        self.importance_left_over -= 1
        return 1 / probability

    def differentiate(self) -> cython.void:
        """A model fills `gradient` from `outputs` and from the sample that it has coded."""

    def backpropagate(self) -> cython.void:
        """Fills every layer's gradient, after `forward`, and leaves the weights as they are."""
        self.differentiate()
        for k in range(self.depth - 1, 0, -1):
            backpropagate_layer(self.layers[k], self.layers[k - 1].gradient)

    def learn(self) -> cython.void:
        """One step of gradient descent, after `forward`. The learning rates decay to an eighth."""
        rate_scale: cython.float = 0.125 + 0.875 * self.rate_half_life / (self.rate_half_life + 2.33 * self.updates + 1)
        self.differentiate()
        for k in range(self.depth - 1, -1, -1):  # both steps for one layer, while its weights are in the cache
            if k > 0:
                backpropagate_layer(self.layers[k], self.layers[k - 1].gradient)
            update_layer(self.layers[k], rate_scale, self.dither)
            self.dither = self.dither * DITHER_MULTIPLIER + DITHER_INCREMENT
        self.updates += 1


def _layers_fit(matrices: list[np.ndarray], learning: np.ndarray, inputs: int, outputs: int) -> bool:
    """The kernels check no bounds, so all that a weights file claims is checked here."""
    if not matrices or any(matrix.ndim != 2 or matrix.dtype != np.int16 for matrix in matrices):
        return False
    widths = [matrix.shape[1] for matrix in matrices]
    shapes = [(rows + 1, width) for rows, width in pairwise([inputs, *widths])]
    return bool(
        [matrix.shape for matrix in matrices] == shapes
        and widths[len(widths) - 1] == outputs
        and all([width % GROUP == 0 and 0 < width <= MAX_WIDTH for width in widths])
        and all([width <= MAX_HIDDEN_WIDTH for width in widths[: len(widths) - 1]])
        and learning.ndim == 1
        and len(learning) >= 2 + len(matrices)
        and np.all((learning >= 0) & np.isfinite(learning))
    )


def to_fixed(x: cython.float) -> cython.short:
    """A float as an input or a gradient: rounded to 1 / ONE, and clamped to the range of an int16."""
    lowest: cython.float = 1
    highest: cython.float = 65535
    offset: cython.float = 32768.5  # makes the number positive, so that dropping its fraction rounds it
    return cython.cast(cython.int, min(max(x * ONE + offset, lowest), highest)) - 32768


def all_to_fixed(source: cython.p_const_float, target: cython.p_short, count: cython.int) -> cython.void:
    for i in range(count):
        target[i] = to_fixed(source[i])


def dot_product(a: cython.p_const_short, b: cython.p_const_short, count: cython.int) -> cython.int:
    """The sum of `count` products, wrapped to 32 bits. `count` is a multiple of GROUP."""
    sums = splat_int(0)
    for j in range(count // LANES):
        sums = add_products(sums, load(a + j * LANES), load(b + j * LANES))
    return sum_lanes(sums)


def run_layer(layer: cython.pointer(Layer), first_column: cython.int, columns: cython.int) -> cython.void:
    """Computes some of a layer's outputs, in whole strips and then the groups that are left."""
    end = first_column + columns
    while end - first_column >= STRIP:
        sum_columns(layer, first_column, STRIP)
        first_column += STRIP
    if end - first_column >= 2 * GROUP:
        sum_columns(layer, first_column, 2 * GROUP)
    if columns % (2 * GROUP):
        sum_columns(layer, end - GROUP, GROUP)


@cython.cfunc
@cython.inline  # so that `columns` is a constant, and the sums stay in registers
@cython.nogil
@cython.exceptval(check=False)
def sum_columns(layer: cython.pointer(Layer), first_column: cython.int, columns: cython.int) -> cython.void:
    sums = cython.declare(Shorts[STRIP])
    matrix = layer.weights + first_column
    width: cython.Py_ssize_t = layer.width
    bias = matrix + layer.inputs * width
    for j in range(columns // LANES):
        sums[j] = multiply(load(bias + j * LANES), splat(ONE))
    for i in range(layer.active):
        row = layer.rows[i]
        weights, value = matrix + row * width, splat(layer.values[row])
        for j in range(columns // LANES):
            sums[j] = add(sums[j], multiply(load(weights + j * LANES), value))
    for j in range(columns // LANES):
        store(layer.outputs + first_column + j * LANES, sums[j])


def rectify(outputs: cython.p_const_short, layer: cython.pointer(Layer)) -> cython.void:
    """ReLU: makes the positive `outputs` of the layer before the active inputs of `layer`."""
    rows = cython.declare(cython.ushort[8])
    active: cython.Py_ssize_t = 0
    for group in range(layer.inputs // GROUP):
        positive: cython.uint = 0
        for j in range(GROUP // LANES):
            first = group * GROUP + j * LANES
            vector = load(outputs + first)
            store(layer.values + first, shift_left(minimum(vector, splat(RELU_CEILING)), OUTPUT_TO_INPUT_SHIFT))
            positive |= positive_lanes(vector) << j * LANES
        # A branch on each sign would be mispredicted, so a table lists the positive ones among eight.
        for byte in range(GROUP // 8):
            signs = positive >> 8 * byte & 255
            first_row: cython.ushort = group * GROUP + 8 * byte
            for k in range(8):
                rows[k] = first_row + _SET_BITS[8 * signs + k]
            memcpy(layer.rows + active, rows, cython.sizeof(rows))
            active += _BIT_COUNTS[signs]
    layer.active, layer.rows[active] = active, layer.inputs


def list_gradient_groups(layer: cython.pointer(Layer), groups: cython.p_Py_ssize_t) -> cython.int:
    """Lists the first column of each group whose gradient is not all zero, and returns how many there are."""
    count: cython.int = 0
    for group in range(layer.width // GROUP):
        any_bits: cython.short = 0
        for k in range(GROUP):
            any_bits |= layer.gradient[group * GROUP + k]
        groups[count] = group * GROUP
        count += any_bits != 0
    return count


def backpropagate_layer(layer: cython.pointer(Layer), input_gradient: cython.p_short) -> cython.void:
    groups = cython.declare(cython.Py_ssize_t[MAX_GROUPS])
    group_count = list_gradient_groups(layer, groups)
    memset(input_gradient, 0, layer.inputs * cython.sizeof(cython.short))
    for i in range(layer.active):
        row: cython.Py_ssize_t = layer.rows[i]
        weights = layer.weights + row * layer.width
        sums = splat_int(0)
        for g in range(group_count):
            for j in range(GROUP // LANES):
                column = groups[g] + j * LANES
                sums = add_products(sums, load(weights + column), load(layer.gradient + column))
        rounded: cython.uint = cython.cast(cython.uint, sum_lanes(sums)) + WEIGHT_ONE // 2  # unsigned, since it wraps
        gradient: cython.int = cython.cast(cython.int, rounded) >> 13  # divided by WEIGHT_ONE
        # A unit at its ceiling is not pushed higher: that would change nothing, and so go on without end.
        highest: cython.int = MAX_GRADIENT if layer.values[row] < RELU_CEILING << OUTPUT_TO_INPUT_SHIFT else 0
        input_gradient[row] = min(max(gradient, -MAX_GRADIENT), highest)


def update_layer(layer: cython.pointer(Layer), rate_scale: cython.float, dither: cython.uint) -> cython.void:
    """Adds rate * input * gradient to each weight of the active rows.

    Most changes are less than one unit of a weight. So they are computed in 256ths of a unit, and rounded up or down
    by a pseudo-random dither.
    """
    groups = cython.declare(cython.Py_ssize_t[MAX_GROUPS])
    group_count = list_gradient_groups(layer, groups)
    rate = cython.cast(cython.int, min(layer.learning_rate * rate_scale * 16, MAX_STEP))
    matrix, gradient = layer.weights, layer.gradient
    width: cython.Py_ssize_t = layer.width
    for i in range(layer.active + 1):
        row = layer.rows[i]
        weights = matrix + row * width
        step = splat(min(max(layer.values[row] * rate >> 12, -MAX_STEP), MAX_STEP))  # the shift divides by ONE
        dither += DITHER_ROW_STEP
        rounding = splat(dither >> 24)
        for g in range(group_count):
            first_column = groups[g]
            for j in range(GROUP // LANES):
                column = first_column + j * LANES
                change = shift_right(add(multiply(load(gradient + column), step), rounding), 8)
                store(weights + column, add(load(weights + column), change))
