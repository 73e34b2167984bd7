from pcacodec.core.network cimport Layer
from pcacodec.geometry.occupancy.octree cimport OctreeLevel
from pcacodec.motion.voxels cimport Cursor, VoxelMap


# The further inputs of a predicted frame's network, from the row after a still frame's last.
cdef enum:
    # How much of each of the 4 x 4 x 4 cells around the node's children the moved frame before fills, by x + 4y + 16z.
    # Those that it misses are inactive.
    BLOCK = 0
    # By place: whether it fills the child (from -1 to 1), times how well it fitted the coded neighbours.
    TRUSTED_CHILDREN = BLOCK + 64
    # The same for the frame before as it was, unmoved. They are inactive if that fitted no coded neighbour.
    UNMOVED_CHILDREN = TRUSTED_CHILDREN + 8
    # The squared error of the moved frame: among the coded neighbours, and among the nodes coded lately.
    MISFIT_NEARBY = UNMOVED_CHILDREN + 8
    MISFIT_LATELY = MISFIT_NEARBY + 1
    UNMOVED_SHARE = MISFIT_LATELY + 1  # of the coded neighbours, whose bytes are those of the frame before
    REFERENCE_INPUTS = UNMOVED_SHARE + 1

# What a coded node tells its neighbours. All are zero until it is coded.
cdef enum:
    DRIFT = 0  # by axis: what its position in the frame before should have had added
    CODED = 3  # one
    MISFIT = 4
    UNMOVED = 5  # one if its byte is that of the frame before
    NOTES = 8  # with two to spare, so that the compiler adds them as one vector


cdef class Reference:
    cdef object before, tracker
    cdef int misfit_lately

    # The present level, by node.
    cdef VoxelMap voxels  # the frame before, at the height of the children
    cdef int[:, ::1] origins
    cdef unsigned char[::1] unmoved_bytes
    cdef short[:, ::1] notes

    # The present node.
    cdef Cursor cursor
    cdef int[3] drift
    cdef short[64] block

    cdef void describe(self, OctreeLevel level, int node, Layer* layer, int first_row) noexcept nogil
    cdef void fill_block(self, int x, int y, int z) noexcept nogil
    cdef void note(self, int node, int occupancy) noexcept nogil
