cdef enum:
    BLOCK = 4096
    SPENT_ONE = 256


# What neighbours read of a node: one cache line.
cdef struct Node:
    float[3] mean
    float weight
    float[3] diff  # child 1's mean less child 0's, once coded
    float[3] centre
    float[3] span  # child 1's centre less child 0's
    short[3] spent  # how far predictions had to be corrected, here or above
    short expected  # the log of the variance that the network expected
    int known


# A node holds the points from its start to the next node's.
cdef struct Extent:
    int start, middle, cube
    unsigned char place, stage


cdef class Tree:
    cdef readonly int bit, size, splits, points
    cdef int cuts
    cdef float cell
    cdef long long touched  # keeps the compiler from dropping the reads in `fetch`
    cdef const long long* keys
    cdef long long* sums
    cdef Node* nodes
    cdef Extent* extents
    cdef int[:, ::1] cubes, members
    cdef int[BLOCK] listed
    cdef object storage

    cdef int neighbours(self, int cube, int place, int reach, int* found, int* slots) noexcept nogil
    cdef int batches(self) noexcept nogil
    cdef int batch(self, int number) noexcept nogil
    cdef void fetch(self, int number, long long* sums) noexcept nogil
    cdef void number_children(self) noexcept nogil
    cdef void grow(self) noexcept nogil
    cdef void enter_cubes(self)
