cdef enum:
    BLOCK = 4096


cdef struct Node:
    float[3] mean
    float weight
    float[3] diff  # child 1's mean less child 0's, once coded
    float known
    float[3] centre
    int start  # a node holds the points from its start to the next node's
    float[3] span  # child 1's centre less child 0's
    int middle
    float[3] spent  # how far predictions had to be corrected, here or above
    float expected


cdef class Tree:
    cdef readonly int bit, size, splits, points
    cdef float cell
    cdef const long long* keys
    cdef long long* sums
    cdef Node* nodes
    cdef Node* spare_nodes
    cdef int* near
    cdef int* spare_near
    cdef int* child
    cdef unsigned char* stages
    cdef int[BLOCK] listed
    cdef object storage

    cdef void prepare(self, Node* node, int end, int index) noexcept nogil
    cdef int number_children(self) noexcept nogil
    cdef void child_neighbours(self, int parent, int side, int* near) noexcept nogil
    cdef void child_mean(self, int parent, int side, float* mean) noexcept nogil
    cdef void descend(self) noexcept nogil
    cdef int batches(self) noexcept nogil
    cdef int batch(self, int number) noexcept nogil
