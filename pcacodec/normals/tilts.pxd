from pcacodec.normals.nearest cimport NEIGHBOURS
from pcacodec.normals.sphere cimport Vector

# The estimates. The first two are fitted patches.
cdef enum:
    BY_POSITIONS  # mostly
    BY_NORMALS  # mostly
    BY_RING
    ESTIMATES
    PATCHES = BY_RING

# The unknowns of a patch, whose height over (x, y) is
#     HEIGHT - TILT_X x - TILT_Y y - (BEND_XX x x + 2 BEND_XY x y + BEND_YY y y) / 2.
# The tilts come last, so that elimination ends with them.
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

# A point's neighbours, in a frame whose z is a first guess at its normal, and in units of their usual distance.
cdef struct Neighbourhood:
    int count
    double rounding  # the variance of a position
    Vector[NEIGHBOURS] places
    Vector[NEIGHBOURS] normals
    double[NEIGHBOURS] weights  # of the normals: zero for those that are not yet coded

# The x and y of the normal, by each estimate.
cdef struct Tilts:
    double[ESTIMATES] x, y

# The normal equations of least squares. Only the upper triangle and the right side are used.
cdef struct Equations:
    double[UNKNOWNS][TERMS] rows

cdef Tilts estimate_tilts(const Neighbourhood* around) noexcept nogil

# Private to tilts.py.
cdef void add_positions(Equations* equations, const Neighbourhood* around) noexcept nogil
cdef void add_normals(Equations* equations, const Neighbourhood* around) noexcept nogil
cdef void solve_patches(const Equations* by_positions, const Equations* by_normals, Tilts* tilts) noexcept nogil
cdef Vector ring_normal(const Neighbourhood* around) noexcept nogil
cdef double limited(double tilt) noexcept nogil
