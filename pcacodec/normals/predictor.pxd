cimport cython

from pcacodec.core.k_nearest cimport KNearest
from pcacodec.core.frames cimport Frame, Vector
from pcacodec.normals.tilts cimport ESTIMATES, Neighbourhood, Tilts

# What is known of a point: a row of doubles.
cdef enum:
    X
    Y
    Z
    MISS  # the length of its residual. It is negative until the point is coded.
    FLIPPED  # 1 if its normal points away from its prediction
    KNOWN

@cython.final
cdef class Predictor:
    cdef KNearest nearest
    cdef double[:, :] known
    cdef Neighbourhood around

    # The results of `predict`.
    cdef Frame guess  # about the mean of the neighbours' normals
    cdef Tilts tilts  # within `guess`
    cdef double tilt_x, tilt_y  # their mix
    cdef Frame frame  # about the prediction. The neighbours' normals spread most along u.
    cdef double spread_u, spread_v  # as variances
    cdef double weight  # of all the coded neighbours
    cdef double miss, flipped, opposed  # their means: the last is the share whose normals point the other way

    cdef void predict(self, Py_ssize_t row, const double* mix) noexcept nogil
    cdef double gather_places(self, Py_ssize_t row) noexcept nogil
    cdef Vector gather_normals(self, double squared_unit) noexcept nogil
    cdef void turn_to_spread(self) noexcept nogil
