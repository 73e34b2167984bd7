# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type, var-annotated"
# ruff: noqa: F821
"""Three estimates of how a point's normal tilts away from a first guess.

Two are those of a curved patch that is fitted to the neighbours' positions and normals, with more trust in the one or
in the other. The third is what a mesh would give: the normal of the ring of neighbours around the point.
"""

import cython
from cython.cimports.libc.string import memset
from cython.cimports.pcacodec.core.frames import Vector, cross, dot, plus, unit
from cython.cimports.pcacodec.core.k_nearest import NEIGHBOURS
from cython.cimports.pcacodec.core.patch import (
    BEND_XX,
    BEND_XY,
    BEND_YY,
    HEIGHT,
    RIGHT_SIDE,
    TERMS,
    TILT_X,
    TILT_Y,
    UNKNOWNS,
    Equations,
    add_position,
    solve,
)

# How far a position is expected to lie off the patch: by the fourth power of its distance, and of its height.
DISTANCE_VARIANCE = cython.declare(cython.double, 0.0015)
HEIGHT_VARIANCE = cython.declare(cython.double, 0.025)
POSITION_TRUST = cython.declare(cython.double[PATCHES], [0.012, 0.00009])  # the variance of a normal of weight 1
BEND_RIDGE = cython.declare(cython.double, 0.05)  # draws the patch towards a plane
RIDGE = cython.declare(cython.double, 0.001)  # draws the other unknowns towards zero
SOFTENING = cython.declare(cython.double, 0.01)  # of squared distances in the ring, so that zero can be inverted
LEAST_AREA = cython.declare(cython.double, 0.001)  # so that a ring without area leaves the first guess


def estimate_tilts(around: cython.pointer[cython.const[Neighbourhood]]) -> Tilts:
    tilts = cython.declare(Tilts)
    by_positions = cython.declare(Equations)
    by_normals = cython.declare(Equations)
    add_positions(cython.address(by_positions), around)
    add_normals(cython.address(by_normals), around)
    solve_patches(cython.address(by_positions), cython.address(by_normals), cython.address(tilts))
    ring = ring_normal(around)
    tilts.x[BY_RING], tilts.y[BY_RING] = ring.x, ring.y
    return tilts


def add_positions(
    equations: cython.pointer[Equations], around: cython.pointer[cython.const[Neighbourhood]]
) -> cython.void:
    memset(equations, 0, cython.sizeof(Equations))
    equations.rows[HEIGHT][HEIGHT] = 1 / around.rounding  # the point itself
    for k in range(around.count):
        place: Vector = around.places[k]
        squared, height_squared = dot(place, place), place.z * place.z
        misfit = DISTANCE_VARIANCE * (squared * squared) + HEIGHT_VARIANCE * (height_squared * height_squared)
        add_position(equations, place, 1 / (around.rounding + misfit))


def add_normals(
    equations: cython.pointer[Equations], around: cython.pointer[cython.const[Neighbourhood]]
) -> cython.void:
    """A normal gives two equations. Most of their terms are zero, so only the others are summed:

    normal.x = TILT_X + BEND_XX x + BEND_XY y
    normal.y = TILT_Y + BEND_XY x + BEND_YY y
    """
    memset(equations, 0, cython.sizeof(Equations))
    rows = equations.rows
    for k in range(around.count):
        weight, x, y = around.weights[k], around.places[k].x, around.places[k].y
        normal: Vector = around.normals[k]
        weighted_x, weighted_y = weight * x, weight * y
        rows[BEND_XX][BEND_XX] += weighted_x * x
        rows[BEND_XX][BEND_XY] += weighted_x * y
        rows[BEND_YY][BEND_YY] += weighted_y * y
        rows[BEND_XX][TILT_X] += weighted_x
        rows[BEND_YY][TILT_Y] += weighted_y
        rows[TILT_X][TILT_X] += weight
        rows[BEND_XX][RIGHT_SIDE] += weighted_x * normal.x
        rows[BEND_XY][RIGHT_SIDE] += weighted_y * normal.x + weighted_x * normal.y
        rows[BEND_YY][RIGHT_SIDE] += weighted_y * normal.y
        rows[TILT_X][RIGHT_SIDE] += weight * normal.x
        rows[TILT_Y][RIGHT_SIDE] += weight * normal.y
    rows[BEND_XY][BEND_XY] = rows[BEND_XX][BEND_XX] + rows[BEND_YY][BEND_YY]
    rows[BEND_XY][BEND_YY] = rows[BEND_XX][BEND_XY]
    rows[BEND_XY][TILT_X] = rows[BEND_YY][TILT_Y]
    rows[BEND_XY][TILT_Y] = rows[BEND_XX][TILT_X]
    rows[TILT_Y][TILT_Y] = rows[TILT_X][TILT_X]


def solve_patches(
    by_positions: cython.pointer[cython.const[Equations]],
    by_normals: cython.pointer[cython.const[Equations]],
    tilts: cython.pointer[Tilts],
) -> cython.void:
    both = cython.declare(Equations)
    for estimate in range(PATCHES):
        for i in range(UNKNOWNS):
            for j in range(i, TERMS):
                both.rows[i][j] = POSITION_TRUST[estimate] * by_positions.rows[i][j] + by_normals.rows[i][j]
        patch = solve(cython.address(both), BEND_RIDGE, RIDGE)
        tilts.x[estimate], tilts.y[estimate] = limited(patch.unknowns[TILT_X]), limited(patch.unknowns[TILT_Y])


def limited(tilt: cython.double) -> cython.double:
    """Within -1 and 1, even if it is NaN."""
    return min(tilt, 1) if tilt > -1 else -1


def ring_normal(around: cython.pointer[cython.const[Neighbourhood]]) -> Vector:
    """The normal of the Delaunay triangles that meet at the point, each weighted by its area.

    With each distance inverted, their outer corners are the convex hull, which is found by gift wrapping.
    """
    x = cython.declare(cython.double[NEIGHBOURS])
    y = cython.declare(cython.double[NEIGHBOURS])
    corner: cython.int = -1
    farthest: cython.double = 0
    for k in range(around.count):
        inverse = 1 / (dot(around.places[k], around.places[k]) + SOFTENING)
        x[k], y[k] = around.places[k].x * inverse, around.places[k].y * inverse
        if x[k] * x[k] + y[k] * y[k] > farthest:
            corner, farthest = k, x[k] * x[k] + y[k] * y[k]
    total = Vector(0, 0, LEAST_AREA)
    passed: cython.int = 0  # a bit for each corner
    while corner >= 0 and not passed >> corner & 1:
        passed |= 1 << corner
        following: cython.int = -1
        edge_x = edge_y = 0.0
        for k in range(around.count):
            to_x, to_y = x[k] - x[corner], y[k] - y[corner]
            if edge_x * to_y < edge_y * to_x or (following < 0 and (to_x != 0 or to_y != 0)):
                following, edge_x, edge_y = k, to_x, to_y
        if following >= 0:
            triangle = cross(around.places[corner], around.places[following])
            if triangle.z > 0:  # or else it spans the gap at a border
                total = plus(total, triangle, 1)
        corner = following
    return unit(total)
