cimport cython

from pcacodec.core.logistic cimport Logistic
from pcacodec.geometry.sparse.surroundings cimport CHILDREN, FEATURES, Surroundings

# The inputs of the decision whether a child exists. All but BIAS and ADJACENT are logarithms.
cdef enum:
    BIAS
    ODDS  # its share against that of the later children, while none is found
    SHARE  # its share of all eight
    SPACING  # of the neighbours
    MISFIT  # of their patch
    SIBLINGS  # that the neighbours' children have
    RECENT_SIBLINGS  # that the last nodes' children had
    ADJACENT  # how many children that share a face with it are found

# The sets of weights. Each of the own sets is followed by one for each child.
cdef enum:
    ANY_FIRST = 0  # while no child is found
    ANY_FURTHER = 1
    FIRST = 2
    FURTHER = FIRST + CHILDREN

@cython.final
cdef class SparseCoder:
    cdef Logistic model
    cdef double[FEATURES] weights
    cdef double[CHILDREN] shares
    cdef double nodes, recent_siblings

    cdef void set_shares(self, Surroundings around) noexcept nogil
    cdef int code_byte(self, Surroundings around, int byte) noexcept nogil
    cdef void learn_shares(self, Surroundings around, int byte) noexcept nogil
