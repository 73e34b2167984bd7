cimport cython

from pcacodec.core.neighbours cimport SLOTS

cdef enum:
    BRICK_CELLS = 4 * 4 * 4


# Red, green and blue, each times the weight, and the weight.
cdef struct Weighted:
    float[4] values


@cython.final
cdef class Interpolation:
    cdef readonly object cell_keys, cell_starts
    cdef const long long[::1] keys
    cdef const long long[::1] starts  # each cell's first point
    cdef int[:, ::1] bricks  # the cell at each place of each brick. Cell 0 and brick 0 stand for absent ones.
    cdef int[:, ::1] brick_neighbours  # by slot
    cdef const long long[::1] brick_of_cell

    cdef void list_around(self, Py_ssize_t cell, int* around) noexcept nogil


# Private to interpolation.py.
cdef Weighted mix(const Weighted* colours, const int* around, int place) noexcept nogil
