cdef enum:
    MAX_LAYERS = 4
    MAX_WIDTH = 256
    MAX_ACTIVE = 320
    MAX_INPUTS = 3072
    ONE = 4096
    OUT_ONE = 1024


cdef struct Layer:
    short* weights
    float* total
    float rate
    int bias, width, count
    unsigned short[MAX_ACTIVE] rows
    short[MAX_INPUTS] values  # by row


cdef class Network:
    cdef Layer[MAX_LAYERS] layers
    cdef int depth, lesson_size
    cdef unsigned int dither
    cdef short[MAX_WIDTH] out
    cdef short[MAX_WIDTH] gradient
    cdef void* lesson
    cdef object storage
    cdef bint recording
    cdef float owed, learnt, slowing, budget
    cdef readonly Py_ssize_t recorded
    cdef unsigned char[:, ::1] records

    cdef void forward(self) noexcept nogil
    cdef void differentiate(self) noexcept nogil
    cdef float share(self) noexcept nogil
    cdef void learn(self, float emphasis) noexcept nogil
    cdef void backward(self, float weight) noexcept nogil
    cdef float sample(self, float importance) noexcept nogil
    cdef void record(self, float weight) noexcept nogil
