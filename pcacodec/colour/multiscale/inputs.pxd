from pcacodec.colour.multiscale.tree cimport ColourTree, Neighbours, Node
from pcacodec.core.network cimport Layer


# The inputs of the networks that predict a split. docs/format/colour.md has the formulas.
#
# First come the neighbours, each from row NEIGHBOUR_INPUTS * rank. An absent neighbour's inputs are inactive.
cdef enum:
    RELATIVE_WEIGHT = 0  # its points, against the node's
    OFFSET_ALONG_SPLIT = 1  # how far it lies towards the upper child
    CLOSENESS = 2
    MEAN_ALONG_TREND = 3  # its mean colour less the node's
    UNCODED_INPUTS = 4
    # The rest are active only if its own split is coded.
    SPAN_ALONG_SPLIT = 4  # how nearly that split is parallel to the node's
    NEIGHBOUR_RESIDUAL = 5  # of its first channel
    DIFFERENCE_ALONG_TREND = 6
    CODED_INPUTS = 7
    NEIGHBOUR_INPUTS = 8  # the last row is not used

# Then come those of the node, from row NEIGHBOUR_INPUTS * reach. Those of three rows go by channel, or by pair of them.
cdef enum:
    # Sizes, which the network sees as logarithms.
    MEAN_ENERGY = 0  # how far the neighbours' means are from the node's, in squared steps
    DIFFERENCE_ENERGY = 3  # how large the coded neighbours' splits are, in squared steps
    CODED_RESIDUAL = 6  # the recent residual of the coded neighbours,
    UNCODED_RESIDUAL = 9  # of the other neighbours,
    OWN_RESIDUAL = 12  # and of the node
    WEIGHT = 15
    STEP = 16
    LOGARITHMS = 17
    # The node and its neighbourhood.
    CHANNEL_SLOPE = 17  # see Prediction
    OWN_MEAN = 20
    OWN_LOG_VARIANCE = 23
    CODED_LOG_VARIANCE = 24  # the mean of the coded neighbours'
    STEEPNESS = 25  # of the trend, against the contrast
    FIRST_CHANNEL_SHARE = 26  # of the trend
    BALANCE = 27  # between the children's points
    SPAN_LENGTH = 28
    NEIGHBOUR_COUNT = 29
    CODED_COUNT = 30
    LEVEL = 31
    # The splits coded lately anywhere in the tile. These change only between stages.
    HISTORY = 32
    RESIDUAL_PER_ACTIVITY = 32
    RESIDUAL_PER_SPLIT = 35
    ERROR_SLOPE = 38  # how the errors of a pair of channels have gone together
    LEVEL_PROGRESS = 41  # how much of the history comes from this level
    # Three rows, of which that of the axis of the split is active.
    AXIS = 42
    NODE_INPUTS = 45

cdef enum:
    TAP_COUNT = 64  # whole groups, for twice MAX_NEIGHBOURS

    # A float32's bits, read as an integer.
    BITS_OF_ONE = 0x3F800000
    BITS_PER_OCTAVE = 0x800000


# What a predicted frame's filters read of its reference: see reference.py.
cdef struct ReferenceTaps:
    short[3][TAP_COUNT] values  # as in `Taps`,
    float[3] activity  # in units of these
    float[3] coefficient  # the reference's own split, in steps


# The colours that a prediction is a weighted sum of: by channel, the neighbours' means less the node's, by rank, and
# then their differences. They are in units of the channel's activity, and zero where there is no neighbour.
cdef struct Taps:
    short[3][TAP_COUNT] values
    ReferenceTaps reference


# The three pairs of channels are (0, 1), (0, 2) and (1, 2). So a pair's number is the sum of its channels, less one.
cdef struct Prediction:
    float gain  # turns a difference of the children's means into a coefficient, in steps
    float[3] activity  # the root mean square of each channel's taps, in steps
    float[3] slope  # by pair: how the later channel varies with the earlier one among the neighbours
    float[3] spatial  # each coefficient as the neighbours alone predict it


# Sums over a node's neighbours, and what follows from them.
cdef struct Neighbourhood:
    int count, coded
    float[3] mean_energy, difference_energy
    float[3] mean_products  # by pair of channels
    float[3] trend  # a rough estimate of how the colour changes along the split
    int[3] coded_residual, all_residual
    int coded_log_variance
    float span_length, contrast, steepness
    float[3] direction  # the trend as a unit vector, divided by the contrast


# Sums over the splits coded so far, in which older ones fade.
cdef struct History:
    float[3] residual, activity
    float[2] error_energy
    float[3] error_products  # by pair of channels
    float splits, level_splits, stage_splits
    short[AXIS - HISTORY] inputs


cdef void start_stage(History* history, bint starts_level) noexcept nogil
cdef void describe_split(
    ColourTree tree, int n, float step, int reach, History* history, Layer* layer, Taps* taps, Prediction* prediction
) noexcept nogil
cdef void remember_split(
    Node* node, History* history, Prediction* prediction, float* coefficients, float* residuals, float variance
) noexcept nogil
cdef float rough_log2(float x) noexcept nogil
cdef float rough_exp2(float x) noexcept nogil

# Private to inputs.py.
cdef void survey_neighbours(
    ColourTree tree, Node* node, Neighbours* neighbours, Layer* layer, Neighbourhood* around
) noexcept nogil
cdef void normalise(Neighbourhood* around, Prediction* prediction) noexcept nogil
cdef void list_neighbour_colours(
    ColourTree tree, Node* node, Neighbours* neighbours, int reach, float* direction, Prediction* prediction,
    Layer* layer, Taps* taps
) noexcept nogil
cdef void describe_node(
    ColourTree tree, Node* node, float lower_weight, float step, Neighbourhood* around, Prediction* prediction,
    short* values
) noexcept nogil
cdef void list_rows(unsigned short* rows, int first, int count) noexcept nogil
cdef short truncate(float x) noexcept nogil
cdef float clamp(float x, float limit) noexcept nogil
cdef float dot(float* a, float* b) noexcept nogil
cdef float f32(float x) noexcept nogil
