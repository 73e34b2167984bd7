from pcacodec.colour.multiscale.inputs cimport Prediction, Taps
from pcacodec.colour.multiscale.predictor cimport PREDICTOR_HEADS, Predictor
from pcacodec.colour.multiscale.tree cimport ColourTree
from pcacodec.core.bits cimport Bits


# The network's heads, after the predictor's.
cdef enum:
    LOG_SCALE = PREDICTOR_HEADS  # by channel: the scale of the distribution of the prediction's error
    SCALE_CARRY = LOG_SCALE + 3  # by pair of channels: what the earlier one's surprise adds to the later one's log-scale
    HEAD_COUNT = SCALE_CARRY + 3


# What learning needs to know of a coded split.
cdef struct LosslessSample:
    Taps taps
    Prediction prediction
    float[3] coefficient
    float[3] lowest, highest  # the range of the coefficients that round to the coded sum


cdef class LosslessCoder(Predictor):
    cdef Bits bits
    cdef long long peak
    cdef long long[:, ::1] sums
    cdef LosslessSample sample
    # Of the present split's channels so far:
    cdef float[3] residual
    cdef float[3] surprise  # the size of the residual against its scale

    cdef void code_split(self, ColourTree tree, int n) noexcept nogil
    cdef void adapt(self) noexcept nogil
    cdef void differentiate(self) noexcept nogil


# Private to lossless.py.
cdef float error_scale(LosslessCoder coder, int c) noexcept nogil
cdef void note_residual(LosslessCoder coder, int c, float predicted, float scale) noexcept nogil
cdef long long code_sum(
    Bits bits, long long truth, long long least, long long most, double mean, double scale
) noexcept nogil
cdef double cumulative(double t) noexcept nogil
cdef double density(double t) noexcept nogil
