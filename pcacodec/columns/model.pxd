cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from pcacodec.core.bits cimport MAX_LOGIT, Bits

# The guides, in the order in which the stream names them.
cdef enum:
    A
    B
    C
    GUIDES

# The contexts of a row. Each is a hash of these things, and has a counter for every decision.
cdef enum:
    BY_RECENT_SIZE  # the mean length of recent residuals; the octave of A's residual
    BY_OWN_PAST  # the classes of the last two residuals
    BY_GUIDE_A  # the last residual's sign and octave; the classes of A's residual and of its last one
    BY_ALL_GUIDES  # the classes of A's and B's residuals; the sign and octave of C's
    BY_PREVIOUS_NUMBER  # the class of the previous number itself; the signs and octaves of B's and C's residuals
    CONTEXTS

# The inputs of the regression, which predicts a row's change from the row before.
cdef enum:
    CHANGE_OF_A
    CHANGE_OF_B
    CHANGE_OF_C
    LAST_CHANGE_OF_A
    LAST_CHANGE_OF_B
    LAST_CHANGE
    SECOND_LAST_CHANGE
    OFFSET_OF_MEAN  # the running mean of the numbers, less the previous number
    INPUTS

# A decision's node is added to each context's hash to find its counters. Those on the length come in threes.
cdef enum:
    ZERO_NODE = 0
    SIGN_NODE = 1
    AT_LEAST_NODE = 0
    LONGER_NODE = 1
    SHORTER_NODE = 2
    NODES_A_LENGTH = 3
    NEGATIVE_NODES = 200  # added for a negative residual

# Where the mixing weights of each kind of decision begin.
cdef enum:
    ZERO_WEIGHTS = 0
    SIGN_WEIGHTS = 1
    AT_LEAST_WEIGHTS = 2  # plus the length, as are the next two
    LONGER_WEIGHTS = 70
    SHORTER_WEIGHTS = 140
    MANTISSA_WEIGHTS = 210  # plus MANTISSA_LENGTHS * the bit's place, plus the length
    MANTISSA_PLACES = 33  # later places share the last one's weights, and longer lengths likewise
    MANTISSA_LENGTHS = 8
    WEIGHT_SETS = MANTISSA_WEIGHTS + MANTISSA_PLACES * MANTISSA_LENGTHS

# A counter's high 22 bits are the probability of a one, less a half, signed. Its low 8 count the decisions seen.
cdef enum:
    PROBABILITY_SHIFT = 10
    PROBABILITY_HALF = 1 << 21
    MAX_SEEN = 255
    STRETCH_BITS = 12  # of the probability, by which its logit is looked up
    MAX_COUNTER_BITS = 18  # a column has at most 2**18 counters

cdef enum:
    MAX_LENGTH = 64
    EXACT_SIZES = 16  # sizes below this have a class each
    LOOKUP_BITS = 12  # bit lengths are looked up by so many bits at a time
    SOLVE_EVERY = 8  # rows

    # The sizes of the tables.
    STRETCH_SIZE = 1 << STRETCH_BITS
    SQUASH_SIZE = 2 * MAX_LOGIT + 1
    RATES_SIZE = MAX_SEEN + 1
    LENGTHS_SIZE = 1 << LOOKUP_BITS
    CLASSES = 256

# A trace's arrays, from the first row on. The two rows before it can be read.
cdef struct Rows:
    uint8_t* classes
    float* changes

@cython.final
cdef class Regression:
    cdef double[INPUTS] inputs, weights
    cdef double[INPUTS][INPUTS] covariances  # of the inputs
    cdef double[INPUTS] correlations  # of each input with the change
    cdef double typical_error
    cdef int seen

    cdef void set_inputs(self, Rows own, const Rows* guides, Py_ssize_t row) noexcept nogil
    cdef int64_t predict(self) noexcept nogil
    cdef void learn(self, double change, double error) noexcept nogil
    cdef void solve(self) noexcept nogil

@cython.final
cdef class Mixer:
    cdef Bits bits
    cdef bint signed
    cdef int depth
    cdef uint32_t[::1] counters
    cdef uint32_t mask
    cdef uint32_t[CONTEXTS] hashes
    cdef float[WEIGHT_SETS][CONTEXTS] weights
    cdef int recent_length, usual_length  # running means of the residuals' lengths, with and without zeros, in 1/16
    cdef const float[::1] costs
    cdef double cost

    cdef void set_contexts(self, Rows own, const Rows* guides, Py_ssize_t row, uint64_t previous) noexcept nogil
    cdef uint64_t code_residual(self, uint64_t residual) noexcept nogil
    cdef int code_length(self, int length, int negative) noexcept nogil
    cdef uint64_t code_mantissa(self, uint64_t size, int length, int negative) noexcept nogil
    cdef void track_length(self, int length) noexcept nogil
    cdef inline int decide(self, int bit, uint32_t node, int weight_set) noexcept nogil

cdef Rows rows_of(trace, Py_ssize_t count)
cdef uint32_t count_bit(uint32_t counter, int bit) noexcept nogil
cdef bint is_negative(uint64_t number) noexcept nogil
cdef uint64_t size_of(uint64_t number) noexcept nogil
cdef int bit_length(uint64_t size) noexcept nogil
cdef uint32_t class_of(uint64_t number) noexcept nogil
cdef uint32_t hash_context(uint32_t context, uint32_t high, uint32_t middle, uint32_t low) noexcept nogil
cdef uint32_t scramble(uint32_t key) noexcept nogil
