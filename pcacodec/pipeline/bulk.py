"""Where most of a sample's points lie, whatever heaps and strays it has."""

import numpy as np

from pcacodec.core.sorting import run_starts

STRAYS = 0.05  # the share of points at each end of an axis that are not of the bulk
SLANT = (0.5, 0.3183098861837907, 0.1414213562373095)  # a direction along which few positions coincide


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
