# cython: language_level=3, infer_types=True
# mypy: disable-error-code="valid-type, name-defined, attr-defined, has-type"
# ruff: noqa: F821
"""A curved patch of a surface, fitted by weighted least squares. patch.pxd gives its shape."""

import cython
from cython.cimports.pcacodec.core.frames import Vector


def add_position(equations: cython.pointer[Equations], place: Vector, weight: cython.double) -> cython.void:
    terms = cython.declare(cython.double[TERMS])
    terms[:] = [-1, place.x * place.x / 2, place.x * place.y, place.y * place.y / 2, place.x, place.y, -place.z]
    for i in range(UNKNOWNS):
        weighted = weight * terms[i]
        for j in range(i, TERMS):
            equations.rows[i][j] += weighted * terms[j]


def solve(equations: cython.pointer[Equations], bend_ridge: cython.double, ridge: cython.double) -> Patch:
    """Gaussian elimination, in place. The ridges draw the bends, and the other unknowns, towards zero.

    They also make the matrix positive definite, so it needs no pivoting.
    """
    patch = cython.declare(Patch)
    rows = equations.rows
    i: cython.int
    for i in range(UNKNOWNS):
        rows[i][i] += bend_ridge if BEND_XX <= i <= BEND_YY else ridge
    for i in range(UNKNOWNS - 1):
        inverse = 1 / rows[i][i]
        for j in range(i + 1, UNKNOWNS):
            factor = rows[i][j] * inverse
            for k in range(j, TERMS):
                rows[j][k] -= factor * rows[i][k]
    for i in range(UNKNOWNS - 1, -1, -1):
        rest = rows[i][RIGHT_SIDE]
        for j in range(i + 1, UNKNOWNS):
            rest -= rows[i][j] * patch.unknowns[j]
        patch.unknowns[i] = rest / rows[i][i]
    return patch


def height_above(patch: cython.pointer[cython.const[Patch]], place: Vector) -> cython.double:
    unknowns = patch.unknowns
    slope_x = unknowns[TILT_X] + unknowns[BEND_XX] * place.x / 2 + unknowns[BEND_XY] * place.y
    slope_y = unknowns[TILT_Y] + unknowns[BEND_YY] * place.y / 2
    return place.z - unknowns[HEIGHT] + slope_x * place.x + slope_y * place.y
