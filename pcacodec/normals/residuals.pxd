cimport cython

from pcacodec.core.bits cimport Bits
from pcacodec.core.logistic cimport Logistic
from pcacodec.normals.predictor cimport Predictor
from pcacodec.core.frames cimport Vector
from pcacodec.normals.tilts cimport ESTIMATES

# The inputs of a decision on an index. All but the first are logarithms, and sizes are in steps.
cdef enum:
    BIAS
    MISSES  # the neighbours' residuals. The sizes that follow are relative to this one.
    SPREAD_U  # of the neighbours' normals
    SPREAD_V
    RECENT  # the last residuals
    RING_DISSENT  # how far the ring's normal is from the prediction
    PATCH_DISSENT  # likewise for the patch that trusts the positions
    SUPPORT  # the weight of the coded neighbours
    FIRST_INDEX  # for the second
    INPUTS

# The inputs of the decision whether the normal is flipped, after BIAS.
cdef enum:
    OPPOSED = 1
    FLIPPED_NEARBY
    FLIPPED_LATELY
    CREASE

cdef enum:
    MAX_LENGTH = 16  # of an index's size plus one: the bits below its leading one

    # The shared sets of weights.
    ANY_FLIP = 0
    ANY_LONGER = 1
    ANY_TOP_BIT = 2
    # The own sets. The last two are followed by one for each axis and length.
    FLIP = 3
    LONGER = 4
    TOP_BIT = LONGER + 2 * MAX_LENGTH

@cython.final
cdef class ResidualCoder:
    cdef Bits bits
    cdef Logistic model
    cdef double recent_miss, recent_flips

    cdef void code_point(self, Predictor predictor, Py_ssize_t row, double step, Vector true) noexcept nogil
    cdef int code_flip(self, Predictor predictor, int flipped) noexcept nogil
    cdef void set_inputs(self, Predictor predictor, double step) noexcept nogil
    cdef int code_index(self, int axis, double residual) noexcept nogil
    cdef int quantise(self, int axis, double size) noexcept nogil
    cdef int code_size(self, int axis, int size) noexcept nogil

cdef double dissent(Predictor predictor, int estimate) noexcept nogil
