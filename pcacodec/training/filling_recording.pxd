from pcacodec.geometry.filling.scorer cimport Scorer
from pcacodec.training.replay cimport Recorder


cdef class RecordingScorer(Scorer):
    cdef readonly Recorder recorder
    cdef unsigned char[512] truth  # whether each voxel of the block is there

    cdef void differentiate(self) noexcept nogil
