cdef class Bits:
    cdef readonly bint encoding
    cdef bint failed
    cdef unsigned char* log
    cdef Py_ssize_t length, capacity
    cdef Py_ssize_t[49] cursor, end
    cdef int[49] singles
    cdef object coder, queues

    cdef int code(self, int bit, int logit) noexcept nogil
    cdef int code_adaptive(self, int bit, unsigned int* context) noexcept nogil
    cdef unsigned long long code_number(self, unsigned long long value, unsigned int* contexts) noexcept nogil
    cdef void record(self, int event) noexcept nogil
    cdef int decode_single(self, int level) noexcept nogil

cdef int chance(int logit) noexcept nogil
cdef int log_odds(int probability) noexcept nogil
