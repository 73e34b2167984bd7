cimport cython
from libc.stdint cimport uint8_t, uint64_t

from pcacodec.core.ans cimport Stack

cdef enum:
    MAX_LOGIT = 3072  # 12 nats
    LEVEL_SHIFT = 6  # levels are 2**LEVEL_SHIFT logits apart: a quarter of a nat
    LEVELS = (MAX_LOGIT >> LEVEL_SHIFT) + 1
    BLOCK = 512  # flags
    OCTETS_A_BLOCK = BLOCK >> 3
    MAX_COUNT_LENGTH = 23  # bits in a queue's count of blocks

    # An adaptive context holds the frequency of ones in 24 bits, with the top one inverted, above 8 that count its bits.
    FREQUENCY_HALF = 0x800000
    FREQUENCY_MAX = 0xFFFFFF
    MAX_SEEN = 255

    # A number's contexts: one for each bit length's "longer?", then one for each length's bit below the leading one.
    MAX_NUMBER_LENGTH = 63
    NUMBER_CONTEXTS = 2 * (MAX_NUMBER_LENGTH + 1)

# The decoder's place in one level's queue.
cdef struct Queue:
    Stack bookmark  # where the octets that follow `flags` are
    uint64_t flags  # decoded and not yet used, the next one lowest
    Py_ssize_t left  # flags of whole blocks that are not yet used
    int singles  # used so far

@cython.final
cdef class Bits:
    cdef readonly bint encoding
    cdef bint failed  # the encoder has run out of memory, or the decoder out of flags

    # The encoder's: a byte for each bit so far, 2 * level + flag.
    cdef uint8_t* log
    cdef Py_ssize_t length, capacity
    cdef Py_ssize_t[LEVELS] queue_lengths

    # The decoder's.
    cdef object words
    cdef Stack singles
    cdef Queue[LEVELS] queues

    cpdef int code(self, int bit, int logit) noexcept nogil
    cdef int code_adaptive(self, int bit, unsigned int* context) noexcept nogil
    cdef unsigned long long code_number(self, unsigned long long value, unsigned int* contexts) noexcept nogil

    cdef void write_flag(self, int level, int flag) noexcept nogil
    cdef void push_queues(self, Stack* stack, uint8_t* octets) noexcept nogil
    cdef int read_flag(self, int level) noexcept nogil

cpdef int chance(int logit) noexcept nogil
cpdef int log_odds(int probability) noexcept nogil

cdef void push_block_counts(Stack* stack, list counts)
cdef list pop_block_counts(Stack* stack)
