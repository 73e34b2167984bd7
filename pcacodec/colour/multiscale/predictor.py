# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type, union-attr"
# ruff: noqa: F821
"""Predicts how a node's colour splits between its children. The lossy and the lossless coder both build on it.

The network gives no colours. It gives the weights of a filter over the neighbours' colours, so it works at any
brightness and contrast. In a predicted frame the same filter also runs over the reference. What it misses of the
reference's split is detail that the neighbours do not show, and the network says how much of that to add.
"""

from collections.abc import Mapping

import cython
from cython.cimports.libc.string import memset
from cython.cimports.pcacodec.colour.multiscale.inputs import (
    NEIGHBOUR_INPUTS,
    NODE_INPUTS,
    TAP_COUNT,
    Prediction,
    Taps,
    describe_split,
    start_stage,
)
from cython.cimports.pcacodec.colour.multiscale.reference import REFERENCE_INPUTS, Reference
from cython.cimports.pcacodec.colour.multiscale.tree import MAX_NEIGHBOURS, ColourTree
from cython.cimports.pcacodec.core.network import GROUP, ONE, OUTPUT_ONE, Network, all_to_fixed, dot_product, to_fixed

from pcacodec.core.weights import read_settings
from pcacodec.errors import WeightsError
from pcacodec.motion.learning import check_weights

CARRY_SCALE = cython.declare(cython.float, 0.25)  # of the carry heads' outputs
CONSTANT_SLOPE = cython.declare(cython.float, 0.25)  # what CARRY has in place of a slope


def network_sizes(reach: int, heads: int, sees_reference: bool = False) -> tuple[int, int]:
    """The numbers of inputs and outputs of a network that sees `reach` neighbours."""
    groups = (heads + 4 * reach + GROUP - 1) // GROUP
    return NEIGHBOUR_INPUTS * reach + NODE_INPUTS + (REFERENCE_INPUTS if sees_reference else 0), groups * GROUP


@cython.cclass
class Predictor(Network):
    def __init__(self, tensors: Mapping, name: str, reach: int, heads: int, trust_head: int) -> None:
        """The first layer's size says whether the weights are for predicted frames. They also use `trust_head`."""
        if not 1 <= reach <= MAX_NEIGHBOURS:
            raise WeightsError(f"the weights ask for {reach} neighbours")
        inputs, outputs = network_sizes(reach, heads, sees_reference=True)
        self.sees_reference = tensors[f"{name}.0"].shape[:1] == (inputs + 1,) and trust_head + TRUST_HEADS <= outputs
        Network.__init__(self, tensors, name, *network_sizes(reach, heads, self.sees_reference))
        self.reach, self.heads, self.trust_head = reach, heads, trust_head
        # In the finest levels the reference says most of what far neighbours would, and they take most of the time.
        fine_reach = read_settings(tensors, f"{name}.reference", 1)[0] if self.sees_reference else reach
        self.fine_reach = int(min(max(fine_reach, 0), reach))

    def look_at(self, reference: Reference | None) -> None:
        """Starts a tile, which is predicted if it has a reference."""
        check_weights(self.sees_reference, reference)
        self.reference = reference
        memset(cython.address(self.history), 0, cython.sizeof(self.history))

    def start_stage(self, tree: ColourTree, number: cython.int) -> cython.void:
        tree.list_stage(number, self.fine_reach if tree.bit < FINE_BITS else self.reach)
        start_stage(cython.address(self.history), number == 0)

    def run(
        self,
        tree: ColourTree,
        n: cython.int,
        step: cython.float,
        taps: cython.pointer(Taps),
        prediction: cython.pointer(Prediction),
    ) -> cython.void:
        """Fills `outputs`, the taps and the prediction for the stage's split `n`."""
        describe_split(tree, n, step, self.reach, cython.address(self.history), self.first, taps, prediction)
        if self.sees_reference:
            self.reference.describe_split(tree, n, self.reach, prediction, self.first, cython.address(taps.reference))
        self.forward()
        self.apply_filters(taps, prediction)

    def filter_of(self, c: cython.int) -> cython.p_short:
        """A channel's filter, among the outputs."""
        return self.outputs + self.heads + (2 * self.reach if c > 0 else 0)

    def apply_filters(self, taps: cython.pointer(Taps), prediction: cython.pointer(Prediction)) -> cython.void:
        for c in range(3):
            total = dot_product(self.filter_of(c), taps.values[c], TAP_COUNT)  # past the filter's end, taps are zero
            prediction.spatial[c] = total * (prediction.activity[c] / (ONE * FILTER_ONE))
        if self.sees_reference:
            old = cython.address(taps.reference)
            for c in range(3):
                total = dot_product(self.filter_of(c), old.values[c], TAP_COUNT)
                self.detail[c] = old.coefficient[c] - total * (old.activity[c] / (ONE * FILTER_ONE))
                prediction.spatial[c] += self.trust_of(c) * self.detail[c]

    def trust_of(self, c: cython.int) -> cython.float:
        return cython.cast(cython.float, self.outputs[self.trust_head + (c > 0)] + USUAL_TRUST) / TRUST_ONE

    def differentiate_prediction(
        self,
        taps: cython.pointer(Taps),
        prediction: cython.pointer(Prediction),
        residuals: cython.p_float,
        gradients: cython.p_float,
    ) -> cython.void:
        """Turns the `gradients` of the channels' predictions into those of the outputs. The other heads get zero."""
        per_tap = cython.declare(cython.float[3])
        first_filter = cython.declare(cython.float[TAP_COUNT])
        second_filter = cython.declare(cython.float[TAP_COUNT])
        memset(self.gradient, 0, self.heads * cython.sizeof(cython.short))
        for c in range(3):
            per_tap[c] = gradients[c] * prediction.activity[c] / (ONE * FILTER_ONE // OUTPUT_ONE)
        for k in range(TAP_COUNT):
            first_filter[k] = per_tap[0] * taps.values[0][k]
            second_filter[k] = per_tap[1] * taps.values[1][k] + per_tap[2] * taps.values[2][k]
        if self.sees_reference:
            old = cython.address(taps.reference)
            for c in range(3):
                per_tap[c] = gradients[c] * old.activity[c] * self.trust_of(c) / (ONE * FILTER_ONE // OUTPUT_ONE)
            for k in range(TAP_COUNT):
                first_filter[k] -= per_tap[0] * old.values[0][k]
                second_filter[k] -= per_tap[1] * old.values[1][k] + per_tap[2] * old.values[2][k]
        all_to_fixed(first_filter, self.gradient + self.heads, TAP_COUNT)
        all_to_fixed(second_filter, self.gradient + self.heads + 2 * self.reach, TAP_COUNT)
        if self.sees_reference:
            of_others: cython.float = gradients[1] * self.detail[1] + gradients[2] * self.detail[2]
            self.gradient[self.trust_head] = to_fixed(gradients[0] * self.detail[0] / (TRUST_ONE // OUTPUT_ONE))
            self.gradient[self.trust_head + 1] = to_fixed(of_others / (TRUST_ONE // OUTPUT_ONE))
        for c in range(3):
            for earlier in range(c):
                pair = earlier + c - 1
                carry_gradient: cython.float = gradients[c] * residuals[earlier] * CARRY_SCALE
                self.gradient[CARRY_BY_SLOPE + pair] = to_fixed(carry_gradient * prediction.slope[pair])
                self.gradient[CARRY + pair] = to_fixed(carry_gradient * CONSTANT_SLOPE)


def predict_channel(
    prediction: cython.pointer(Prediction), heads: cython.p_short, residuals: cython.p_float, c: cython.int
) -> cython.float:
    """A channel's predicted coefficient, given the residuals of the channels before it."""
    predicted: cython.float = prediction.spatial[c]
    for earlier in range(c):
        pair = earlier + c - 1
        carry: cython.float = (
            heads[CARRY_BY_SLOPE + pair] * prediction.slope[pair] + heads[CARRY + pair] * CONSTANT_SLOPE
        )
        predicted += carry * residuals[earlier] * (CARRY_SCALE / OUTPUT_ONE)
    return predicted
