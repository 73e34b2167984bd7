from pcacodec.colour.multiscale.tree cimport Node, Tree
from pcacodec.core.network cimport Network


cdef enum:
    PER_NEIGHBOUR = 8  # one is spare, so that a neighbour fills a vector
    OVERALL = 45


cdef struct Taps:
    short[3][64] values  # by channel: the neighbours' means, then their splits, in units of the activity
    float[3] activity


cdef struct Guess:
    float[3] base, activity
    float[3] slope  # how the channels vary together around the node: 1 with 0, 2 with 0, 2 with 1
    float gain  # from a difference of means to a coefficient in steps


# The neighbours that are present, and what is summed over them. Of four lanes, three are used.
cdef struct Survey:
    int count, coded, expected
    int[27] nodes, slots
    float[4] energy, split_energy, cross, trend, direction
    int[4] coded_spent, all_spent
    float[26][8] features
    float length, contrast, steepness


# Sums over the splits coded lately, in which older ones fade.
cdef struct History:
    float[3] error, activity, power, cross
    float splits, level_splits, fresh


cdef class Predictor(Network):
    cdef int reach, heads
    cdef Survey survey
    cdef History history
    cdef short[10] habits

    cdef void start_batch(self, int number) noexcept nogil
    cdef void describe(self, Tree tree, int index, float step, Taps* taps, Guess* guess) noexcept nogil
    cdef void predict(self, Taps* taps, Guess* guess) noexcept nogil
    cdef void pull(self, Taps* taps, Guess* guess, float* residuals, float* pulls) noexcept nogil
    cdef void settle(self, Node* node, Guess* guess, float* coefficients, float* residuals, float variance) noexcept nogil


cdef float guess_channel(Guess* guess, short* heads, float* residuals, int c) noexcept nogil
cdef float rough_log2(float x) noexcept nogil
cdef float rough_exp2(float x) noexcept nogil
cdef short fixed(float x) noexcept nogil
