"""Where a tile's cells lie against those of the frame before, and so which past a coder may predict from."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from pcacodec.columns.lattice import Affine, Floating
from pcacodec.core.morton import MAX_DEPTH
from pcacodec.geometry.grid import Axis, Grid
from pcacodec.motion.history import History
from pcacodec.stream.limits import CELL_STEPS

MOST_GROWTH = 1.25  # of a cell's side from frame to frame, either way. Motion takes up the difference.


class _Cells(NamedTuple):
    """In the units of the stored positions, by axis."""

    corner: np.ndarray  # of the cell with key 0
    sides: np.ndarray


class _Seen(NamedTuple):
    """What a coder saw of one frame."""

    history: History
    cells: _Cells
    coder: Hashable


class Track:
    """Leads one coder from a tile to the same tile of the next frame. It never changes the track that it came from."""

    def __init__(self, coder: Hashable = None, before: _Seen | None = None) -> None:
        self._coder, self._before, self._now = coder, before, before

    def next(self, coder: Hashable) -> "Track":
        """For one try at the next frame. `coder` tells its coder from others, whose past is of no use to it.

        If no coder has seen this frame, the next is predicted from the one before.
        """
        return Track(coder, self._now)

    def on(self, grid: Grid | None, width: int = CELL_STEPS) -> History | None:
        """The history to code this frame with, in cells that are `width` / CELL_STEPS of the grid's own."""
        if grid is None:
            return None
        cells, history = _Cells(*np.array([_corner_and_side(axis, width) for axis in grid]).T), History()
        before = self._before
        if before is not None and before.coder == self._coder:
            growths = cells.sides / before.cells.sides
            steps = np.rint((cells.corner - before.cells.corner) / cells.sides)
            if np.all((growths <= MOST_GROWTH) & (growths >= 1 / MOST_GROWTH) & (np.abs(steps) < 2**MAX_DEPTH)):
                history = before.history.next()
                history.origin = tuple(old + int(step) for old, step in zip(history.origin, steps, strict=True))
        self._now = _Seen(history, cells, self._coder)
        return history


def _corner_and_side(axis: Axis, width: int) -> tuple[float, float]:
    lattice = axis.lattice
    if isinstance(lattice, Floating):
        spacing, offset = 1.0, 0.0
    elif isinstance(lattice, Affine):
        spacing, offset = lattice.spacing, lattice.offset
    else:
        spacing, offset = lattice.spacing, lattice.phase / 10**lattice.digits
    side = float(np.ldexp(spacing, axis.shift)) * (width / CELL_STEPS)
    return axis.origin * CELL_STEPS // width * side + offset, side
