cdef class OctreeLevel:
    cdef readonly int size
    # By node:
    cdef long long[::1] keys
    cdef unsigned char[::1] occupancy  # bit p says whether there is a child at place p. Zero until it is coded.
    cdef unsigned char[::1] faces  # which face neighbours exist, from the lowest bit: -x, -y, -z, +x, +y, +z
    cdef int[:, ::1] neighbours  # the node in each slot

    cdef void link_neighbours(self, OctreeLevel above, const int* children) noexcept nogil
