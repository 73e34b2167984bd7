cimport cython

from pcacodec.core.bits cimport Bits

cdef enum:
    MAX_INPUTS = 9
    MAX_SETS = 68
    LOGITS_A_NAT = 256

@cython.final
cdef class Logistic:
    cdef Bits bits
    cdef double[MAX_INPUTS] inputs
    cdef double[MAX_SETS][MAX_INPUTS] weights
    cdef double[MAX_SETS] uses

    cdef int logit(self, int shared, int own) noexcept nogil
    cdef int decide(self, int bit, int shared, int own) noexcept nogil
    cdef void learn(self, int weight_set, double error) noexcept nogil

cdef double learning_rate(double uses) noexcept nogil
cdef double logarithm(double x) noexcept nogil
