# cython: language_level=3, infer_types=True, auto_pickle=False
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""Predicts a point's normal from its neighbours, and gathers what tells how good the prediction will be."""

import cython
import numpy as np
from cython.cimports.libc.math import sqrt
from cython.cimports.pcacodec.core.frames import (
    Vector,
    dot,
    frame_about,
    from_disc,
    plus,
    scaled,
    unit,
    upwards,
    within,
)
from cython.cimports.pcacodec.core.k_nearest import KNearest
from cython.cimports.pcacodec.normals.tilts import ESTIMATES, estimate_tilts

RING = cython.declare(cython.int, 6)  # the nearest neighbours, whose mean squared distance is the unit
LEAST_SQUARED_UNIT = cython.declare(cython.double, 0.1)  # in cells
SOFTENING = cython.declare(cython.double, 0.1)  # of the fourth power of a distance, so that zero can be inverted
TINY = cython.declare(cython.double, 1e-30)  # less than any neighbour's weight
LEAST_SPREAD = cython.declare(cython.double, 1e-12)


def nothing_known(count: int) -> np.ndarray:
    """A row for each point. Once it is coded, the first three numbers are its normal."""
    return np.full((count, KNOWN), -1.0)


class Predictor:
    def __init__(self, cells: np.ndarray, known: np.ndarray) -> None:
        if known.shape != (len(cells), KNOWN):
            raise ValueError("each cell must have a row of what is known")
        self.nearest, self.known = KNearest(cells), known

    def predict(self, row: cython.Py_ssize_t, mix: cython.p_const_double) -> cython.void:
        """`mix` has a factor for each estimate of the tilt."""
        around = cython.address(self.around)
        squared_unit = self.gather_places(row)
        self.guess = frame_about(self.gather_normals(squared_unit))
        around.rounding = 1 / (12 * squared_unit)
        shrink = 1 / sqrt(squared_unit)
        for k in range(around.count):
            around.places[k] = scaled(within(self.guess, around.places[k]), shrink)
            around.normals[k] = upwards(within(self.guess, around.normals[k]))
        self.tilts = estimate_tilts(around)
        self.tilt_x = self.tilt_y = 0
        for estimate in range(ESTIMATES):
            self.tilt_x += mix[estimate] * self.tilts.x[estimate]
            self.tilt_y += mix[estimate] * self.tilts.y[estimate]
        self.frame = frame_about(from_disc(self.guess, self.tilt_x, self.tilt_y))
        self.turn_to_spread()

    def gather_places(self, row: cython.Py_ssize_t) -> cython.double:
        """Returns the square of the neighbours' usual distance."""
        self.nearest.find(row)
        self.around.count = self.nearest.count
        own = cython.address(self.nearest.cells[row, 0])
        total: cython.double = 0
        for k in range(self.nearest.count):
            cell = cython.address(self.nearest.cells[self.nearest.rows[k], 0])
            self.around.places[k] = Vector(cell[X] - own[X], cell[Y] - own[Y], cell[Z] - own[Z])
            if k < RING:
                total += dot(self.around.places[k], self.around.places[k])
        return total / RING + LEAST_SQUARED_UNIT

    def gather_normals(self, squared_unit: cython.double) -> Vector:
        """Returns their weighted sum, for which each is turned to the side that most are on."""
        total = Vector(0, 0, TINY)
        self.weight, self.miss, self.flipped, self.opposed = TINY, 0, 0, 0
        for k in range(self.around.count):
            other = self.nearest.rows[k]
            squared = dot(self.around.places[k], self.around.places[k]) / squared_unit
            is_coded: cython.int = self.known[other, MISS] >= 0
            weight = is_coded / (squared * squared + SOFTENING)
            normal = Vector(self.known[other, X], self.known[other, Y], self.known[other, Z])
            self.around.weights[k], self.around.normals[k] = weight, normal
            opposed: cython.int = dot(normal, total) < 0
            total = plus(total, normal, (1 - 2 * opposed) * weight)
            self.opposed += opposed * weight
            self.weight += weight
            self.miss += weight * self.known[other, MISS]
            self.flipped += weight * self.known[other, FLIPPED]
        self.miss /= self.weight
        self.flipped /= self.weight
        self.opposed /= self.weight
        if self.opposed > 0.5:
            total, self.opposed = scaled(total, -1), 1 - self.opposed
        return total

    def turn_to_spread(self) -> cython.void:
        """Turns `frame` about its w to the principal axes of the neighbours' normals: across a crease, and along it."""
        u, v = within(self.guess, self.frame.u), within(self.guess, self.frame.v)
        uu = uv = vv = 0.0
        for k in range(self.around.count):
            along_u, along_v = dot(u, self.around.normals[k]), dot(v, self.around.normals[k])
            uu += self.around.weights[k] * along_u * along_u
            uv += self.around.weights[k] * along_u * along_v
            vv += self.around.weights[k] * along_v * along_v
        uu, uv, vv = uu / self.weight, uv / self.weight, vv / self.weight
        mean, excess = (uu + vv) / 2, (uu - vv) / 2
        radius = sqrt(excess * excess + uv * uv)
        self.spread_u, self.spread_v = mean + radius, max(mean - radius, 0)
        if radius > LEAST_SPREAD:
            axis = unit(Vector(radius + excess, uv, 0) if excess > 0 else Vector(uv, radius - excess, 0))
            u, v = self.frame.u, self.frame.v
            self.frame.u = plus(scaled(u, axis.x), v, axis.y)
            self.frame.v = plus(scaled(v, axis.x), u, -axis.y)
