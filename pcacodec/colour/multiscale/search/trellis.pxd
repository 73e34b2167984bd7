from pcacodec.colour.multiscale.lossy cimport MAX_TRELLIS_STATES
from pcacodec.colour.multiscale.tree cimport BLOCK_NODES


# A coefficient's cheapest index and its cost, by quantiser and parity.
cdef struct Candidates:
    float[2][2] costs
    int[2][2] indices


# One of the two ways into a state.
cdef struct Branch:
    unsigned char source, quantiser, parity


cdef class TrellisSearch:
    cdef int states
    cdef Branch[MAX_TRELLIS_STATES][2] branches
    cdef float[2][MAX_TRELLIS_STATES] totals  # the cheapest path's cost into each state, before and after a coefficient
    # By coefficient:
    cdef Candidates[BLOCK_NODES] candidates
    cdef unsigned char[BLOCK_NODES][MAX_TRELLIS_STATES] survivors  # the cheaper branch into each state
    cdef int[BLOCK_NODES] path  # the chosen indices

    cdef void search(self, int length, int state) noexcept nogil
