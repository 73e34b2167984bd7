"""The encoder's choice of the cells that stand for a surface."""

from functools import partial
from typing import NamedTuple

import numpy as np

from pcacodec.core.bits import Bits
from pcacodec.geometry.filling.choice import CellChooser
from pcacodec.geometry.filling.support import support_of
from pcacodec.geometry.occupancy import Occupancy, code_cells
from pcacodec.motion.history import History

EVEN_SUPPORT = 0.42  # of the usual. A cell with this much is as good kept as left out.
EVEN_SCAN_SUPPORT = 0.24  # the same for a scan, whose sparser parts would otherwise become holes
# By the cells' width:
WIDTHS = (2, 3, 4, 6)
NATS = (60, 32, 22, 22)  # what the usual support is worth. Less gives fewer bytes, and a smoother surface.
SURPLUS = (1, 1.01, 1.05, 1.1)  # of filled voxels over the source's. It evens out the distances in the two directions.
PREDICTED_WORTH = 1.7  # else a frame keeps too many of the last one's cells, and its surface lags
THINNEST_SURFACE = 0.5  # of the support that a cell gets from a flat surface through its centre, a voxel thick
LEAST_SHARE_KEPT = 0.55  # of a surface's support, by the cells that are chosen for it


class Preference(NamedTuple):
    is_scan: bool = False  # its points were rounded to the voxels, and leave gaps between them
    fidelity: float = 1  # times what support is usually worth


USUAL_PREFERENCE = Preference()


class Cells(NamedTuple):
    keys: np.ndarray
    payload: bytes
    voxels: float  # how many to fill them with. Those of sparse parts do not count.


def choose_cells(
    occupancy: Occupancy,
    places: np.ndarray,
    width: float,
    history: History | None = None,
    preference: Preference = USUAL_PREFERENCE,
) -> Cells:
    """Codes cells for the voxels at (n, 3) `places`, which are in cells. A cell is `width` voxels wide."""
    candidates, support = support_of(places)
    # Voxelisers differ in how thick a surface they leave, so support counts against what is usual in this tile.
    usual = max(np.square(support).sum() / support.sum(), THINNEST_SURFACE * width**2)
    even = EVEN_SCAN_SUPPORT if preference.is_scan else EVEN_SUPPORT
    worths = (support / usual - even) * np.interp(width, WIDTHS, NATS) * preference.fidelity
    if history is not None and history.before is not None:
        worths *= PREDICTED_WORTH
    bits = Bits()
    chooser = partial(CellChooser, keys=candidates, worths=worths)
    keys = code_cells(bits, candidates, len(candidates), occupancy.weights, occupancy.inter, history, chooser)
    kept_support = float(support[np.searchsorted(candidates, keys)].sum())
    voxels = min(kept_support / LEAST_SHARE_KEPT, len(places))
    return Cells(keys, bits.finish(), voxels * np.interp(width, WIDTHS, SURPLUS))
