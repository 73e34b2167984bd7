from pcacodec.motion.voxels cimport Cursor, VoxelMap


# Private to matching.py.
cdef bint find_centroid(VoxelMap voxels, Cursor* cursor, int* position, double* centroid) noexcept nogil
cdef void invert(double* matrix, double* inverse) noexcept nogil
cdef double dot(double* a, double* b) noexcept nogil
