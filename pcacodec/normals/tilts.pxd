from pcacodec.core.k_nearest cimport NEIGHBOURS
from pcacodec.core.frames cimport Vector
from pcacodec.core.patch cimport Equations

# The estimates. The first two are fitted patches.
cdef enum:
    BY_POSITIONS  # mostly
    BY_NORMALS  # mostly
    BY_RING
    ESTIMATES
    PATCHES = BY_RING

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

cdef Tilts estimate_tilts(const Neighbourhood* around) noexcept nogil

# Private to tilts.py.
cdef void add_positions(Equations* equations, const Neighbourhood* around) noexcept nogil
cdef void add_normals(Equations* equations, const Neighbourhood* around) noexcept nogil
cdef void solve_patches(const Equations* by_positions, const Equations* by_normals, Tilts* tilts) noexcept nogil
cdef Vector ring_normal(const Neighbourhood* around) noexcept nogil
cdef double limited(double tilt) noexcept nogil
