from pcacodec.colour.multiscale.inputs cimport Prediction, ReferenceTaps
from pcacodec.colour.multiscale.tree cimport ColourTree
from pcacodec.core.network cimport Layer


# The further inputs of a predicted frame's network. They follow the node's. Those of three rows go by channel.
cdef enum:
    # Sizes in squared steps, which the network sees as logarithms.
    MEAN_MISMATCH = 0  # between the neighbours' taps and the reference's: those of the means,
    DIFFERENCE_MISMATCH = 3  # and those of the coded splits
    SPLIT_ENERGY = 6  # of the reference's own split
    TAP_ENERGY = 9  # of the reference's taps
    # These are of the first channel.
    SPLIT_DETAIL = 12  # how far the reference's split is from the slope of its neighbours' means
    SLOPE_MISMATCH = 13  # between that slope and the present frame's
    OWN_MISMATCH = 14  # between the node's mean and the reference's
    REFERENCE_LOGARITHMS = 15
    # How much of the reference's taps the present ones hold.
    MEAN_AGREEMENT = 15
    DIFFERENCE_AGREEMENT = 16
    SLOPE_AGREEMENT = 17  # the same for the reference's split and the present slope
    COVERAGE = 18  # how near the node's points fell to those of the frame before
    STEP_RATIO = 19  # of this frame's step to the reference's
    REFERENCE_INPUTS = 20
    PADDED_INPUTS = 32  # whole vectors


# A node of the tree, in the reference's colours.
cdef struct ReferenceNode:
    float[3] mean
    float coverage
    float[3] difference
    float padding  # two nodes fill a cache line


# Sums over a node's neighbours, of their taps in the present frame and in the reference.
cdef struct Comparison:
    float[3] mean_mismatch, difference_mismatch  # squared
    float[3] mean_energy, difference_energy  # of the reference's
    # These are of the first channel.
    float mean_products, difference_products
    float slope, old_slope  # along the split, times `spread`
    float spread
    int coded


cdef class Reference:
    cdef long long[:, ::1] sums  # running sums of the three channels and the coverage
    cdef float step_ratio
    cdef ReferenceNode* nodes  # of the tree's present level
    cdef object node_memory

    cdef void copy_quiet_splits(self, ColourTree tree, float log_variance) noexcept nogil
    cdef void describe_split(
        self, ColourTree tree, int n, int reach, Prediction* prediction, Layer* layer, ReferenceTaps* taps
    ) noexcept nogil
    cdef void compare_neighbours(self, ColourTree tree, int n, Layer* layer, Comparison* around) noexcept nogil
    cdef void list_taps(self, ColourTree tree, int n, int reach, float gain, ReferenceTaps* taps) noexcept nogil


# Private to reference.py.
cdef float agreement(float products, float energy, float scale) noexcept nogil
cdef float square(float x) noexcept nogil
