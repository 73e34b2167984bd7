cimport cython

from pcacodec.core.frames cimport Frame, Vector
from pcacodec.core.k_nearest cimport NEIGHBOURS, KNearest

cdef enum:
    X
    Y
    Z

cdef enum:
    CHILDREN = 8
    PLANES = 4096  # along an axis. Those further apart share their record.

# What speaks for or against a child.
cdef enum:
    MISS  # how far it lies off the patch through the neighbours
    CROWDING  # how much it lies towards the neighbours, along the surface
    CLOSENESS  # how much it lies towards adjacent ones
    RECENT_LEAN  # how much it lies on the side that the last nodes in its three planes took
    LASTING_LEAN  # the same, with a longer memory
    FEATURES

# Lengths are in the sides of a child, and from the middle of the node.
@cython.final
cdef class Surroundings:
    cdef KNearest nearest
    cdef unsigned char[::1] occupancy  # of each node. Only those before the current one are read.
    cdef double[3][PLANES] recent_leans, lasting_leans

    cdef Vector[NEIGHBOURS] places
    cdef double[NEIGHBOURS] weights

    # The results of `look`.
    cdef double[CHILDREN][FEATURES] features
    cdef double squared_unit  # the neighbours' usual distance, squared
    cdef double misfit  # of the patch, as a share of what is expected
    cdef double siblings  # the mean number of children beyond one, of the neighbours that are done

    cdef void look(self, Py_ssize_t row) noexcept nogil
    cdef void remember(self, Py_ssize_t row) noexcept nogil
    cdef void gather(self, Py_ssize_t row) noexcept nogil
    cdef Vector plane_normal(self) noexcept nogil
    cdef void set_misses(self, Frame frame) noexcept nogil
    cdef void set_pulls(self, Py_ssize_t row, Vector normal) noexcept nogil

cdef double at_most(double value, double limit) noexcept nogil
