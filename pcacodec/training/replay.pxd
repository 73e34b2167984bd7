from pcacodec.core.network cimport Layer, Network


# A record is this, the model's sample, the active inputs' rows, and their values.
cdef struct RecordHeader:
    float weight
    int active


cdef class Recorder:
    cdef void* sample  # the model's
    cdef int sample_size, most_active
    cdef unsigned char[:, ::1] records
    cdef readonly Py_ssize_t count

    cdef void record(self, Network network, float weight) noexcept nogil
    cdef float restore(self, Network network, const unsigned char* record) noexcept nogil


cdef Recorder make_recorder(Network network, void* sample, int sample_size)

# Private to replay.py.
cdef void add_weight_gradient(Layer* layer, float weight, float* total) noexcept nogil
