from pcacodec.core.bits cimport Bits
from pcacodec.geometry.occupancy.coder cimport OccupancyCoder
from pcacodec.geometry.occupancy.octree cimport OctreeLevel


# The cheapest occupancy byte so far.
cdef struct Best:
    int occupancy, cost


cdef class CellChooser(OccupancyCoder):
    # Every candidate, level after level from the cells up: its key, and what having it is worth, as a logit.
    cdef long long[::1] keys, level_starts
    cdef int[::1] worths

    cdef const long long* node_key  # of the node to be coded next
    cdef Py_ssize_t candidate, candidates_end  # among that node's children, or before them
    cdef int[8] child_worths
    cdef int[9] worth_from  # the most that the children from each place on can be worth

    cdef long long code_level(
        self, Bits bits, OctreeLevel above, OctreeLevel level, int height, const unsigned char* truth
    ) noexcept nogil
    cdef int code_byte(self, Bits bits, int truth) noexcept nogil
    cdef void list_children(self) noexcept nogil
    cdef void search(self, int place, int prefix, int occupancy, int cost, Best* best) noexcept nogil
