# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""Computes what the network sees of a split. inputs.pxd names and explains each input.

Floats meet only + - * / and square roots, in a fixed order, which IEEE 754 rounds alike everywhere. Each constant and
each bracket here is part of the format. The constants mostly bring an input into the range of -2 to 2.
"""

import cython
import numpy as np
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.string import memcpy
from cython.cimports.pcacodec.colour.multiscale.tree import RESIDUAL_ONE, ColourTree, Neighbours, Node
from cython.cimports.pcacodec.core.network import MAX_ACTIVE, ONE, Layer, all_to_fixed, to_fixed
from cython.cimports.pcacodec.core.vector import LANES, prefetch, splat, store

# A size x is seen as rough_log2(x + floor) * scale + shift.
_LOG_FORMS = np.zeros((LOGARITHMS, 3))
_LOG_FORMS[MEAN_ENERGY:CODED_RESIDUAL] = 4e-4, 0.17, 0.7
_LOG_FORMS[CODED_RESIDUAL:WEIGHT] = 0.01, 0.25, 1
_LOG_FORMS[WEIGHT] = 0, 0.2, -0.5
_LOG_FORMS[STEP] = 0, 0.3, -1.5
LOG_FLOORS = cython.declare(cython.float[LOGARITHMS], _LOG_FORMS[:, 0].tolist())
LOG_SCALES = cython.declare(cython.float[LOGARITHMS], _LOG_FORMS[:, 1].tolist())
LOG_SHIFTS = cython.declare(cython.float[LOGARITHMS], _LOG_FORMS[:, 2].tolist())

ROW_NUMBERS = cython.declare(cython.ushort[MAX_ACTIVE], list(range(MAX_ACTIVE)))

HISTORY_HALF_LIFE = cython.declare(cython.float, 2000)  # splits
MAX_DIFFERENCE = cython.declare(cython.float, 1024)  # levels of colour
MAX_ERROR = cython.declare(cython.float, 100)  # steps


def describe_split(
    tree: ColourTree,
    n: cython.int,
    step: cython.float,
    reach: cython.int,
    history: cython.pointer(History),
    layer: cython.pointer(Layer),
    taps: cython.pointer(Taps),
    prediction: cython.pointer(Prediction),
) -> cython.void:
    """For the stage's split `n`, fills the layer's inputs, the taps, and all of the prediction but `spatial`."""
    around = cython.declare(Neighbourhood)
    node, extent = tree.nodes + tree.stage_nodes[n], tree.extents + tree.stage_nodes[n]
    neighbours = tree.stage_neighbours + n
    if n + 1 < tree.stage_size:
        prefetch(tree.nodes + tree.stage_nodes[n + 1])
        for k in range(neighbours[1].count):
            prefetch(tree.nodes + neighbours[1].nodes[k])
    lower_weight: cython.float = extent.middle - extent.start
    prediction.gain = sqrtf(lower_weight * (node.weight - lower_weight) / node.weight) / step
    survey_neighbours(tree, node, neighbours, layer, cython.address(around))
    normalise(cython.address(around), prediction)
    list_neighbour_colours(tree, node, neighbours, reach, around.direction, prediction, layer, taps)

    first_row = NEIGHBOUR_INPUTS * reach
    values, rows = layer.values + first_row, layer.rows + layer.active
    describe_node(tree, node, lower_weight, step, cython.address(around), prediction, values)
    memcpy(values + HISTORY, history.inputs, cython.sizeof(history.inputs))
    list_rows(rows, first_row, AXIS)
    axis = max(tree.bit, 0) % 3
    rows[AXIS], values[AXIS + axis] = first_row + AXIS + axis, ONE
    layer.active += AXIS + 1


def survey_neighbours(
    tree: ColourTree,
    node: cython.pointer(Node),
    neighbours: cython.pointer(Neighbours),
    layer: cython.pointer(Layer),
    around: cython.pointer(Neighbourhood),
) -> cython.void:
    """The first pass over the neighbours: sums up their colours, and writes the inputs that say where each lies."""
    split_axis = cython.declare(cython.float[3])
    offset = cython.declare(cython.float[3])
    colour = cython.declare(cython.float[3])
    per_side: cython.float = tree.per_side
    around.count, around.coded, around.coded_log_variance = neighbours.count, 0, 0
    for c in range(3):
        around.mean_energy[c] = around.difference_energy[c] = around.mean_products[c] = around.trend[c] = 0
        around.coded_residual[c] = around.all_residual[c] = 0
    around.span_length = sqrtf(dot(node.span, node.span)) + f32(1e-6)
    for axis in range(3):
        split_axis[axis] = node.span[axis] * (per_side / around.span_length)
    for k in range(neighbours.count):
        other = tree.nodes + neighbours.nodes[k]
        for axis in range(3):
            offset[axis] = other.centre[axis] - node.centre[axis]
        along: cython.float = dot(offset, split_axis)
        closeness: cython.float = f32(1) / (f32(0.3) + dot(offset, offset) * (per_side * per_side))

        for c in range(3):
            colour[c] = other.mean[c] - node.mean[c]
            around.mean_energy[c] += colour[c] * colour[c]
            around.difference_energy[c] += other.difference[c] * other.difference[c]
            around.trend[c] += colour[c] * (along * closeness)
            around.coded_residual[c] += other.recent_residual[c] * other.is_coded
            around.all_residual[c] += other.recent_residual[c]
        around.mean_products[0] += colour[0] * colour[1]
        around.mean_products[1] += colour[0] * colour[2]
        around.mean_products[2] += colour[1] * colour[2]
        around.coded += other.is_coded
        around.coded_log_variance += other.log_variance * other.is_coded

        residual = other.recent_residual[0]
        values = layer.values + NEIGHBOUR_INPUTS * neighbours.ranks[k]
        values[RELATIVE_WEIGHT] = truncate(f32(2) * other.weight / (other.weight + node.weight))
        values[OFFSET_ALONG_SPLIT] = truncate(along)
        values[CLOSENESS] = truncate(closeness)
        values[SPAN_ALONG_SPLIT] = truncate(dot(other.span, split_axis))
        values[NEIGHBOUR_RESIDUAL] = truncate(f32(3) * residual / (2 * RESIDUAL_ONE + residual))


def normalise(around: cython.pointer(Neighbourhood), prediction: cython.pointer(Prediction)) -> cython.void:
    """The network sees colours only along the trend and in units of the contrast, which hides sign, hue and scale."""
    power = cython.declare(cython.float[3])
    per_neighbour: cython.float = f32(1) / max(around.count, 1)
    least_contrast: cython.float = f32(0.01) / prediction.gain
    for c in range(3):
        power[c] = (around.mean_energy[c] + around.difference_energy[c]) * per_neighbour
        prediction.activity[c] = sqrtf(power[c]) * prediction.gain + f32(0.002)
    around.contrast = sqrtf(power[0] + power[1] + power[2]) + least_contrast
    around.steepness = sqrtf(dot(around.trend, around.trend))

    # The first channel is pushed away from zero, so that even a flat neighbourhood has a direction.
    around.trend[0] += around.contrast * (f32(0.6) * (around.trend[0] >= 0) - f32(0.3))
    scale: cython.float = f32(1) / (sqrtf(dot(around.trend, around.trend)) * around.contrast)
    for c in range(3):
        around.direction[c] = around.trend[c] * scale

    # Ridge regression of channels 1 and 2 on channel 0, and of what is left of 2 on what is left of 1.
    energy, products, slope = around.mean_energy, around.mean_products, prediction.slope
    ridge: cython.float = f32(0.05) * (energy[0] + energy[1]) + f32(100) * least_contrast * least_contrast
    slope[0] = products[0] / (energy[0] + ridge)
    slope[1] = products[1] / (energy[0] + ridge)
    slope[2] = (products[2] - slope[0] * products[1]) / (energy[1] - slope[0] * products[0] + ridge)


def list_neighbour_colours(
    tree: ColourTree,
    node: cython.pointer(Node),
    neighbours: cython.pointer(Neighbours),
    reach: cython.int,
    direction: cython.p_float,
    prediction: cython.pointer(Prediction),
    layer: cython.pointer(Layer),
    taps: cython.pointer(Taps),
) -> cython.void:
    """The second pass: writes the taps and the inputs that are colours, and lists the neighbours' active rows."""
    tap_scale = cython.declare(cython.float[3])
    colour = cython.declare(cython.float[3])
    active: cython.Py_ssize_t = 0
    for c in range(3):
        tap_scale[c] = prediction.gain * ONE / prediction.activity[c]
        for j in range(TAP_COUNT // LANES):
            store(taps.values[c] + j * LANES, splat(0))
    for k in range(neighbours.count):
        other, rank = tree.nodes + neighbours.nodes[k], neighbours.ranks[k]
        for c in range(3):
            colour[c] = other.mean[c] - node.mean[c]
            taps.values[c][rank] = cython.cast(cython.int, colour[c] * tap_scale[c])
            taps.values[c][reach + rank] = cython.cast(cython.int, other.difference[c] * tap_scale[c])
        first_row = NEIGHBOUR_INPUTS * rank
        layer.values[first_row + MEAN_ALONG_TREND] = truncate(dot(colour, direction))
        layer.values[first_row + DIFFERENCE_ALONG_TREND] = truncate(dot(other.difference, direction))
        # All its rows are written, and the next neighbour writes over those that are not active.
        list_rows(layer.rows + active, first_row, NEIGHBOUR_INPUTS)
        active += UNCODED_INPUTS + (CODED_INPUTS - UNCODED_INPUTS) * other.is_coded
    layer.active = active


def describe_node(
    tree: ColourTree,
    node: cython.pointer(Node),
    lower_weight: cython.float,
    step: cython.float,
    around: cython.pointer(Neighbourhood),
    prediction: cython.pointer(Prediction),
    values: cython.p_short,
) -> cython.void:
    """Writes the node's inputs up to HISTORY."""
    inputs = cython.declare(cython.float[HISTORY])
    per_coded: cython.float = f32(1) / max(around.coded, 1)
    per_uncoded: cython.float = f32(1) / max(around.count - around.coded, 1)
    squared_gain: cython.float = prediction.gain * prediction.gain
    for c in range(3):
        uncoded_residual = around.all_residual[c] - around.coded_residual[c]
        inputs[MEAN_ENERGY + c] = around.mean_energy[c] * (squared_gain / max(around.count, 1))
        inputs[DIFFERENCE_ENERGY + c] = around.difference_energy[c] * (squared_gain * per_coded)
        inputs[CODED_RESIDUAL + c] = around.coded_residual[c] * (per_coded / RESIDUAL_ONE)
        inputs[UNCODED_RESIDUAL + c] = uncoded_residual * (per_uncoded / RESIDUAL_ONE)
        inputs[OWN_RESIDUAL + c] = node.recent_residual[c] * (f32(1) / RESIDUAL_ONE)
        inputs[CHANNEL_SLOPE + c] = prediction.slope[c]
        inputs[OWN_MEAN + c] = node.mean[c] * f32(1.0 / 64) - f32(2)
    inputs[WEIGHT] = node.weight
    inputs[STEP] = step
    inputs[OWN_LOG_VARIANCE] = node.log_variance * (f32(1) / ONE)
    inputs[CODED_LOG_VARIANCE] = around.coded_log_variance * (per_coded / ONE)
    inputs[STEEPNESS] = around.steepness / around.contrast * f32(0.25)
    inputs[FIRST_CHANNEL_SHARE] = abs(around.direction[0]) * around.contrast
    inputs[BALANCE] = f32(2) * lower_weight / node.weight - f32(1)
    inputs[SPAN_LENGTH] = around.span_length * tree.per_side
    inputs[NEIGHBOUR_COUNT] = around.count * f32(0.08)
    inputs[CODED_COUNT] = around.coded * f32(0.16)
    inputs[LEVEL] = min(max(tree.bit, -3), 12) * f32(0.16)
    for k in range(LOGARITHMS):
        inputs[k] = rough_log2(inputs[k] + LOG_FLOORS[k]) * LOG_SCALES[k] + LOG_SHIFTS[k]
    all_to_fixed(inputs, values, HISTORY)


def remember_split(
    node: cython.pointer(Node),
    history: cython.pointer(History),
    prediction: cython.pointer(Prediction),
    coefficients: cython.p_float,
    residuals: cython.p_float,
    variance: cython.float,
) -> cython.void:
    """Writes a coded split into its node and into the history, where later splits will see it."""
    errors = cython.declare(cython.float[3])
    per_gain: cython.float = f32(1) / prediction.gain
    for c in range(3):
        # The clamp keeps a damaged stream finite. Adding 3072 rounds to 1/4096, so nothing fades to a subnormal number.
        node.difference[c] = (clamp(coefficients[c] * per_gain, MAX_DIFFERENCE) + f32(3072)) - f32(3072)
        size: cython.float = min(abs(residuals[c]), MAX_ERROR)
        recent: cython.float = f32(0.6) * RESIDUAL_ONE * size + f32(0.4) * node.recent_residual[c]
        node.recent_residual[c] = cython.cast(cython.int, recent)
        errors[c] = clamp(coefficients[c] - prediction.spatial[c], MAX_ERROR)
        history.residual[c] += size
        history.activity[c] += prediction.activity[c]
    node.is_coded = True
    node.log_variance = to_fixed(rough_log2(variance + f32(0.002)) * f32(0.25) + f32(1))
    history.stage_splits += 1
    if errors[0] != 0 or errors[1] != 0:
        damping: cython.float = f32(1) / (f32(1) + f32(0.25) * dot(errors, errors))  # so that outliers do not rule
        for earlier in range(2):
            history.error_energy[earlier] += errors[earlier] * errors[earlier] * damping
            for later in range(earlier + 1, 3):
                history.error_products[earlier + later - 1] += errors[earlier] * errors[later] * damping


def start_stage(history: cython.pointer(History), starts_level: cython.bint) -> cython.void:
    """Computes the history's inputs for a stage, and then lets the history fade."""
    inputs = cython.declare(cython.float[AXIS])
    kept: cython.float = HISTORY_HALF_LIFE / (HISTORY_HALF_LIFE + history.stage_splits)
    history.level_splits = 0 if starts_level else history.level_splits + history.stage_splits
    history.splits += history.stage_splits
    history.stage_splits = 0

    for c in range(3):
        residual: cython.float = history.residual[c] + f32(0.3)
        inputs[RESIDUAL_PER_ACTIVITY + c] = rough_log2(residual / (history.activity[c] + f32(1))) * f32(0.3) + f32(1)
        inputs[RESIDUAL_PER_SPLIT + c] = rough_log2(residual / (history.splits + f32(1))) * f32(0.25) + f32(1)
    for earlier in range(2):
        for later in range(earlier + 1, 3):
            pair = earlier + later - 1
            energy: cython.float = history.error_energy[earlier] + f32(4)
            inputs[ERROR_SLOPE + pair] = f32(2) * history.error_products[pair] / energy
    inputs[LEVEL_PROGRESS] = history.level_splits / (history.level_splits + f32(1500))
    all_to_fixed(inputs + HISTORY, history.inputs, AXIS - HISTORY)

    tiny: cython.float = 1e-6  # keeps a sum that only fades from becoming a subnormal number
    for c in range(3):
        history.residual[c] = history.residual[c] * kept + tiny
        history.activity[c] *= kept
        history.error_products[c] = history.error_products[c] * kept + tiny
    for c in range(2):
        history.error_energy[c] = history.error_energy[c] * kept + tiny
    history.splits *= kept
    history.level_splits *= kept


def rough_log2(x: cython.float) -> cython.float:
    """For x > 0: exact at powers of two, and linear between. It is read from the float's bits, so all CPUs agree."""
    bits = cython.declare(cython.int)
    memcpy(cython.address(bits), cython.address(x), 4)
    return (bits - BITS_OF_ONE) * (f32(1) / BITS_PER_OCTAVE)


def rough_exp2(x: cython.float) -> cython.float:
    """The inverse of `rough_log2`."""
    bits: cython.int = cython.cast(cython.int, clamp(x, 30) * BITS_PER_OCTAVE) + BITS_OF_ONE
    memcpy(cython.address(x), cython.address(bits), 4)
    return x


def list_rows(rows: cython.p_ushort, first: cython.int, count: cython.int) -> cython.void:
    """Writes `count` consecutive row numbers."""
    memcpy(rows, ROW_NUMBERS + first, count * cython.sizeof(cython.ushort))


def truncate(x: cython.float) -> cython.short:
    """An input that is known to be within an int16's range, rounded towards zero."""
    return cython.cast(cython.int, x * ONE)


def clamp(x: cython.float, limit: cython.float) -> cython.float:
    return min(max(x, -limit), limit)


def dot(a: cython.p_float, b: cython.p_float) -> cython.float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def f32(x: cython.float) -> cython.float:
    """A float32 constant. A bare one is a float64, and would make its whole expression one."""
    return x
