from pcacodec.colour.multiscale.lossy cimport LossyCoder, Split
from pcacodec.colour.multiscale.search.trellis cimport Candidates, TrellisSearch
from pcacodec.colour.multiscale.tree cimport ColourTree


cdef class LossyEncoder(LossyCoder):
    cdef long long[:, ::1] colour_sums
    cdef TrellisSearch trellis
    # Of a predicted frame, in nats: what its indices have cost, and the error saved since it last chose to go on.
    cdef double spent, level_gain

    cdef void predict_split(self, ColourTree tree, int n) noexcept nogil
    cdef void choose_indices(self, int count, int c) noexcept nogil
    cdef void code_stage(self, ColourTree tree) noexcept nogil


# Private to quantiser.py.
cdef void price(Split* split, int c, int quantiser, float rd_lambda, Candidates* candidates) noexcept nogil
cdef float magnitude_nats(int* logits, int magnitude) noexcept nogil
cdef float bit_nats(int logit, int bit) noexcept nogil
