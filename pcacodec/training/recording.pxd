from pcacodec.colour.multiscale.lossless cimport LosslessCoder
from pcacodec.colour.multiscale.lossy cimport Split
from pcacodec.colour.multiscale.post_filter cimport PointTaps, PostFilter
from pcacodec.colour.multiscale.search.quantiser cimport LossyEncoder
from pcacodec.colour.multiscale.tree cimport ColourTree
from pcacodec.geometry.occupancy.coder cimport OccupancyCoder
from pcacodec.training.replay cimport Recorder


cdef class RecordingOccupancy(OccupancyCoder):
    cdef readonly Recorder recorder

    cdef void adapt(self, int error, int neighbours) noexcept nogil


cdef class RecordingLossless(LosslessCoder):
    cdef readonly Recorder recorder

    cdef void adapt(self) noexcept nogil


cdef class RecordingLossy(LossyEncoder):
    cdef readonly Recorder recorder

    cdef void adapt(self, ColourTree tree, int n) noexcept nogil
    cdef void differentiate(self) noexcept nogil
    cdef void differentiate_variance(self, Split* split, int c) noexcept nogil
    cdef void differentiate_level(self, Split* split, int c) noexcept nogil


cdef struct PostFilterSample:
    PointTaps taps
    float[3] error  # the true colour less the decoded one, in steps


cdef class RecordingPostFilter(PostFilter):
    cdef readonly Recorder recorder
    cdef float[:, ::1] truth
    cdef PostFilterSample sample

    cdef void filter_point(self, Py_ssize_t point) noexcept nogil
    cdef void differentiate(self) noexcept nogil
