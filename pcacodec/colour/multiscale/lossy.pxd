from pcacodec.colour.multiscale.predictor cimport Guess, Taps


# A channel's heads. The first three come once for each quantiser.
cdef enum:
    NONZERO = 0
    ABOVE_ONE = 3
    OFFSET = 6
    LONGER = 9
    SIGN = 12
    SPREAD = 13
    PER_CHANNEL = 14

# The heads, after the predictor's six.
cdef enum:
    CARRIED_SPREAD = 6
    CARRIED_LOGIT = 9
    CHANNELS = 12
    HEAD_COUNT = 56

# The quantiser for quiet coefficients, beside the trellis's 0 and 1.
cdef enum:
    PLAIN = 2


cdef struct Split:
    Guess guess
    short[HEAD_COUNT] heads
    float[3] target, predicted, residual, spread
    int[3] shift, index, quantiser


cdef struct Lesson:
    Taps taps
    Split split
    float emphasis
    bint exact  # whether the targets are the true coefficients, or only the decoded ones
