from pcacodec.core.network cimport Network

cdef enum:
    WINDOW = 6  # the network's inputs mark the cells in a cube this wide, at row x + WINDOW * (y + WINDOW * z)
    BUNDLE = 16  # cells along the side of a bundle, which holds the windows of 8 x 8 x 8 blocks
    TO_SCORE = 6  # shifted right by this, an output in nats becomes a score in 16ths of a nat


cdef class Scorer(Network):
    cdef readonly int voxels  # in a block

    cdef void list_window(self, const unsigned short* bundles, long long block) noexcept nogil
