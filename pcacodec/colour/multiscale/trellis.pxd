from pcacodec.colour.multiscale.tree cimport BLOCK


cdef struct Branches:
    float[4] cost  # by 2 * parity + quantiser
    int[4] index


cdef class Trellis:
    cdef int states
    cdef unsigned char[64][2] successor, source, branch
    cdef unsigned char[BLOCK][64] taken
    cdef Branches[BLOCK] steps
    cdef int[BLOCK] path

    cdef void search(self, int count, int state) noexcept nogil
