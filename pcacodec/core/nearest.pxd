cimport cython

cdef enum:
    BUCKET_BITS = 2  # a bucket is 2**BUCKET_BITS units wide
    REMEMBERED = 8 * 8 * 8  # buckets, by the lowest bits of their coordinates
    LAST_COORDINATE = (1 << 21) - 1  # that a Morton key holds


cdef struct Bucket:
    long long key
    Py_ssize_t start, end  # its rows


# The nearest points so far.
cdef struct Found:
    double squared_distance
    int* rows
    Py_ssize_t count, room


@cython.final
cdef class Nearest:
    cdef double[:, ::1] points
    cdef long long[::1] buckets, starts  # the Morton key of each bucket that holds points, and its first row
    cdef Bucket[REMEMBERED] remembered

    cdef void search(self, const double* query, double reach, Found* found) noexcept nogil
    cdef void look_into(self, int x, int y, int z, const double* query, Found* found) noexcept nogil
    cdef Bucket* bucket_at(self, int x, int y, int z) noexcept nogil


# Private to nearest.py.
cdef int bucket_of(double coordinate) noexcept nogil
cdef double gap(int bucket, double coordinate) noexcept nogil
