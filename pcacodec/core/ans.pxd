from libc.stdint cimport uint8_t, uint32_t, uint64_t

cimport pcacodec.core.vector  # its header stops the compiler from fusing floats here, and in all that import this

cdef enum:
    PRECISION = 24  # a table shares 2**PRECISION slots among its symbols
    WORD_BITS = 32
    MAX_SYMBOLS = 256
    BUCKET_BITS = 10  # the top bits of a slot, by which the search for its symbol begins

cdef struct Table:
    uint32_t[MAX_SYMBOLS + 1] starts  # symbol s has the slots from starts[s] up to starts[s + 1]
    uint8_t[1 << BUCKET_BITS] first_symbols  # the symbol of each bucket's first slot

# It does not own its words, so a copy of a decoder's stack is a bookmark from which to read on.
cdef struct Stack:
    uint64_t state
    uint32_t* words
    Py_ssize_t size

cdef void fill_table(Table* table, const uint32_t[::1] starts) noexcept

cdef Stack empty_stack(uint32_t* room) noexcept nogil
cdef void push(Stack* stack, const Table* table, int symbol) noexcept nogil
cdef void push_uniform(Stack* stack, uint32_t symbols, uint32_t symbol) noexcept nogil
cdef void push_octets(Stack* stack, const Table* table, const uint8_t* octets, Py_ssize_t count) noexcept nogil
cdef void seal(Stack* stack) noexcept nogil

cdef Stack open_stack(uint32_t* words, Py_ssize_t size) noexcept nogil
cdef int pop(Stack* stack, const Table* table) noexcept nogil
cdef uint32_t pop_uniform(Stack* stack, uint32_t symbols) noexcept nogil
cdef uint64_t pop_eight_octets(Stack* stack, const Table* table) noexcept nogil
cdef void skip(Stack* stack, const Table* table, Py_ssize_t count) noexcept nogil

cdef void push_slots(Stack* stack, uint32_t start, uint32_t end) noexcept nogil
cdef uint32_t top_slot(const Stack* stack) noexcept nogil
cdef void pop_slots(Stack* stack, uint32_t start, uint32_t end) noexcept nogil
cdef void refill(Stack* stack) noexcept nogil
