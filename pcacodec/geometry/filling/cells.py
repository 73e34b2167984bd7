"""The encoder's choice of the cells that stand for a surface."""

from typing import NamedTuple

import numpy as np

from pcacodec.core.bits import Bits
from pcacodec.geometry.filling.choice import CellChooser
from pcacodec.geometry.filling.support import support_of
from pcacodec.geometry.occupancy import Occupancy

EVEN_SUPPORT = 0.42  # of the usual. A cell with this much is as good kept as left out.
# What the usual support is worth, by the cells' width. Less gives fewer bytes, and a smoother surface.
WIDTHS, NATS = (2, 3, 4), (60, 32, 22)
THINNEST_SURFACE = 0.5  # of the support that a cell gets from a flat surface through its centre, a voxel thick
LEAST_SHARE_KEPT = 0.65  # of a surface's support, by the cells that are chosen for it


class Cells(NamedTuple):
    keys: np.ndarray
    payload: bytes
    voxels: float  # about how many they stand for. Those of sparse parts are not among them.


def choose_cells(occupancy: Occupancy, places: np.ndarray, width: float) -> Cells:
    """Codes cells for the voxels at (n, 3) `places`, which are in cells. A cell is `width` voxels wide."""
    candidates, support = support_of(places)
    # Voxelisers differ in how thick a surface they leave, so support counts against what is usual in this tile.
    usual = max(np.square(support).sum() / support.sum(), THINNEST_SURFACE * width**2)
    worths = (support / usual - EVEN_SUPPORT) * np.interp(width, WIDTHS, NATS)
    bits = Bits()
    keys = CellChooser(occupancy.weights.tensors, candidates, worths).code(bits, candidates, len(candidates))
    kept_support = float(support[np.searchsorted(candidates, keys)].sum())
    return Cells(keys, bits.finish(), min(kept_support / LEAST_SHARE_KEPT, len(places)))
