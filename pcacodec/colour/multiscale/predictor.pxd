from pcacodec.colour.multiscale.tree cimport Tree
from pcacodec.core.network cimport Network


cdef enum:
    TAPS = 52
    HEADS = 104  # where the outputs after the two kernels start


cdef struct Taps:
    short[3][64] values  # by channel: 26 neighbours' means, then their splits, in units of the activity
    float[3] activity


cdef struct Guess:
    float[3] base
    float[3] slope  # how the channels vary together around the node: 1 with 0, 2 with 0, 2 with 1
    float gain  # from a difference of means to a coefficient in steps


cdef class Predictor(Network):
    cdef void describe(self, Tree tree, int index, float step, Taps* taps, Guess* guess) noexcept nogil
    cdef void predict(self, Taps* taps, Guess* guess) noexcept nogil
    cdef void pull(self, Taps* taps, Guess* guess, float* residuals, float* pulls) noexcept nogil


cdef float guess_channel(Guess* guess, short* heads, float* residuals, int c) noexcept nogil
cdef void settle(Tree tree, int index, Guess* guess, float* coefficients, float* residuals, float expected) noexcept nogil
cdef float rough_log2(float x) noexcept nogil
cdef float rough_exp2(float x) noexcept nogil
cdef short fixed(float x) noexcept nogil
