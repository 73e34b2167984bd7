from pcacodec.colour.multiscale.inputs cimport Prediction, Taps
from pcacodec.colour.multiscale.predictor cimport PREDICTOR_HEADS, TRUST_HEADS, Predictor
from pcacodec.colour.multiscale.tree cimport ColourTree
from pcacodec.core.bits cimport Bits


# The three quantisers. The trellis chooses between the first two, which are half a step apart.
cdef enum:
    WHOLE_STEPS = 0
    HALF_STEPS = 1  # its levels are 0, 1/2, 3/2, ...
    QUIET = 2  # whole steps, outside the trellis, for a coefficient whose expected variance is small

    MAX_TRELLIS_STATES = 64

# An index's magnitude is coded as the answers to: is it above 0? above 1? above 2? above 4? above 8? and so on.
cdef enum:
    MAX_QUESTIONS = 26
    QUESTION_HEADS = 5  # later questions share the last one's head

# One channel's heads.
cdef enum:
    ABOVE_ZERO = 0  # the first question's logit, for each quantiser
    ABOVE_ONE = 3  # the second's, for each quantiser
    LEVEL_OF_ONE = 6  # moves the value that a magnitude of one decodes to, for each quantiser
    ABOVE_MORE = 9  # the logits of the third, the fourth and all later questions
    SIGN = 12  # the logit that the residual's sign is opposite to the prediction's
    LOG_VARIANCE = 13  # of the prediction's error
    CHANNEL_HEADS = 14

# The network's heads, after the predictor's.
cdef enum:
    # By pair of channels: what the size of the earlier one's residual adds to the later one's
    VARIANCE_CARRY = PREDICTOR_HEADS  # log-variance,
    LOGIT_CARRY = VARIANCE_CARRY + 3  # and to its questions' logits
    CHANNELS = LOGIT_CARRY + 3  # each channel's heads
    TRUST = CHANNELS + 3 * CHANNEL_HEADS  # see predictor.pxd. Only predicted frames use these.
    HEAD_COUNT = TRUST + TRUST_HEADS


# A split on its way through a stage. Coefficients are in steps, and the arrays go by channel.
cdef struct Split:
    Prediction prediction
    short[HEAD_COUNT] heads
    float[3] predicted, variance
    int[3] logit_shift
    int[3] quantiser, index
    float[3] residual  # what the index decodes to
    float[3] target  # the true coefficient, which only an encoder has


# What learning needs to know of a coded split.
cdef struct LossySample:
    Taps taps
    Split split  # as it was coded. Its targets are what to learn.
    float weight


cdef class LossyCoder(Predictor):
    cdef Bits bits
    cdef float base_step  # that of a node of two points
    cdef readonly float rd_lambda  # the squared steps of error that a nat is worth
    cdef float step_exponent  # the power by which steps shrink with a node's points
    cdef float quiet_variance  # up to this expected variance, a coefficient stays out of the trellis
    cdef float copy_below  # in a predicted frame's finest levels, a node of less log-variance copies the reference
    cdef int states, state  # of the trellis
    cdef unsigned char[MAX_TRELLIS_STATES][2] next_state  # by state and the parity of the index
    cdef Split* splits  # of the present stage
    cdef object split_memory
    cdef LossySample sample
    cdef Split repredicted  # the sample's split, as the present weights predict it

    cdef void code_stage(self, ColourTree tree) noexcept nogil
    cdef float step_of(self, ColourTree tree, int n) noexcept nogil
    cdef void predict_split(self, ColourTree tree, int n) noexcept nogil
    cdef void choose_indices(self, int count, int c) noexcept nogil
    cdef void code_index(self, Split* split, int c) noexcept nogil
    cdef void adapt(self, ColourTree tree, int n) noexcept nogil
    cdef void take_sample(self, ColourTree tree, int n, float weight) noexcept nogil
    cdef void differentiate(self) noexcept nogil
    cdef float error_variance(self, Split* split, int c) noexcept nogil
    cdef float prediction_gradient(self, Split* split, int c) noexcept nogil
    cdef void differentiate_index(self, Split* split, int c) noexcept nogil


cdef void condition_channel(Split* split, int c) noexcept nogil
cdef float carried_size(Split* split, int earlier) noexcept nogil
cdef float level_of(Split* split, int c, int quantiser, int magnitude) noexcept nogil
cdef int question_logit(Split* split, int c, int quantiser, int question) noexcept nogil
cdef int sign_logit(Split* split, int c) noexcept nogil
cdef int head(int c, int name) noexcept nogil
cdef float base_importance(Split* split) noexcept nogil
cdef double nonzero_probability(Split* split, int c) noexcept nogil

# Private to lossy.py.
cdef int code_magnitude(Bits bits, Split* split, int c, int truth) noexcept nogil
cdef int question_head(int quantiser, int question) noexcept nogil
