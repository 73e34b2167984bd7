# cython: language_level=3
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""Octree occupancy, coded from the root down by a network that learns the cloud as it goes.

One pass of the network per node gives a logit for each of the 255 prefixes of its occupancy byte.
"""

from __future__ import annotations

from collections.abc import Mapping

import cython
import numpy as np
from cython.cimports.libc.string import memset
from cython.cimports.pcacodec.core.bits import Bits, chance
from cython.cimports.pcacodec.core.network import ONE, Layer, Network

from pcacodec.core.neighbours import CORNERS, HOLDERS, OFFSETS, PLACES
from pcacodec.errors import StreamError

# Where each kind of input starts among the first layer's rows.
CODED = cython.declare(cython.int, 0)  # 27 neighbours x 2 halves x 16 patterns of children
WAITING = cython.declare(cython.int, 864)  # 27 neighbours x 64 patterns of face neighbours
FAR = cython.declare(cython.int, 2592)  # 7 x 7 x 7 cells around the node
PLANE = cython.declare(cython.int, 2935)  # 3 axes x 2 speeds x 2 halves
HEIGHT = cython.declare(cython.int, 2947)  # 4 heights x 8 places among siblings
SPLITS = cython.declare(cython.int, 2979)  # mean children per node, lately and at the level above
INPUTS, OUTPUTS = 2981, 256

Lesson = cython.struct(byte=cython.int, emphasis=cython.int)

_APART = 2 * OFFSETS[None, :, None, ::-1] + CORNERS - CORNERS[:, None, None]
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
HOLDER = cython.declare(cython.uchar[:, ::1], HOLDERS[3])
PLACE = cython.declare(cython.uchar[:, ::1], PLACES[3])
# By a child's place and a slot around its parent: the children there that are two cells away, and their rows.
RING = cython.declare(cython.uchar[:, ::1], ((np.abs(_APART).max(3) == 2) @ (1 << np.arange(8))).astype(np.uint8))
RING_ROW = cython.declare(cython.short[:, :, ::1], np.ascontiguousarray((_APART + 3) @ [1, 7, 49] + FAR, np.int16))
ONES = cython.declare(cython.uchar[::1], _BITS.sum(1).astype(np.uint8))
LOWEST = cython.declare(cython.uchar[::1], _BITS.argmax(1).astype(np.uint8))


@cython.final
@cython.cclass
class Level:
    """The nodes at one depth, numbered from 1 in Morton order. Node 0 stands for an absent neighbour."""

    size: cython.int
    keys: cython.longlong[::1]
    occupancy: cython.uchar[::1]
    faces: cython.uchar[::1]
    near: cython.int[:, ::1]

    def __init__(self, size: int) -> None:
        self.size = size
        self.keys, self.near = np.zeros(size + 1, np.int64), np.zeros((size + 1, 27), np.int32)
        self.occupancy, self.faces = np.zeros((2, size + 1), np.uint8)

    def link(self, below: Level) -> None:
        """Gives the next level its keys and neighbours, once this one is coded."""
        child: cython.int[:, ::1] = np.zeros((self.size + 1, 8), np.int32)
        n: cython.int = 0
        i: cython.int
        place: cython.int
        slot: cython.int
        with cython.nogil:
            for i in range(1, self.size + 1):
                for place in range(8):
                    present: cython.int = self.occupancy[i] >> place & 1
                    n += present
                    child[i, place] = n * present
            n = 0
            for i in range(1, self.size + 1):
                around: cython.p_int = cython.address(self.near[i, 0])
                left: cython.int = self.occupancy[i]
                while left:
                    place, left, n = LOWEST[left], left & (left - 1), n + 1
                    below.keys[n] = self.keys[i] << 3 | place
                    near: cython.p_int = cython.address(below.near[n, 0])
                    holders: cython.p_uchar = cython.address(HOLDER[place, 0])
                    places: cython.p_uchar = cython.address(PLACE[place, 0])
                    table: cython.p_int = cython.address(child[0, 0])
                    for slot in range(27):
                        near[slot] = table[8 * around[holders[slot]] + places[slot]]
                    lower: cython.int = (near[12] > 0) + 2 * (near[10] > 0) + 4 * (near[4] > 0)
                    below.faces[n] = lower + 8 * (near[14] > 0) + 16 * (near[16] > 0) + 32 * (near[22] > 0)


@cython.final
@cython.cclass
class OccupancyNetwork(Network):
    """Codes one tile. docs/model.md explains its settings."""

    taught: Lesson
    least_miss: cython.float
    sparse: cython.float
    sparse_share: cython.float
    lately: cython.int
    planes: cython.short[49152]  # by axis and coordinate: how often each half was filled

    def __init__(self, tensors: Mapping) -> None:
        self.load(tensors, "occupancy", INPUTS, OUTPUTS)
        self.least_miss, self.sparse, self.sparse_share = tensors["occupancy.settings"]
        self.lesson, self.lesson_size = cython.address(self.taught), cython.sizeof(Lesson)
        for row in range(FAR):
            self.layers[0].values[row] = ONE

    def code(self, bits: Bits, keys: np.ndarray | None, count: int) -> np.ndarray:
        """Writes `count` distinct rising keys, or reads them if `keys` is None."""
        occupancies = [] if keys is None else _occupancies(keys)
        depth = bits.code_plain(len(occupancies), 5)
        if depth > 21:
            raise StreamError("the stream is damaged: its octree is too deep")
        above: Level = Level(0)
        level: Level = Level(1)
        level.near[1, 13] = 1
        result = np.zeros(1, np.int64)
        for height in range(depth - 1, -1, -1):
            truth = occupancies[height] if bits.encoding else np.zeros(level.size, np.uint8)
            size = self.code_level(bits, above, level, truth, height)
            if size > count:
                raise StreamError("the stream is damaged: its octree holds too many cells")
            if height:
                above, level = level, Level(size)
                above.link(level)
            elif keys is None:
                result = _leaves(level, size)
        if keys is None and len(result) != count:
            raise StreamError("the stream is damaged: its octree holds too few cells")
        return result if keys is None else keys

    @cython.cfunc
    def code_level(
        self, bits: Bits, above: Level, level: Level, truth: cython.uchar[::1], height: cython.int
    ) -> cython.longlong:
        children: cython.longlong = 0
        parent: cython.int = 0
        splits: cython.int = 1024 * cython.cast(cython.longlong, level.size) // max(above.size, 1)
        i: cython.int
        with cython.nogil:
            memset(self.planes, 0, cython.sizeof(self.planes))
            for i in range(1, level.size + 1):
                key: cython.longlong = level.keys[i]
                if above.size and (i == 1 or key >> 3 != level.keys[i - 1] >> 3):
                    parent += 1
                self.layers[0].count = 0
                present: cython.int = self.describe_neighbours(level, i)
                if present < self.sparse:
                    self.describe_ring(above, parent, key & 7)
                self.add(HEIGHT + 8 * min(height, 3) + (key & 7), ONE)
                self.add(SPLITS, splits)
                self.add(SPLITS + 1, self.lately)
                self.describe_planes(key)
                self.forward()
                miss: cython.int = self.code_byte(bits, truth[i - 1])
                level.occupancy[i] = self.taught.byte
                children += ONES[self.taught.byte]
                self.remember(key)
                self.adapt(miss, present)
        return children

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def add(self, row: cython.int, value: cython.int) -> cython.void:
        first: cython.pointer(Layer) = self.layers
        first.rows[first.count], first.values[row] = row, value
        first.count += 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def describe_neighbours(self, level: Level, i: cython.int) -> cython.int:
        near: cython.p_int = cython.address(level.near[i, 0])
        first: cython.pointer(Layer) = self.layers
        slots = cython.declare(cython.int[28])
        present: cython.int = 0
        count: cython.int = 0
        k: cython.int
        for k in range(27):
            slots[present] = k
            present += near[k] > 0
        for k in range(present):
            slot: cython.int = slots[k]
            byte: cython.int = level.occupancy[near[slot]]
            waiting: cython.int = WAITING + 64 * slot + level.faces[near[slot]]
            coded: cython.int = byte > 0
            first.rows[count] = waiting + coded * (CODED + 32 * slot + (byte & 15) - waiting)
            first.rows[count + 1] = CODED + 32 * slot + 16 + (byte >> 4)
            count += 1 + coded
        first.count = count
        return present

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def describe_ring(self, above: Level, parent: cython.int, place: cython.int) -> cython.void:
        slot: cython.int
        for slot in range(27):
            left: cython.int = above.occupancy[above.near[parent, slot]] & RING[place, slot]
            while left:
                self.add(RING_ROW[place, slot, LOWEST[left]], ONE)
                left &= left - 1
        self.add(FAR + 171, ONE)  # the middle cell's row says that the ring was looked at

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def plane(self, key: cython.longlong, axis: cython.int) -> cython.p_short:
        coordinate: cython.longlong = key >> axis & cython.cast(cython.longlong, 0x249249249)
        return self.planes + 16384 * axis + 4 * ((coordinate | coordinate >> 11 | coordinate >> 22) & 4095)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def describe_planes(self, key: cython.longlong) -> cython.void:
        """Sensors fill some planes and never others, further along than any neighbourhood reaches."""
        axis: cython.int
        k: cython.int
        for axis in range(3):
            plane: cython.p_short = self.plane(key, axis)
            for k in range(4):
                self.add(PLANE + 4 * axis + k, plane[k])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def remember(self, key: cython.longlong) -> cython.void:
        axis: cython.int
        half: cython.int
        for axis in range(3):
            plane: cython.p_short = self.plane(key, axis)
            lower: cython.int = 0x0F3355 >> 8 * axis & 255
            for half in range(2):
                filled: cython.int = (self.taught.byte & (lower ^ 255 * half) > 0) * 2 * ONE - ONE
                plane[half] += (filled - plane[half]) >> 2
                plane[2 + half] += (filled - plane[2 + half]) >> 5
        self.lately += (1024 * ONES[self.taught.byte] - self.lately) >> 4

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def code_byte(self, bits: Bits, truth: cython.int) -> cython.int:
        """Returns how far the chances were from the bits, summed."""
        prefix: cython.int = 1
        miss: cython.int = 0
        k: cython.int
        self.taught.byte = 0
        for k in range(8):
            bit: cython.int = 1  # a node has at least one child
            if prefix != 128:
                logit: cython.int = self.out[prefix] >> 2
                bit = bits.code(truth >> k & 1, logit)
                miss += chance(logit * (1 - 2 * bit))
            self.taught.byte |= bit << k
            prefix = 2 * prefix + bit
        return miss

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def adapt(self, miss: cython.int, present: cython.int) -> cython.void:
        # Where a node has few neighbours its children are mostly chance, and there is little to learn.
        share: cython.float = self.share() * (self.sparse_share if present < 8 and not self.recording else 1)
        weight: cython.float = self.sample(min((miss + 256) / (65536 * self.least_miss), 1) * share)
        self.taught.emphasis = cython.cast(cython.int, 16 * min(weight * share, 64))
        if weight and self.recording:
            self.record(weight / self.taught.emphasis)
        elif weight:
            self.learn(1)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def differentiate(self) -> cython.void:
        prefix: cython.int = 1
        k: cython.int
        memset(self.gradient, 0, cython.sizeof(self.gradient))
        for k in range(8):
            bit: cython.int = self.taught.byte >> k & 1
            if prefix != 128:
                self.gradient[prefix] = ((65536 * bit - chance(self.out[prefix] >> 2)) * self.taught.emphasis + 32) >> 6
            prefix = 2 * prefix + bit


def _occupancies(keys: np.ndarray) -> list[np.ndarray]:
    """Each level's occupancy bytes, from the leaves' parents up to the root."""
    nodes: cython.longlong[::1] = keys.copy()
    size: cython.Py_ssize_t = len(keys)
    i: cython.Py_ssize_t
    result = []
    while nodes[size - 1]:
        level = np.zeros(size + 1, np.uint8)
        occupancy: cython.uchar[::1] = level
        n: cython.Py_ssize_t = -1
        last: cython.longlong = -1
        with cython.nogil:
            for i in range(size):
                key: cython.longlong = nodes[i]
                n += key >> 3 != last
                nodes[n] = last = key >> 3
                occupancy[n] |= 1 << (key & 7)
        size = n + 1
        result.append(level[:size])
    return result


def _leaves(level: Level, size: int) -> np.ndarray:
    result = np.empty(size + 1, np.int64)
    keys: cython.longlong[::1] = result
    n: cython.Py_ssize_t = 0
    i: cython.int
    place: cython.int
    with cython.nogil:
        for i in range(1, level.size + 1):
            for place in range(8):
                keys[n] = level.keys[i] << 3 | place
                n += level.occupancy[i] >> place & 1
    return result[:size]
