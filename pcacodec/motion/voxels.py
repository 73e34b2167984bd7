# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""Looks up the occupied cells around any position, in a hash table of bricks of 8 x 8 x 8 bits."""

import cython
import numpy as np
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.pcacodec.core.morton import gather

from pcacodec.core import tables
from pcacodec.core.morton import to_cells

PARTS = CELL
SLOTS_PER_BRICK = 4  # at least
NAMES_AN_AXIS = cython.declare(cython.longlong, 2**20)  # four times the bricks across the grid
BRICK_BITS = cython.declare(cython.int, 9)  # of a Morton key
GOLDEN_RATIO = cython.declare(uint64_t, 0x9E3779B97F4A7C15)  # in 64 bits: it scatters keys over the table
# It differs by process, so that no stream can be made to crowd one part of the table. No result depends on it.
SALT = cython.declare(uint64_t, abs(hash(__name__)))
EVERY_ROW = cython.declare(uint64_t, 0x0101010101010101)  # repeats a byte in each row of a slice
BIT_COUNTS = cython.declare(cython.uchar[256], tables.BIT_COUNTS.tolist())
# By a cell's Morton key within its brick: x + 8y + 64z.
ROW_MAJOR = cython.declare(cython.ushort[512], (to_cells(np.arange(512)) @ [1, 8, 64]).tolist())


@cython.cclass
class VoxelMap:
    """A set of cells, numbered from 1 brick by brick and row by row."""

    def __init__(self, keys: cython.const[cython.longlong][::1]) -> None:
        """`keys` are distinct and rising."""
        count: cython.Py_ssize_t = 1
        for i in range(1, keys.shape[0]):
            count += keys[i] >> BRICK_BITS != keys[i - 1] >> BRICK_BITS
        table_bits = int(SLOTS_PER_BRICK * count).bit_length()
        self.slot_names, self.slot_bricks = np.zeros(2**table_bits, np.int64), np.zeros(2**table_bits, np.int32)
        self.hash_shift = 64 - table_bits
        memory: cython.uchar[::1] = np.zeros((count + 1) * cython.sizeof(Brick), np.uint8)
        self.brick_memory, self.bricks = memory, cython.cast(cython.pointer(Brick), cython.address(memory[0]))
        brick: cython.int = 0
        with cython.nogil:
            for i in range(keys.shape[0]):
                if i == 0 or keys[i] >> BRICK_BITS != keys[i - 1] >> BRICK_BITS:
                    brick += 1
                    name = name_of(gather(keys[i]), gather(keys[i] >> 1), gather(keys[i] >> 2))
                    slot = self.slot_of(name)
                    self.slot_names[slot], self.slot_bricks[slot] = name, brick
                    self.bricks[brick].first = i + 1
                place = ROW_MAJOR[keys[i] & 511]
                self.bricks[brick].slices[place >> 6] |= cython.cast(uint64_t, 1) << (place & 63)
            for i in range(1, count + 1):
                before: cython.int = 0
                for row in range(64):
                    self.bricks[i].cells_before[row] = before
                    before += BIT_COUNTS[row_of(self.bricks + i, row)]

    def by_number(self, keys: cython.const[cython.longlong][::1], colours: cython.float[:, ::1]) -> np.ndarray:
        """Rearranges the (n, 3) colours of the map's own keys by number, and adds a channel of ones. Row 0 is zero."""
        result = np.empty((keys.shape[0] + 1, 4), np.float32)
        result[0] = 0
        table: cython.float[:, ::1] = result
        brick: cython.pointer(Brick) = self.bricks
        with cython.nogil:
            for i in range(keys.shape[0]):
                if i == 0 or keys[i] >> BRICK_BITS != keys[i - 1] >> BRICK_BITS:
                    brick += 1
                place = ROW_MAJOR[keys[i] & 511]
                number = number_in(brick, place & 7, place >> 3)
                for c in range(3):
                    table[number, c] = colours[i, c]
                table[number, 3] = 1
        return result

    def slot_of(self, name: cython.longlong) -> cython.Py_ssize_t:
        """The slot that holds a brick, or else the free one that would."""
        mixed: uint64_t = (cython.cast(uint64_t, name) + SALT) * GOLDEN_RATIO
        slot: cython.Py_ssize_t = (mixed ^ mixed >> 32) * GOLDEN_RATIO >> self.hash_shift
        while self.slot_bricks[slot] and self.slot_names[slot] != name:
            slot = (slot + 1) & (self.slot_names.shape[0] - 1)
        return slot

    def aim(self, cursor: cython.pointer(Cursor), x: cython.int, y: cython.int, z: cython.int) -> cython.void:
        """Finds the bricks that hold the 8 x 8 x 8 cells from this one up. Coordinates may lie outside the grid."""
        cursor.corner[0], cursor.corner[1], cursor.corner[2] = x & ~7, y & ~7, z & ~7
        for place in range(8):
            name = name_of(x + 8 * (place & 1), y + 8 * (place >> 1 & 1), z + 8 * (place >> 2))
            cursor.bricks[place] = self.bricks + self.slot_bricks[self.slot_of(name)]

    def follow(
        self, cursor: cython.pointer(Cursor), x: cython.int, y: cython.int, z: cython.int, side: cython.int
    ) -> cython.void:
        """Aims the cursor again, unless its bricks hold the cube from this cell up."""
        corner, last = cursor.corner, 16 - side
        if not (0 <= x - corner[0] <= last and 0 <= y - corner[1] <= last and 0 <= z - corner[2] <= last):
            self.aim(cursor, x, y, z)

    def window(
        self,
        cursor: cython.pointer(Cursor),
        x: cython.int,
        y: cython.int,
        z: cython.int,
        side: cython.int,
        slices: cython.pointer(uint64_t),
    ) -> cython.void:
        """Writes the slices along z of a cube, up to 8 a side, from this cell up.

        Bit x + 8y of a slice is a cell. The bits beyond the cube mean nothing.
        """
        halves = cython.declare(uint64_t[2])
        self.follow(cursor, x, y, z, side)
        x, y, z = x - cursor.corner[0], y - cursor.corner[1], z - cursor.corner[2]
        across: cython.int = x & 7
        down: cython.int = 8 * (y & 7)
        from_first: uint64_t = EVERY_ROW * (255 >> across)
        for k in range(side):
            level = z + k
            for upper in range(2):
                pair = cursor.bricks + 4 * (level >> 3) + 2 * (upper | y >> 3)
                first, second = pair[x >> 3].slices[level & 7], pair[1].slices[level & 7]
                halves[upper] = first >> across & from_first | second << 8 - across & ~from_first
            slices[k] = halves[0] >> down | halves[1] << 8 << 56 - down  # C cannot shift by 64 at once

    def numbers(
        self, cursor: cython.pointer(Cursor), x: cython.int, y: cython.int, z: cython.int, numbers: cython.p_int
    ) -> cython.void:
        """Writes the numbers of the 2 x 2 x 2 cells from this one up, by place. An empty cell has 0."""
        self.follow(cursor, x, y, z, 2)
        x, y, z = x - cursor.corner[0], y - cursor.corner[1], z - cursor.corner[2]
        for row in range(4):
            at_y, at_z = y + (row & 1), z + (row >> 1)
            pair = cursor.bricks + 2 * (at_y >> 3) + 4 * (at_z >> 3)
            for upper in range(2):
                numbers[2 * row + upper] = number_in(pair[x + upper >> 3], x + upper & 7, (at_y & 7) + 8 * (at_z & 7))


def name_of(x: cython.int, y: cython.int, z: cython.int) -> cython.longlong:
    """A number that only the brick of this cell has."""
    return (x >> 3) + NAMES_AN_AXIS * ((y >> 3) + NAMES_AN_AXIS * (z >> 3))


def number_in(brick: cython.pointer(Brick), x: cython.int, row: cython.int) -> cython.int:
    cells: cython.int = row_of(brick, row)
    return (brick.first + brick.cells_before[row] + BIT_COUNTS[cells & (1 << x) - 1]) & -(cells >> x & 1)


def row_of(brick: cython.pointer(Brick), row: cython.int) -> cython.int:
    """The eight cells of row y + 8z, as bits."""
    return brick.slices[row >> 3] >> 8 * (row & 7) & 255
