from pcacodec.colour.multiscale.inputs cimport History, Prediction, Taps
from pcacodec.colour.multiscale.reference cimport Reference
from pcacodec.colour.multiscale.tree cimport ColourTree
from pcacodec.core.network cimport OUTPUT_ONE, Network


# The network's outputs are its *heads*, and then two filters of 2 * reach weights: one for the first channel's taps,
# and one for those of the other two. The first heads are these; lossy.pxd and lossless.pxd list the rest.
cdef enum:
    # By pair of channels: how much of the earlier one's residual carries over to the later one's prediction,
    CARRY_BY_SLOPE = 0  # in proportion to the pair's slope,
    CARRY = 3  # and regardless of it
    PREDICTOR_HEADS = 6

    FINE_BITS = 3  # the levels of the keys' lowest bits hold most of the splits

    FILTER_ONE = 8 * OUTPUT_ONE  # a weight of one in a filter

    # A predicted frame's network has two more outputs: its trust in the reference, for the first channel and the others.
    TRUST_HEADS = 2
    TRUST_ONE = 4 * OUTPUT_ONE
    USUAL_TRUST = 3 * OUTPUT_ONE  # what an output of zero stands for


cdef class Predictor(Network):
    cdef int reach  # how many ranks of neighbours it sees
    cdef int fine_reach  # and how many of those in the finest levels
    cdef int heads
    cdef History history
    cdef bint sees_reference
    cdef Reference reference
    cdef int trust_head
    cdef float[3] detail  # of the reference's split: what the filters miss of it, in steps

    cdef void start_stage(self, ColourTree tree, int number) noexcept nogil
    cdef void run(self, ColourTree tree, int n, float step, Taps* taps, Prediction* prediction) noexcept nogil
    cdef short* filter_of(self, int c) noexcept nogil
    cdef void apply_filters(self, Taps* taps, Prediction* prediction) noexcept nogil
    cdef float trust_of(self, int c) noexcept nogil
    cdef void differentiate_prediction(
        self, Taps* taps, Prediction* prediction, float* residuals, float* gradients
    ) noexcept nogil


cdef float predict_channel(Prediction* prediction, short* heads, float* residuals, int c) noexcept nogil
