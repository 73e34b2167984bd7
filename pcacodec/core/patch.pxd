from pcacodec.core.frames cimport Vector

# The unknowns of a patch, whose height over (x, y) is
#     HEIGHT - TILT_X x - TILT_Y y - (BEND_XX x x + 2 BEND_XY x y + BEND_YY y y) / 2.
cdef enum:
    HEIGHT
    BEND_XX
    BEND_XY
    BEND_YY
    TILT_X
    TILT_Y
    UNKNOWNS
    RIGHT_SIDE = UNKNOWNS
    TERMS = UNKNOWNS + 1

cdef struct Patch:
    double[UNKNOWNS] unknowns

# The normal equations of least squares. Only the upper triangle and the right side are used.
cdef struct Equations:
    double[UNKNOWNS][TERMS] rows

cdef void add_position(Equations* equations, Vector place, double weight) noexcept nogil
cdef Patch solve(Equations* equations, double bend_ridge, double ridge) noexcept nogil
cdef double height_above(const Patch* patch, Vector place) noexcept nogil
