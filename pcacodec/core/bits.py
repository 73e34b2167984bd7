# cython: language_level=3
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""The binary coder: kernels call it bit by bit, with the same call for encoding and for decoding.

A bit comes with a logit: the log-odds that it is a one, in 1/256 nat. The logit's size is rounded to one of 49 levels,
and a flag, set if the bit is the less likely one, joins that level's queue. All flags of a queue are equally likely to
be set, so the ANS coder takes them eight at a time, as octets. The few that follow a queue's last whole block are coded
singly. A stream holds each queue's count of blocks, then the blocks, then the singles.

All of this is part of the format: see docs/format/entropy-coder.md. bits.pxd declares the constants.
"""

from itertools import pairwise

import cython
import numpy as np
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.libc.stdlib import free, realloc
from cython.cimports.pcacodec.core import ans
from cython.cimports.pcacodec.core.ans import Stack, Table

from pcacodec.core import bit_tables
from pcacodec.errors import OptionError, StreamError

CHANCES = cython.declare(cython.int[::1], bit_tables.CHANCES)
LOGITS = cython.declare(cython.int[::1], bit_tables.LOGITS)
SINGLE_TABLES = cython.declare(Table[LEVELS])
OCTET_TABLES = cython.declare(Table[LEVELS])
GROWTH_TABLE = cython.declare(Table)


class Bits:
    """`Bits()` encodes. `Bits(data, limit)` decodes a stream that can hold at most `limit` bits.

    The decoder reads its queues as they are used, so it takes no memory for what a stream claims to hold.
    """

    def __init__(self, data: bytes | None = None, limit: int = 0) -> None:
        self.encoding = data is None
        if data is not None:
            self._open(data, limit)

    def __dealloc__(self) -> None:
        free(self.log)

    def code(self, bit: cython.int, logit: cython.int) -> cython.int:
        """Writes `bit` (0 or 1), or ignores it and reads one. Returns the bit."""
        likely: cython.int = logit > 0
        size: cython.int = abs(min(max(logit, -MAX_LOGIT), MAX_LOGIT))
        level: cython.int = (size + (1 << LEVEL_SHIFT - 1)) >> LEVEL_SHIFT
        if self.encoding:
            self.write_flag(level, bit != likely)
            return bit
        return self.read_flag(level) ^ likely

    def code_adaptive(self, bit: cython.int, context: cython.p_uint) -> cython.int:
        """Codes a bit by the frequency of ones that `context` has seen. A new context is zero."""
        seen: cython.int = context[0] & MAX_SEEN
        frequency: cython.int = (context[0] >> 8) ^ FREQUENCY_HALF
        bit = self.code(bit, log_odds(frequency >> 8))
        frequency += (bit * FREQUENCY_MAX - frequency) // (seen + 2)
        context[0] = cython.cast(cython.uint, frequency ^ FREQUENCY_HALF) << 8 | min(seen + 1, MAX_SEEN)
        return bit

    def code_number(self, value: cython.ulonglong, contexts: cython.p_uint) -> cython.ulonglong:
        """An adaptive Exp-Golomb code for values below 2**63. It takes NUMBER_CONTEXTS (128) contexts."""
        length: cython.int = 0  # the bits below the leading one
        place: cython.int
        value += 1
        while length < MAX_NUMBER_LENGTH and self.code_adaptive(value >> (length + 1) != 0, contexts + length):
            length += 1
        result: cython.ulonglong = 1
        for place in range(length - 1, -1, -1):
            bit: cython.int = value >> place & 1
            if place == length - 1:
                result = 2 * result + self.code_adaptive(bit, contexts + MAX_NUMBER_LENGTH + 1 + length)
            else:
                result = 2 * result + self.code(bit, 0)
        return result - 1

    def code_plain(self, value: int, length: int) -> int:
        """A number of `length` equally likely bits, the highest first."""
        result = 0
        for place in reversed(range(length)):
            result = 2 * result + self.code(value >> place & 1, 0)
        return result

    def check(self) -> None:
        """Raises what has gone wrong so far. Coding a bit cannot raise, since kernels do it without the GIL."""
        if self.failed and self.encoding:
            raise MemoryError
        if self.failed:
            raise StreamError("the stream is damaged: coded data does not match its points")

    def finish(self) -> bytes:
        """The encoder returns its stream. The decoder checks that it used exactly the stream that it was given."""
        if self.encoding:
            self.check()
            return self._write_stream()
        level: cython.int
        for level in range(LEVELS):
            self.failed |= self.queues[level].left != 0
        self.failed |= self.singles.state != 0
        self.check()
        return b""

    # Encoding. ANS is a stack, so the flags wait in a log until all are known, and are then pushed from the last.

    def write_flag(self, level: cython.int, flag: cython.int) -> cython.void:
        if self.length == self.capacity:
            capacity: cython.Py_ssize_t = max(2 * self.capacity, 4096)
            grown: cython.p_void = realloc(self.log, capacity)
            if grown == cython.NULL:
                self.failed = True
                return
            self.log, self.capacity = cython.cast(cython.pointer[uint8_t], grown), capacity
        self.queue_lengths[level] += 1
        self.length += 1
        self.log[self.length - 1] = 2 * level + flag

    def _write_stream(self) -> bytes:
        block_counts = [length // BLOCK for length in self.queue_lengths]
        if max(block_counts).bit_length() > MAX_COUNT_LENGTH:
            raise OptionError("a tile holds more than can be coded: pass a smaller `tile_points`")
        octet_count = sum(block_counts) * OCTETS_A_BLOCK
        single_count = self.length - 8 * octet_count
        octets: uint8_t[::1] = np.zeros(octet_count + 1, np.uint8)
        # A word for each symbol is room enough. The counts take at most two symbols a level and one more.
        words = np.empty(octet_count + single_count + (2 * LEVELS + 1) + 2, np.uint32)
        room: uint32_t[::1] = words
        stack: Stack = ans.empty_stack(cython.address(room[0]))
        with cython.nogil:
            self.push_queues(cython.address(stack), cython.address(octets[0]))
        push_block_counts(cython.address(stack), block_counts)
        ans.seal(cython.address(stack))
        return words[: stack.size].astype("<u4", copy=False).tobytes().rstrip(b"\0")

    def push_queues(self, stack: cython.pointer[Stack], octets: cython.pointer[uint8_t]) -> cython.void:
        """Pushes the singles and then the blocks. `octets` is zeroed room in which to lay the blocks end to end."""
        ends = cython.declare(cython.Py_ssize_t[LEVELS])  # of each level's blocks in `octets`, in flags
        places = cython.declare(cython.Py_ssize_t[LEVELS])  # where a level's flag goes: past its blocks if a single
        level: cython.int
        i: cython.Py_ssize_t
        start: cython.Py_ssize_t = 0
        for level in range(LEVELS):
            places[level] = start + self.queue_lengths[level]
            ends[level] = start + self.queue_lengths[level] // BLOCK * BLOCK
            start = ends[level]
        for i in range(self.length - 1, -1, -1):
            level = self.log[i] >> 1
            flag: cython.int = self.log[i] & 1
            places[level] -= 1
            place: cython.Py_ssize_t = places[level]
            if place < ends[level]:
                octets[place >> 3] |= flag << (place & 7)
            else:
                ans.push(stack, cython.address(SINGLE_TABLES[level]), flag)
        for level in range(LEVELS - 1, -1, -1):
            count: cython.Py_ssize_t = self.queue_lengths[level] // BLOCK * OCTETS_A_BLOCK
            ans.push_octets(stack, cython.address(OCTET_TABLES[level]), octets + ends[level] // 8 - count, count)

    # Decoding. One pass over the blocks leaves a bookmark at the start of each queue, and ends at the singles.

    def _open(self, data: bytes, limit: int) -> None:
        if not data or data.endswith(b"\0"):
            raise StreamError("the stream is damaged: coded data is empty or ends in padding")
        self.words = np.frombuffer(data + bytes(-len(data) & 3), "<u4").astype(np.uint32)
        words: uint32_t[::1] = self.words
        stack: Stack = ans.open_stack(cython.address(words[0]), words.shape[0])
        block_counts = pop_block_counts(cython.address(stack))
        if sum(block_counts) * BLOCK > limit:
            raise StreamError("the stream is damaged: it claims more coded data than its points can have")
        level: cython.int
        for level in range(LEVELS):
            self.queues[level].left = block_counts[level] * BLOCK
        with cython.nogil:
            for level in range(LEVELS):
                self.queues[level].bookmark = stack
                ans.skip(cython.address(stack), cython.address(OCTET_TABLES[level]), self.queues[level].left >> 3)
        self.singles = stack

    def read_flag(self, level: cython.int) -> cython.int:
        queue: cython.pointer[Queue] = cython.address(self.queues[level])
        if queue.left:
            if queue.left & 63 == 0:
                queue.flags = ans.pop_eight_octets(cython.address(queue.bookmark), cython.address(OCTET_TABLES[level]))
            flag: cython.int = queue.flags & 1
            queue.flags >>= 1
            queue.left -= 1
            return flag
        if queue.singles == BLOCK:
            self.failed = True
            return 0
        queue.singles += 1
        return ans.pop(cython.address(self.singles), cython.address(SINGLE_TABLES[level]))


def chance(logit: cython.int) -> cython.int:
    """The probability of a one, in 1/65536."""
    return CHANCES[min(max(logit, -MAX_LOGIT), MAX_LOGIT) + MAX_LOGIT]


def log_odds(probability: cython.int) -> cython.int:
    """The logit of a chance in 0..65535, within about nine nats."""
    return LOGITS[probability >> 4]


def push_block_counts(stack: cython.pointer[Stack], counts: list) -> cython.void:
    """Writes what `pop_block_counts` reads, from the end."""
    first = min([level for level, count in enumerate(counts) if count], default=LEVELS)
    for before, count in reversed(list(pairwise([0, *counts[first:]]))):
        if count > 1:
            leading_one = 1 << (count.bit_length() - 1)
            ans.push_uniform(stack, leading_one, count - leading_one)
        growth = count.bit_length() - before.bit_length()
        ans.push(stack, cython.address(GROWTH_TABLE), growth + MAX_COUNT_LENGTH)
    ans.push_uniform(stack, LEVELS + 1, first)


def pop_block_counts(stack: cython.pointer[Stack]) -> list:
    """The first level that has blocks; then for each count the growth of its bit length, and its lower bits."""
    counts = [0] * ans.pop_uniform(stack, LEVELS + 1)
    length: cython.int = 0
    while len(counts) < LEVELS:
        length += ans.pop(stack, cython.address(GROWTH_TABLE)) - MAX_COUNT_LENGTH
        if not 0 <= length <= MAX_COUNT_LENGTH:
            raise StreamError("the stream is damaged: a count is out of range")
        if length <= 1:
            counts.append(length)
        else:
            leading_one: uint32_t = 1 << (length - 1)
            counts.append(leading_one + ans.pop_uniform(stack, leading_one))
    return counts


def _fill_tables() -> None:
    level: cython.int
    for level in range(LEVELS):
        ans.fill_table(cython.address(SINGLE_TABLES[level]), bit_tables.SINGLE_STARTS[level])
        ans.fill_table(cython.address(OCTET_TABLES[level]), bit_tables.OCTET_STARTS[level])
    ans.fill_table(cython.address(GROWTH_TABLE), bit_tables.GROWTH_STARTS)


_fill_tables()
