# cython: language_level=3, infer_types=True, auto_pickle=False
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type, var-annotated"
# ruff: noqa: F821
"""What a node's nearest neighbours say about where its children lie. surroundings.pxd lists the features."""

import cython
import numpy as np
from cython.cimports.libc.math import sqrt
from cython.cimports.libc.string import memset
from cython.cimports.pcacodec.core.frames import Frame, Vector, cross, dot, frame_about, plus, scaled, within
from cython.cimports.pcacodec.core.k_nearest import KNearest
from cython.cimports.pcacodec.core.patch import Equations, add_position, height_above, solve

from pcacodec.core.neighbours import CORNERS

RING = cython.declare(cython.int, 6)  # the nearest neighbours, whose mean squared distance is the unit
# How far a neighbour is expected to lie off the patch: by what is known of it, and by the fourth power of its distance.
DONE_VARIANCE = cython.declare(cython.double, 0.09375)
WAITING_VARIANCE = cython.declare(cython.double, 0.34375)
DISTANCE_VARIANCE = cython.declare(cython.double, 0.05)
BEND_RIDGE = cython.declare(cython.double, 0.75)
RIDGE = cython.declare(cython.double, 1)
FREEDOM = cython.declare(cython.double, 8)  # about the neighbours less the patch's unknowns
MOST_MISFIT = cython.declare(cython.double, 1000)
# A child's own variance about the patch grows with the misfit.
LEAST_VARIANCE = cython.declare(cython.double, 0.4)
MISFIT_VARIANCE = cython.declare(cython.double, 0.2)
MOST_MISS = cython.declare(cython.double, 16)  # in variances, towards which a miss levels off
CROWDING_REACH = cython.declare(cython.double, 0.15)  # in squared units
RECENT_RATE = cython.declare(cython.double, 0.25)
LASTING_RATE = cython.declare(cython.double, 0.04)
TINY = cython.declare(cython.double, 1e-30)  # keeps the running means from becoming subnormal, which is slow

# By occupancy byte: how many children it has, and the mean of their places.
COUNTS = cython.declare(cython.int[256])
CENTRES = cython.declare(Vector[256])


class Surroundings:
    def __init__(self, cells: np.ndarray, occupancy: np.ndarray) -> None:
        """`cells` are (n, 3), distinct and in tree order."""
        if len(cells) != len(occupancy):
            raise ValueError("each node must have a byte")
        self.nearest, self.occupancy = KNearest(cells), occupancy

    def look(self, row: cython.Py_ssize_t) -> cython.void:
        self.gather(row)
        frame = frame_about(self.plane_normal())
        self.set_misses(frame)
        self.set_pulls(row, frame.w)

    def remember(self, row: cython.Py_ssize_t) -> cython.void:
        """After the node is coded. Scanners and meshing grids put many points in one plane."""
        lean = scaled(CENTRES[self.occupancy[row]], 2)
        sides = cython.declare(cython.double[3])
        sides[:] = [lean.x, lean.y, lean.z]
        for axis in range(3):
            plane = self.nearest.cells[row, axis] % PLANES
            self.recent_leans[axis][plane] += (sides[axis] + TINY - self.recent_leans[axis][plane]) * RECENT_RATE
            self.lasting_leans[axis][plane] += (sides[axis] + TINY - self.lasting_leans[axis][plane]) * LASTING_RATE

    def gather(self, row: cython.Py_ssize_t) -> cython.void:
        """A neighbour that is done lies amid its children, and any other at its middle."""
        self.nearest.find(row)
        own = cython.address(self.nearest.cells[row, 0])
        total: cython.double = 0
        done: cython.int = 0
        children: cython.int = 0
        for k in range(self.nearest.count):
            other = self.nearest.rows[k]
            is_done: cython.int = other < row
            cell, byte = cython.address(self.nearest.cells[other, 0]), self.occupancy[other] * is_done
            self.places[k] = plus(CENTRES[byte], Vector(cell[X] - own[X], cell[Y] - own[Y], cell[Z] - own[Z]), 2)
            done, children = done + is_done, children + COUNTS[byte]
            if k < RING:
                total += dot(self.places[k], self.places[k])
        self.squared_unit, self.siblings = total / RING + 1, (children - done) / (done + 1.0)
        for k in range(self.nearest.count):
            squared = dot(self.places[k], self.places[k]) / self.squared_unit
            variance = DONE_VARIANCE if self.nearest.rows[k] < row else WAITING_VARIANCE
            self.weights[k] = 1 / (variance + DISTANCE_VARIANCE * (squared * squared))

    def plane_normal(self) -> Vector:
        """Roughly the direction in which the neighbours spread least: two steps of inverse iteration."""
        total: cython.double = 1  # the node itself
        mean = Vector(0, 0, 0)
        for k in range(self.nearest.count):
            total, mean = total + self.weights[k], plus(mean, self.places[k], self.weights[k])
        mean = scaled(mean, 1 / total)
        x, y, z = Vector(1, 0, 0), Vector(0, 1, 0), Vector(0, 0, 1)  # the rows of the scatter matrix
        for k in range(self.nearest.count):
            offset = plus(self.places[k], mean, -1)
            weighted = scaled(offset, self.weights[k])
            x, y, z = plus(x, offset, weighted.x), plus(y, offset, weighted.y), plus(z, offset, weighted.z)
        inverse = Frame(cross(y, z), cross(z, x), cross(x, y))  # but for a factor
        if inverse.u.x >= max(inverse.v.y, inverse.w.z):
            normal = within(inverse, inverse.u)
        else:
            normal = within(inverse, inverse.v if inverse.v.y >= inverse.w.z else inverse.w)
        return normal if dot(normal, normal) > TINY else Vector(0, 0, 1)

    def set_misses(self, frame: Frame) -> cython.void:
        """Fits the patch, with heights in sides of a child and places along it in units."""
        shrink = 1 / sqrt(self.squared_unit)
        frame.u, frame.v = scaled(frame.u, shrink), scaled(frame.v, shrink)
        equations = cython.declare(Equations)
        memset(cython.address(equations), 0, cython.sizeof(Equations))
        for k in range(self.nearest.count):
            add_position(cython.address(equations), within(frame, self.places[k]), self.weights[k])
        patch = solve(cython.address(equations), BEND_RIDGE, RIDGE)
        total: cython.double = 0
        for k in range(self.nearest.count):
            height = height_above(cython.address(patch), within(frame, self.places[k]))
            total += self.weights[k] * height * height
        self.misfit = at_most(total / FREEDOM, MOST_MISFIT)
        variance = LEAST_VARIANCE + MISFIT_VARIANCE * self.misfit
        for child in range(CHILDREN):
            height = height_above(cython.address(patch), within(frame, CENTRES[1 << child]))
            miss = at_most(height * height / variance, MOST_MISFIT)
            self.features[child][MISS] = miss * MOST_MISS / (miss + MOST_MISS)

    def set_pulls(self, row: cython.Py_ssize_t, normal: Vector) -> cython.void:
        """Each of these features is a vector's component towards the child."""
        crowding = closeness = Vector(0, 0, 0)
        reach = CROWDING_REACH * self.squared_unit
        for k in range(self.nearest.count):
            along = plus(self.places[k], normal, -dot(normal, self.places[k]))
            softened, squared = reach + dot(along, along), dot(self.places[k], self.places[k])
            crowding = plus(crowding, along, self.squared_unit * reach / (softened * softened * softened))
            closeness = plus(closeness, self.places[k], 4 / (squared * squared))
        cell = cython.address(self.nearest.cells[row, 0])
        x, y, z = cell[X] % PLANES, cell[Y] % PLANES, cell[Z] % PLANES
        recent = Vector(self.recent_leans[X][x], self.recent_leans[Y][y], self.recent_leans[Z][z])
        lasting = Vector(self.lasting_leans[X][x], self.lasting_leans[Y][y], self.lasting_leans[Z][z])
        for child in range(CHILDREN):
            place = CENTRES[1 << child]
            self.features[child][CROWDING] = dot(crowding, place)
            self.features[child][CLOSENESS] = dot(closeness, place)
            self.features[child][RECENT_LEAN] = 2 * dot(recent, place)
            self.features[child][LASTING_LEAN] = 2 * dot(lasting, place)


def at_most(value: cython.double, limit: cython.double) -> cython.double:
    """The limit also stands for NaN."""
    return value if value < limit else limit


def _fill_tables() -> None:
    children = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    counts = children.sum(axis=1)
    centres = children @ (CORNERS - 0.5) / np.maximum(counts, 1)[:, None]
    for byte, (x, y, z) in enumerate(centres.tolist()):
        COUNTS[byte], CENTRES[byte] = counts[byte], Vector(x, y, z)


_fill_tables()
