cimport cython
from libc.stdint cimport int64_t

cdef enum:
    NEIGHBOURS = 12
    LEAF = 16  # points

    # A rank orders the other points: the squared distance in its high bits, and the difference of the rows below.
    ROW_BITS = 26
    DISTANCE_BITS = 36

@cython.final
cdef class KNearest:
    cdef const int[:, ::1] cells
    cdef int[:, :, ::1] boxes  # by node: the lowest corner and the highest. Node n has the children 2n and 2n + 1.
    cdef Py_ssize_t first_leaf

    # The result of `find`, the nearest first.
    cdef Py_ssize_t[NEIGHBOURS] rows
    cdef int count

    # The search.
    cdef Py_ssize_t row
    cdef int64_t[NEIGHBOURS] ranks

    cdef void find(self, Py_ssize_t row) noexcept nogil
    cdef void search(self, int first_slot, Py_ssize_t end) noexcept nogil
    cdef void visit(self, Py_ssize_t node, Py_ssize_t start, Py_ssize_t size, Py_ssize_t end) noexcept nogil
    cdef inline void offer(self, Py_ssize_t other) noexcept nogil

cdef int64_t rank_of(int64_t squared_distance, int64_t rows_on) noexcept nogil
