# Vectors in space, frames of three, and a flat map of the directions around a known one.

from libc.math cimport sqrt

cimport pcacodec.core.vector  # its header stops the compiler from fusing floats here, and in all that import this

cdef struct Vector:
    double x, y, z

# Three unit vectors at right angles.
cdef struct Frame:
    Vector u, v, w

cdef inline double dot(Vector a, Vector b) noexcept nogil:
    return a.x * b.x + a.y * b.y + a.z * b.z

cdef inline Vector cross(Vector a, Vector b) noexcept nogil:
    return Vector(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)

cdef inline Vector scaled(Vector a, double factor) noexcept nogil:
    return Vector(a.x * factor, a.y * factor, a.z * factor)

cdef inline Vector unit(Vector a) noexcept nogil:
    return scaled(a, 1 / sqrt(dot(a, a)))

cdef inline Vector plus(Vector a, Vector b, double factor) noexcept nogil:
    return Vector(a.x + b.x * factor, a.y + b.y * factor, a.z + b.z * factor)

cdef inline Vector upwards(Vector a) noexcept nogil:
    return scaled(a, 1 - 2 * (a.z < 0))

cdef inline Vector within(Frame frame, Vector a) noexcept nogil:
    return Vector(dot(frame.u, a), dot(frame.v, a), dot(frame.w, a))

# After Duff and others, "Building an orthonormal basis, revisited". `direction` need not be a unit vector.
cdef inline Frame frame_about(Vector direction) noexcept nogil:
    cdef Vector w = unit(direction)
    cdef double sign = -1 if w.z < 0 else 1
    cdef double a = -1 / (sign + w.z)
    cdef double b = w.x * w.y * a
    return Frame(Vector(1 + sign * w.x * w.x * a, sign * b, -sign * w.x), Vector(b, sign + w.y * w.y * a, -w.y), w)

# Lambert's equal-area map about `frame.w`: x and y of a unit vector, or of its opposite if that is nearer.
cdef inline Vector to_disc(Frame frame, Vector direction) noexcept nogil:
    cdef Vector local = upwards(within(frame, direction))
    return scaled(local, sqrt(2 / (1 + local.z)))

# The way back. All that is off the map stands for the direction opposite to `frame.w`.
cdef inline Vector from_disc(Frame frame, double x, double y) noexcept nogil:
    cdef double squared = x * x + y * y
    if squared >= 4:
        return scaled(frame.w, -1)
    cdef double shrink = sqrt(1 - squared / 4)
    return plus(plus(scaled(frame.w, 1 - squared / 2), frame.u, x * shrink), frame.v, y * shrink)
