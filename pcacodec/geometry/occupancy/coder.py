# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type, union-attr"
# ruff: noqa: F821
"""Codes an octree's occupancy bytes from the root down, with a network that learns the cloud as it goes.

coder.pxd lists the network's inputs and outputs.
"""

from collections.abc import Mapping

import cython
import numpy as np
from cython.cimports.libc.string import memset
from cython.cimports.pcacodec.core.bits import Bits, chance
from cython.cimports.pcacodec.core.neighbours import SLOTS
from cython.cimports.pcacodec.core.network import GROUP, ONE, TO_LOGIT, Layer, Network
from cython.cimports.pcacodec.geometry.occupancy.octree import OctreeLevel
from cython.cimports.pcacodec.geometry.occupancy.reference import REFERENCE_INPUTS, Reference

from pcacodec.core import tables
from pcacodec.core.morton import MAX_DEPTH
from pcacodec.core.neighbours import CORNERS, OFFSETS
from pcacodec.core.weights import read_settings
from pcacodec.errors import StreamError
from pcacodec.geometry.occupancy.octree import occupancy_bytes
from pcacodec.motion.learning import check_weights

INPUTS, OUTPUTS = INPUT_COUNT, OUTPUT_COUNT
DEPTH_BITS = 5
SPARSE_BELOW = cython.declare(cython.int, 8)  # nodes in the 3 x 3 x 3 box
LEAST_ERROR = cython.declare(cython.int, 256)  # in 65536ths, so that even sure nodes are learnt from now and then
MAX_SAMPLE_WEIGHT = cython.declare(cython.float, 64)
LOWER_CHILDREN = cython.declare(cython.int[3], [0x55, 0x33, 0x0F])  # by axis, as bits of an occupancy byte
BIT_COUNTS = cython.declare(cython.uchar[256], tables.BIT_COUNTS.tolist())
LOWEST_BIT = cython.declare(cython.uchar[256], tables.SET_BITS[:, 0].tolist())

# By a node's place, a slot around its parent, and a child's place there: that child's offset from the node.
_OFFSETS = 2 * np.flip(OFFSETS, 1)[None, :, None] + CORNERS - CORNERS[:, None, None]
_IN_RING = np.abs(_OFFSETS).max(3) == 2
RING_CHILDREN = cython.declare(cython.uchar[:, ::1], np.packbits(_IN_RING, bitorder="little").reshape(8, SLOTS))
RING_ROWS = cython.declare(cython.short[:, :, ::1], np.ascontiguousarray(RING_CENTRE + _OFFSETS @ [1, 7, 49], np.int16))


@cython.cclass
class OccupancyCoder(Network):
    """Encodes or decodes one tile."""

    def __init__(self, tensors: Mapping) -> None:
        """The first layer's size says whether the weights are for predicted frames."""
        self.sees_reference = tensors["occupancy.0"].shape[:1] == (INPUTS + REFERENCE_INPUTS + 1,)
        Network.__init__(self, tensors, "occupancy", INPUTS + (REFERENCE_INPUTS if self.sees_reference else 0), OUTPUTS)
        self.full_error, self.ring_below, self.sparse_share = read_settings(tensors, "occupancy", 3)[:3]
        for row in range(RING):
            self.first.values[row] = ONE

    def code(self, bits: Bits, keys: np.ndarray | None, count: int, reference: Reference | None = None) -> np.ndarray:
        """Writes distinct rising keys, or reads `count` of them if `keys` is None. Returns the keys that were coded."""
        check_weights(self.sees_reference, reference)
        self.reference = reference
        true_bytes = [] if keys is None else occupancy_bytes(keys)
        depth = bits.code_plain(len(true_bytes), DEPTH_BITS)
        if depth > MAX_DEPTH:
            raise StreamError("the stream is damaged: its octree is too deep")
        above: OctreeLevel = OctreeLevel(0)
        level: OctreeLevel = OctreeLevel.root()
        children: cython.longlong = 1
        height: cython.int
        for height in range(depth - 1, -1, -1):
            truth: cython.uchar[::1] = np.zeros(level.size, np.uint8) if keys is None else true_bytes[height]
            if reference is not None:
                reference.start_level(level, height)
            with cython.nogil:
                children = self.code_level(bits, above, level, height, cython.address(truth[0]))
            if keys is None and children > count:
                raise StreamError("the stream is damaged: its octree holds too many cells")
            if height > 0:
                above, level = level, level.next_level(children)
        if keys is None and children != count:
            raise StreamError("the stream is damaged: its octree holds too few cells")
        return level.child_keys(children) if depth > 0 else np.zeros(1, np.int64)

    def code_level(
        self, bits: Bits, above: OctreeLevel, level: OctreeLevel, height: cython.int, truth: cython.p_const_uchar
    ) -> cython.longlong:
        """Codes the level's occupancy bytes, which an encoder gives in `truth`. Returns the number of children."""
        planes = cython.declare(cython.pointer(Plane)[3])
        children_above: cython.int = cython.cast(cython.longlong, level.size) * (ONE // 4) // max(above.size, 1)
        children: cython.longlong = 0
        parent: cython.int = min(above.size, 1)  # the root has none
        memset(self.planes, 0, cython.sizeof(self.planes))
        for node in range(1, level.size + 1):
            key = level.keys[node]
            parent += key >> 3 != above.keys[parent]
            for axis in range(3):
                planes[axis] = self.planes[axis] + plane_number(key, axis)

            neighbours = list_neighbours(self.first, level, node)
            if neighbours < self.ring_below:
                list_ring(self.first, above, parent, key & 7)
            add_input(self.first, HEIGHT_AND_PLACE + 8 * min(height, 3) + (key & 7), ONE)
            add_input(self.first, CHILDREN_ABOVE, children_above)
            add_input(self.first, CHILDREN_LATELY, self.children_lately)
            list_planes(self.first, planes)
            if self.sees_reference:
                self.reference.describe(level, node, self.first, INPUT_COUNT)

            self.forward_to_last_layer()
            error = self.code_byte(bits, truth[node - 1])
            occupancy = level.occupancy[node] = self.sample.occupancy
            children += BIT_COUNTS[occupancy]
            self.children_lately += (BIT_COUNTS[occupancy] * (ONE // 4) - self.children_lately) >> 4
            update_planes(planes, occupancy)
            if self.sees_reference:
                self.reference.note(node, occupancy)
            self.adapt(error, neighbours)
        return children

    def code_byte(self, bits: Bits, truth: cython.int) -> cython.int:
        """Codes `sample.occupancy`. Returns the summed probabilities, in 65536ths, of the bits that did not come."""
        prefix: cython.int = 1
        occupancy: cython.int = 0
        error: cython.int = 0
        # Of the 255 outputs only eight are read. The first six are in the first two groups.
        self.compute_outputs(0, 2 * GROUP)
        for place in range(8):
            bit: cython.int = 1
            if prefix != SEVEN_ZEROS:
                if place >= 6:
                    self.compute_outputs(prefix - prefix % GROUP, GROUP)
                logit = self.outputs[prefix] >> TO_LOGIT
                bit = bits.code(truth >> place & 1, logit)
                error += chance(logit * (1 - 2 * bit))
            occupancy |= bit << place
            prefix = 2 * prefix + bit
        self.sample.occupancy = occupancy
        return error

    def adapt(self, error: cython.int, neighbours: cython.int) -> cython.void:
        """Learns from the node just coded, if it is picked."""
        share: cython.float = self.learning_share()
        if neighbours < SPARSE_BELOW:  # such a node's children are mostly chance, so there is little to learn
            share *= self.sparse_share
        if self.pick_node(error, share):
            self.learn()

    def pick_node(self, error: cython.int, share: cython.float) -> cython.float:
        """`pick`, for a node that is as important as it was badly predicted. It also sets `sample.weight`."""
        importance: cython.float = min((error + LEAST_ERROR) / (65536 * self.full_error), 1)
        stands_for: cython.float = self.pick(importance * share)
        self.sample.weight = cython.cast(cython.int, 16 * min(stands_for * share, MAX_SAMPLE_WEIGHT))
        return stands_for

    def differentiate(self) -> cython.void:
        """The loss is the byte's code length in nats, so a logit's gradient is its bit less its probability."""
        prefix: cython.int = 1
        memset(self.gradient, 0, OUTPUT_COUNT * cython.sizeof(cython.short))
        for place in range(8):
            bit = self.sample.occupancy >> place & 1
            if prefix != SEVEN_ZEROS:
                miss = 65536 * bit - chance(self.outputs[prefix] >> TO_LOGIT)
                self.gradient[prefix] = (miss * self.sample.weight + 32) >> 6  # four times the gradient, in 1 / ONE
            prefix = 2 * prefix + bit


def add_input(layer: cython.pointer(Layer), row: cython.int, value: cython.int) -> cython.void:
    layer.rows[layer.active], layer.values[row] = row, value
    layer.active += 1


def list_neighbours(layer: cython.pointer(Layer), level: OctreeLevel, node: cython.int) -> cython.int:
    """Starts the list of inputs. Returns how many of the 27 slots hold a node.

    Which slots are filled, and which of those are coded, is hard for a CPU to predict. So the loops have no branches:
    they always write, and then count only what is there.
    """
    around = cython.address(level.neighbours[node, 0])
    filled_slots = cython.declare(cython.int[SLOTS])
    filled: cython.int = 0
    active: cython.int = 0
    slot: cython.int
    for slot in range(SLOTS):
        filled_slots[filled] = slot
        filled += around[slot] > 0
    for k in range(filled):
        slot = filled_slots[k]
        occupancy: cython.int = level.occupancy[around[slot]]
        is_coded: cython.int = occupancy > 0
        waiting_row = WAITING_NEIGHBOURS + 64 * slot + level.faces[around[slot]]
        coded_rows = CODED_NEIGHBOURS + 2 * 16 * slot
        layer.rows[active] = is_coded * (coded_rows + (occupancy & 15)) + (1 - is_coded) * waiting_row
        layer.rows[active + 1] = coded_rows + 16 + (occupancy >> 4)
        active += 1 + is_coded
    layer.active = active
    return filled


def list_ring(layer: cython.pointer(Layer), above: OctreeLevel, parent: cython.int, place: cython.int) -> cython.void:
    """The nodes two away, which are all children of the parent's neighbours."""
    for slot in range(SLOTS):
        children: cython.int = above.occupancy[above.neighbours[parent, slot]] & RING_CHILDREN[place, slot]
        while children:
            add_input(layer, RING_ROWS[place, slot, LOWEST_BIT[children]], ONE)
            children &= children - 1
    add_input(layer, RING_CENTRE, ONE)


def plane_number(key: cython.longlong, axis: cython.int) -> cython.int:
    """The lowest twelve bits of a coordinate, shuffled."""
    spaced_bits = key >> axis & cython.cast(cython.longlong, 0x249249249)
    return (spaced_bits | spaced_bits >> 11 | spaced_bits >> 22) & (PLANE_COUNT - 1)


def list_planes(layer: cython.pointer(Layer), planes: cython.pointer(cython.pointer(Plane))) -> cython.void:
    """Sensors fill some planes and never others, further along than any neighbourhood reaches."""
    for axis in range(3):
        for half in range(2):
            add_input(layer, PLANES + 4 * axis + half, planes[axis].fast[half])
        for half in range(2):
            add_input(layer, PLANES + 4 * axis + 2 + half, planes[axis].slow[half])


def update_planes(planes: cython.pointer(cython.pointer(Plane)), occupancy: cython.int) -> cython.void:
    for axis in range(3):
        plane = planes[axis]
        for half in range(2):
            children = occupancy & (~LOWER_CHILDREN[axis] if half else LOWER_CHILDREN[axis])
            seen: cython.int = (children > 0) * 2 * ONE - ONE
            plane.fast[half] += (seen - plane.fast[half]) >> 2
            plane.slow[half] += (seen - plane.slow[half]) >> 5
