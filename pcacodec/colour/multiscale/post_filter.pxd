from pcacodec.colour.multiscale.tree cimport ColourTree, Neighbours, Node
from pcacodec.core.network cimport OUTPUT_ONE, Network


# The network's inputs, by their first row. Those of three rows go by channel.
cdef enum:
    # Two rows for each rank of neighbour, active if it exists: a one, and its first channel's tap.
    NEIGHBOURS = 0
    # Ten rows that are always active.
    ACTIVITY = 2 * 27  # how far the neighbours' colours are from the point's
    RECENT_RESIDUAL = ACTIVITY + 3  # of the point's parent,
    LOG_VARIANCE = RECENT_RESIDUAL + 3  # and what the network expected there
    STEP = LOG_VARIANCE + 1
    PARENT_SPLITS = STEP + 1
    LUMA = PARENT_SPLITS + 1
    # One row of each eight is active. Errors jump at the borders of nodes, so it matters where the point lies
    PLACE_IN_CUBE = LUMA + 1  # in its cube of 2 x 2 x 2 cells,
    PLACE_OF_CUBE = PLACE_IN_CUBE + 8  # and where that cube lies in the next larger one
    INPUT_COUNT = PLACE_OF_CUBE + 8

# The outputs are two filters, by rank: one for the first channel's taps, and one for those of the other two.
cdef enum:
    TAP_COUNT = 32
    OUTPUT_COUNT = 2 * TAP_COUNT
    FILTER_ONE = 16 * OUTPUT_ONE  # a weight of one


# The neighbours' colours less the point's, by channel and rank, in units of the channel's activity.
cdef struct PointTaps:
    short[3][TAP_COUNT] values
    float[3] activity  # their root mean square, in steps


cdef class PostFilter(Network):
    cdef int reach
    cdef float step
    cdef float[:, ::1] colours, point_moves
    cdef PointTaps taps

    cdef void describe_point(self, Py_ssize_t point, Neighbours* neighbours, Node* parent, long long key) noexcept nogil
    cdef void filter_point(self, Py_ssize_t point) noexcept nogil
    cdef float move_in_steps(self, PointTaps* taps, int c) noexcept nogil
