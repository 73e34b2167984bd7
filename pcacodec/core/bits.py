# cython: language_level=3
# mypy: disable-error-code="valid-type, attr-defined, has-type"
"""A binary coder that kernels call bit by bit, with the same call for encoding and for decoding.

constriction is fast on arrays and holds the GIL, while a model that learns as it codes needs each bit at once. So a
bit's probability is rounded to one of 49 levels, and each level's bits form a queue. Whole blocks of a queue are coded
in one call, eight bits a symbol, before the kernel starts; only the last few bits of each queue are coded singly.

A logit is the log-odds of a one, in 1/256 nat. A chance is a probability in 1/65536.
"""

from functools import cache
from itertools import pairwise

import cython
import numpy as np
from constriction import stream
from cython.cimports.libc.stdlib import free, realloc

from pcacodec.errors import StreamError

LEVELS = cython.declare(cython.int, 49)  # a quarter of a nat apart
BLOCK = cython.declare(cython.int, 512)
MAX_LOGIT = cython.declare(cython.int, 3072)

# Repeated products round alike on every machine, which exp() does not.
_SURPRISE = 1 / (1 + np.cumprod(np.r_[1.0, np.full(MAX_LOGIT, 1.0039138893383475)]))
_CHANCES = np.rint(65536 * np.r_[_SURPRISE[:0:-1], 1 - _SURPRISE]).astype(np.int32)
CHANCES = cython.declare(cython.int[::1], _CHANCES)
LOGITS = cython.declare(
    cython.int[::1], np.searchsorted(_CHANCES, np.arange(8, 65536, 16)).astype(np.int32) - MAX_LOGIT
)
_SINGLE = [stream.model.Bernoulli(p, perfect=False) for p in _SURPRISE[::64]]
_FIRST_LEVEL = stream.model.Uniform(LEVELS + 1)
_GROWTH = stream.model.Categorical(np.array([1 / (1 + 5 * abs(k) ** 3) for k in range(-23, 24)]), perfect=False)


@cython.cclass
class Bits:
    """`Bits()` encodes. `Bits(data, limit)` decodes a stream that can hold at most `limit` bits."""

    def __init__(self, data: bytes | None = None, limit: int = 0) -> None:
        self.encoding = data is None
        if data is None:
            return
        if data.endswith(b"\0"):
            raise StreamError("the stream is damaged: coded data ends in padding")
        self.coder = stream.stack.AnsCoder(np.frombuffer(data + bytes(-len(data) & 3), "<u4").astype(np.uint32))
        blocks = _decode_counts(self.coder)
        if sum(blocks) * BLOCK > limit:
            raise StreamError("the stream is damaged: it claims more coded data than its points can have")
        self.queues = np.zeros(sum(blocks) * BLOCK // 8 + 1, np.uint8)
        start = 0
        for level, count in enumerate(blocks):
            stop = start + count * BLOCK // 8
            if count:
                self.queues[start:stop] = self.coder.decode(_octet_model(level), stop - start)
            self.cursor[level], self.end[level], start = 8 * start, 8 * stop, stop
        view: cython.uchar[::1] = self.queues
        self.log = cython.address(view[0])

    def __dealloc__(self) -> None:
        if self.encoding:
            free(self.log)

    def code(self, bit: cython.int, logit: cython.int) -> cython.int:
        """Writes `bit` (0 or 1) or ignores it and reads one. Returns the bit."""
        likely: cython.int = logit > 0
        level: cython.int = (min(max(logit, -logit, 0), MAX_LOGIT) + 32) >> 6
        if self.encoding:
            self.record(2 * level + (bit != likely))
            return bit
        at: cython.Py_ssize_t = self.cursor[level]
        if at == self.end[level]:
            return self.decode_single(level) ^ likely
        self.cursor[level] = at + 1
        return (self.log[at >> 3] >> (at & 7) & 1) ^ likely

    def code_adaptive(self, bit: cython.int, context: cython.p_uint) -> cython.int:
        """Codes a bit by the frequency of ones that `context` has seen. A new context is zero."""
        seen: cython.int = context[0] & 255
        frequency: cython.int = (context[0] >> 8) ^ 0x800000
        bit = self.code(bit, log_odds(frequency >> 8))
        frequency += (bit * 0xFFFFFF - frequency) // (seen + 2)
        context[0] = cython.cast(cython.uint, frequency ^ 0x800000) << 8 | min(seen + 1, 255)
        return bit

    def code_number(self, value: cython.ulonglong, contexts: cython.p_uint) -> cython.ulonglong:
        """An adaptive Exp-Golomb code for values below 2**63, over 128 contexts."""
        length: cython.int = 0
        k: cython.int
        value += 1
        while length < 63 and self.code_adaptive(value >> (length + 1) != 0, contexts + length):
            length += 1
        result: cython.ulonglong = 1
        for k in range(length - 1, -1, -1):
            if k == length - 1:
                result = 2 + self.code_adaptive(value >> k & 1, contexts + 64 + length)
            else:
                result = 2 * result + self.code(value >> k & 1, 0)
        return result - 1

    def code_plain(self, value: int, length: int) -> int:
        """A number of `length` equally likely bits, from Python."""
        result = 0
        for k in reversed(range(length)):
            result = 2 * result + self.code(value >> k & 1, 0)
        return result

    def record(self, event: cython.int) -> cython.void:
        if self.length == self.capacity:
            grown: cython.p_void = realloc(self.log, 2 * self.capacity + 4096)
            if grown == cython.NULL:
                self.failed = True
                return
            self.log, self.capacity = cython.cast(cython.p_uchar, grown), 2 * self.capacity + 4096
        self.log[self.length] = event
        self.length += 1
        self.end[event >> 1] += 1

    def decode_single(self, level: cython.int) -> cython.int:
        if self.singles[level] == BLOCK:
            self.failed = True
            return 0
        self.singles[level] += 1
        with cython.gil:
            return self.coder.decode(_SINGLE[level])

    def finish(self) -> bytes:
        """The encoder returns its stream. The decoder checks that it used exactly the stream that it was given."""
        if not self.encoding:
            if self.failed or list(self.cursor) != list(self.end) or not self.coder.is_empty():
                raise StreamError("the stream is damaged: coded data does not match its points")
            return b""
        if self.failed:
            raise MemoryError
        blocks = [count // BLOCK for count in self.end]
        starts = np.cumsum([0, *blocks], dtype=np.int64) * BLOCK
        queues, singles = self.sort_into_queues(starts)
        coder = stream.stack.AnsCoder()  # a stack: the last thing read is written first
        for event in reversed(singles.tolist()):
            coder.encode_reverse(event & 1, _SINGLE[event >> 1])
        for level in np.flatnonzero(blocks)[::-1].tolist():
            octets = np.packbits(queues[starts[level] : starts[level + 1]], bitorder="little")
            coder.encode_reverse(octets.astype(np.int32), _octet_model(level))
        _encode_counts(coder, blocks)
        return coder.get_compressed().astype("<u4").tobytes().rstrip(b"\0")

    def sort_into_queues(self, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        result = np.empty(self.length + 1, np.uint8)
        out: cython.uchar[::1] = result
        cursor: cython.longlong[::1] = starts[:LEVELS].copy()
        end: cython.longlong[::1] = starts[1:]
        single: cython.Py_ssize_t = end[LEVELS - 1]
        i: cython.Py_ssize_t
        with cython.nogil:
            for i in range(self.length):
                level: cython.int = self.log[i] >> 1
                if cursor[level] < end[level]:
                    out[cursor[level]] = self.log[i] & 1
                    cursor[level] += 1
                else:
                    out[single] = self.log[i]
                    single += 1
        return result, result[starts[LEVELS] : single]


def chance(logit: cython.int) -> cython.int:
    return CHANCES[min(max(logit, -MAX_LOGIT), MAX_LOGIT) + MAX_LOGIT]


def log_odds(probability: cython.int) -> cython.int:
    """The logit of a chance in 0..65535, within about nine nats."""
    return LOGITS[probability >> 4]


@cache
def _octet_model(level: int) -> object:
    p = _SURPRISE[64 * level]
    table = np.ones(1)
    for _ in range(8):
        table = np.concatenate([table * (1 - p), table * p])
    return stream.model.Categorical(table, perfect=False)


def _encode_counts(coder: stream.stack.AnsCoder, blocks: list[int]) -> None:
    """The first level that has blocks; from there each count's bit length as a change, and its lower bits."""
    first = next((level for level, count in enumerate(blocks) if count), LEVELS)
    for before, count in reversed(list(pairwise([0, *blocks[first:]]))):
        if count > 1:
            top = 1 << (count.bit_length() - 1)
            coder.encode_reverse(count - top, stream.model.Uniform(top))
        coder.encode_reverse(count.bit_length() - before.bit_length() + 23, _GROWTH)
    coder.encode_reverse(first, _FIRST_LEVEL)


def _decode_counts(coder: stream.stack.AnsCoder) -> list[int]:
    blocks, length = [0] * coder.decode(_FIRST_LEVEL), 0
    while len(blocks) < LEVELS:
        length += coder.decode(_GROWTH) - 23
        if not 0 <= length <= 23:
            raise StreamError("the stream is damaged: a count is out of range")
        top = 1 << length >> 1
        blocks.append(top + (coder.decode(stream.model.Uniform(top)) if top > 1 else 0))
    return blocks
