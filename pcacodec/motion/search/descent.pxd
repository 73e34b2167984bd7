# Private to descent.py.
cdef bint best_change(int* index, float* curvature, float* pull, int* best) noexcept nogil
cdef float cost_of(int* change, int* index, float* curvature, float* pull) noexcept nogil
