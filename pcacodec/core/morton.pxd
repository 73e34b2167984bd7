from libc.stdint cimport uint64_t

cdef uint64_t spread(uint64_t x) noexcept nogil
cdef int gather(uint64_t x) noexcept nogil
