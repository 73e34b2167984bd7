cdef class Field:
    cdef readonly int height  # of its cubes in the octree
    cdef readonly object cubes  # rising Morton keys
    cdef readonly object corners  # the node, by cube and place. Nodes are numbered in Morton order.
    cdef public object vectors  # by node, in cells of height 0


# Private to field.py.
cdef void corner_weights(const int* cell, int levels, float* weights) noexcept nogil
