"""Where most of a sample's points lie, whatever heaps and strays it has."""

import math

import numpy as np

from pcacodec.core.sorting import run_starts

STRAYS = 0.05  # the share of points at each end of an axis that are not of the bulk
SLANT = (0.5, 0.3183098861837907, 0.1414213562373095)  # a direction along which few positions coincide
FAR = 256  # times a group's width: a point further away would leave no depth in the octree for the group
GAP = 8  # a group ends where the next point is this many times further from its middle
LEAST_GROUP, LEAST_GROUP_SHARE = 16, 0.005  # of the sample's distinct positions


def bulk_ends(axes: np.ndarray, strays: float = STRAYS) -> tuple[np.ndarray, np.ndarray]:
    """The low and the high corner of the bulk of (3, n) positions."""
    ranked, skipped = np.sort(axes, axis=1), int(axes.shape[1] * strays)
    return ranked[:, skipped], ranked[:, -1 - skipped]


def distinct_rows(xyz: np.ndarray) -> np.ndarray:
    """A row for each distinct one of (n, 3) positions, in order along a slanted line."""
    along = xyz[:, 0] * SLANT[0] + xyz[:, 1] * SLANT[1] + xyz[:, 2] * SLANT[2]
    rows = np.argsort(along)
    starts = np.flatnonzero(run_starts(along[rows]))
    # Of equal ones the first, since the sort may put them in any order.
    return np.minimum.reduceat(rows, starts) if len(rows) else rows


def least_group(positions: int) -> int:
    """How many of so many distinct positions a group must have."""
    return max(LEAST_GROUP, int(LEAST_GROUP_SHARE * positions))


def densest_group(xyz: np.ndarray, least: int) -> tuple[np.ndarray | slice, float]:
    """The rows of a group of at least `least` positions, and how far it can reach without taking in others.

    The positions are distinct, and in order along a line. If none is far from the densest ones, all are one group.
    """
    if len(xyz) <= least:
        return slice(None), math.inf
    # Two positions that are `least` apart in the order, and yet close, lie where points are dense.
    seed = xyz[np.argmin(_distances(xyz[least:], xyz[:-least]))]
    distances = _distances(xyz, seed)
    ranked = np.sort(distances)[least - 1 :]
    gaps = np.flatnonzero((ranked[1:] > GAP * ranked[:-1]) & (ranked[-1] > FAR * ranked[:-1]))
    if not len(gaps):
        return slice(None), math.inf
    return np.flatnonzero(distances <= ranked[gaps[0]]), float(ranked[gaps[0] + 1]) / 2


def _distances(xyz: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The largest difference along any axis."""
    x, y, z = np.abs(xyz - others).T
    return np.maximum(np.maximum(x, y), z)
